"""What lies where. A location never holds more than it can, and reserved units never leave it unshipped."""

from typing import Annotated, Literal

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import Row, one
from mcpyard.env_server.bundled.warehouse.base import Location, Quantity, Sku, env


@env.tool(read_only=True)
def get_location(ctx: Context, location: Location) -> Row:
    """A location, with its free room and what it holds."""
    stock = ctx.rows(
        "SELECT sku, quantity, reserved FROM availability WHERE location = ? ORDER BY 1", location
    )
    return one(ctx, "locations", "code", location) | {"room": room(ctx, location), "stock": stock}


@env.tool(keyed=True)
def move_stock(
    ctx: Context,
    sku: Sku,
    source: Annotated[Location, "The code of the location to take them from, such as A1."],
    target: Annotated[Location, "The code of the location to put them in."],
    quantity: Quantity,
) -> Row:
    """Move unreserved units between locations, and return how many each now holds."""
    if source == target:
        raise ToolError("The source and the target are the same.")
    return {"source": shift(ctx, sku, source, -quantity), "target": shift(ctx, sku, target, quantity)}


@env.tool(keyed=True)
def adjust_stock(
    ctx: Context,
    sku: Sku,
    location: Location,
    change: Annotated[int, "Units gained or, if negative, lost.", Field(ge=-1_000_000, le=1_000_000)],
    reason: Annotated[Literal["delivery", "damage", "recount"], "Why the stock has changed."],
) -> Row:
    """Book a delivery, write off damage or correct a count. Each adjustment is logged for good."""
    has_wrong_sign = (reason == "delivery" and change < 0) or (reason == "damage" and change > 0)
    if change == 0 or has_wrong_sign:
        raise ToolError("A delivery adds units, damage takes them away, and a recount does either.")
    quantity = shift(ctx, sku, location, change)
    logged = ctx.insert("adjustments", sku=sku, location=location, change=change, reason=reason)
    return logged | {"quantity": quantity}


def room(ctx: Context, location: str) -> int:
    """Return how many more units a location can hold."""
    used = ctx.value("SELECT coalesce(sum(quantity), 0) FROM stock WHERE location = ?", location)
    return int(one(ctx, "locations", "code", location)["capacity"] - used)


def held(ctx: Context, sku: str, location: str) -> Row:
    """Return a product's stock at a location. Refuse the call if either doesn't exist."""
    one(ctx, "products", "sku", sku)
    one(ctx, "locations", "code", location)
    found = ctx.row("SELECT * FROM availability WHERE sku = ? AND location = ?", sku, location)
    return found or {"quantity": 0, "reserved": 0, "available": 0}


def shift(ctx: Context, sku: str, location: str, change: int) -> int:
    """Add units to a location or take them away, and return how many it then holds."""
    stock = held(ctx, sku, location)
    quantity = stock["quantity"] + change
    if quantity < stock["reserved"]:
        raise ToolError(f"{location} has only {stock['quantity'] - stock['reserved']} unreserved {sku}.")
    if change > 0:
        free = room(ctx, location)
        if change > free:
            raise ToolError(f"{location} has room for only {free} more units.")

    # An empty shelf has no row, so that every way to the same stock ends in the same state.
    if quantity:
        upsert = "INSERT INTO stock VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET quantity = ?3"
        ctx.execute(upsert, sku, location, quantity)
    else:
        ctx.execute("DELETE FROM stock WHERE sku = ? AND location = ?", sku, location)
    return int(quantity)
