"""What the tools and generators of the larger bundled environments have in common."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Annotated, Any, TypeVar

from pydantic import Field

from mcpyard import Context, ToolError

T = TypeVar("T")
Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]
Cursor = Annotated[str, "The `next_cursor` of the page before.", Field(pattern=r"^[0-9]{0,18}$")]
MAX_ROWS = 100


def one(ctx: Context, table: str, column: str, value: Any) -> Row:
    """Return a row by its key, or refuse the call. The table and column are ours, never the agent's."""
    row = ctx.row(f"SELECT * FROM {table} WHERE {column} = ?", value)
    if row is None:
        raise ToolError(f"There is no {table.removesuffix('s')} {value!r:.80}.")
    return row


def without_none(**values: Any) -> Row:
    """Return the optional arguments that the agent gave."""
    return {name: value for name, value in values.items() if value is not None}


def update(ctx: Context, table: str, column: str, value: Any, **given: Any) -> Row:
    """Set a row's columns to those of the given values that are not None, and return the row."""
    changed = without_none(**given)
    if not changed:
        raise ToolError(f"Give at least one of: {', '.join(given)}.")
    assignments = ", ".join(f"{name} = ?" for name in changed)
    ctx.execute(f"UPDATE {table} SET {assignments} WHERE {column} = ?", *changed.values(), value)
    return one(ctx, table, column, value)


def page(ctx: Context, table: str, key: str, cursor: str, **filters: object) -> Row:
    """Return the next rows that have the given values, under `key`. The names are ours, never the agent's."""
    given = without_none(**filters)
    conditions = "".join(f" AND {name} = ?" for name in given)
    sql = f"SELECT * FROM {table} WHERE id > ?{conditions} ORDER BY id LIMIT ?"
    found = ctx.rows(sql, int(cursor or 0), *given.values(), MAX_ROWS + 1)

    result: Row = {key: found[:MAX_ROWS]}
    if len(found) > MAX_ROWS:
        result["next_cursor"] = str(found[MAX_ROWS - 1]["id"])
    return result


def get_time(ctx: Context) -> dict[str, str]:
    """Today's date and the time, in UTC."""
    return {"date": f"{ctx.now:%Y-%m-%d}", "time": f"{ctx.now:%H:%M:%S}"}


def below(random: Random, limit: int) -> int:
    """Return a whole number below a limit. Python promises only `random()` to be the same in each version."""
    return int(random.random() * limit)


def pick(random: Random, options: Sequence[T]) -> T:
    """Return one of the options, the same in each version of Python."""
    return options[below(random, len(options))]
