"""The catalogue."""

import re
from typing import Annotated, Literal

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import MAX_ROWS, Row, one, update
from mcpyard.env_server.bundled.warehouse.base import MAX_TEXT, Sku, env

Price = Annotated[int, Field(ge=1, le=10**9)]
Level = Annotated[int, "Stock is low when fewer than this are available.", Field(ge=0, le=1_000_000)]
Words = Annotated[str, Field(min_length=1, max_length=200)]


@env.tool(read_only=True)
def search_products(
    ctx: Context,
    words: Annotated[Words, "The words to look for."],
    limit: Annotated[int, "The most products to return.", Field(ge=1, le=MAX_ROWS)] = 20,
) -> Row:
    """Find the products whose code, name, category or description has all of some words, best first."""
    # Each word is quoted, so that nothing in it is read as the index's query language.
    terms = " ".join(f'"{word}"' for word in re.findall(r"\w+", words))
    if not terms:
        raise ToolError("Give at least one word.")
    found = ctx.rows(
        "SELECT p.* FROM product_search(?) AS s JOIN products AS p ON p.rowid = s.rowid"
        " ORDER BY s.rank, p.sku LIMIT ?",
        terms,
        limit + 1,
    )
    return {"products": found[:limit], "truncated": len(found) > limit}


@env.tool(read_only=True)
def get_product(ctx: Context, sku: Sku) -> Row:
    """A product, with its stock at each location and how much is available in all."""
    stock = ctx.rows(
        "SELECT location, kind, quantity, reserved, available FROM availability WHERE sku = ? ORDER BY 1", sku
    )
    available = sum(row["available"] for row in stock)
    return one(ctx, "products", "sku", sku) | {"stock": stock, "available": available}


@env.tool(destructive=False, keyed=True)
def add_product(
    ctx: Context,
    sku: Annotated[Sku, Field(pattern=r"^[A-Z0-9][A-Z0-9-]{1,19}$")],
    name: Annotated[Words, "The product's name."],
    category: Annotated[Words, "The name of its category."],
    price_cents: Annotated[Price, "The price of one unit."],
    reorder_level: Level = 0,
    description: Annotated[str, "Free text about it.", Field(max_length=MAX_TEXT)] = "",
) -> Row:
    """Add a product to the catalogue, with no stock."""
    if ctx.row("SELECT 1 FROM products WHERE sku = ?", sku):
        raise ToolError(f"There is a product {sku} already.")
    details = {"price_cents": price_cents, "reorder_level": reorder_level, "description": description}
    return ctx.insert("products", sku=sku, name=name, category=category, **details)


@env.tool
def update_product(
    ctx: Context,
    sku: Sku,
    price_cents: Annotated[Price | None, "The new price of one unit."] = None,
    reorder_level: Annotated[Level | None, "The new level, below which stock is low."] = None,
    status: Annotated[Literal["active", "discontinued"] | None, "The new status."] = None,
) -> Row:
    """Change a product's price, reorder level or status. A discontinued product can't be ordered."""
    return update(
        ctx, "products", "sku", sku, price_cents=price_cents, reorder_level=reorder_level, status=status
    )
