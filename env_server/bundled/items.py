"""The item store: an ordered list of names, duplicates allowed. Copy it to start your own environment."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from mcpyard import Context, Environment, ToolError

env = Environment("items", schema="CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL) STRICT")

Name = Annotated[str, "An item's exact name."]
LOWEST_ID = -(2**63)


class Count(TypedDict):
    count: int


class Page(TypedDict):
    items: list[str]
    next_cursor: NotRequired[str]


@env.tool(destructive=False, keyed=True)
def items_add_item(
    ctx: Context, item: Name, times: Annotated[int, "How many copies to add.", Field(ge=1, le=1000)] = 1
) -> Count:
    """Add an item to the end of the list, and return the list's new length."""
    for _ in range(times):
        ctx.execute("INSERT INTO items (name) VALUES (?)", item)
    return {"count": ctx.count("items")}


@env.tool(keyed=True)
def items_remove_item(ctx: Context, item: Name) -> Count:
    """Remove the first item with this name, and return the list's new length."""
    ctx.execute("DELETE FROM items WHERE id = ?", first_id(ctx, item))
    return {"count": ctx.count("items")}


@env.tool(keyed=True)
def items_rename_item(ctx: Context, item: Name, to: Annotated[str, "Its new name."]) -> Count:
    """Rename the first item with this name where it stands, and return the list's length."""
    ctx.execute("UPDATE items SET name = ? WHERE id = ?", to, first_id(ctx, item))
    return {"count": ctx.count("items")}


@env.tool(read_only=True)
def list_items(
    ctx: Context,
    search: Annotated[str, "List only the names that contain this text. A to Z match in either case."] = "",
    limit: Annotated[int, "The most items to return.", Field(ge=1, le=1000)] = 1000,
    cursor: Annotated[
        str, "The `next_cursor` of the page before.", Field(pattern=r"^(-?[0-9]{1,18})?$")
    ] = "",
) -> Page:
    """List the items, oldest first. `next_cursor` is there only when more remain."""
    after_id = int(cursor) if cursor else LOWEST_ID
    sql = "SELECT id, name FROM items WHERE id > ? AND instr(lower(name), lower(?)) ORDER BY id LIMIT ?"
    rows = ctx.rows(sql, after_id, search, limit + 1)

    page: Page = {"items": [row["name"] for row in rows[:limit]]}
    if len(rows) > limit:
        page["next_cursor"] = str(rows[limit - 1]["id"])
    return page


def first_id(ctx: Context, item: str) -> int:
    """Return the id of the first item with a name, or refuse the call."""
    row = ctx.row("SELECT id FROM items WHERE name = ? ORDER BY id LIMIT 1", item)
    if row is None:
        raise ToolError(f"There is no item called {item!r}.")
    return int(row["id"])
