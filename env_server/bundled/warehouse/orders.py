"""An order is placed, reserved and then shipped or cancelled. After that it can't change."""

from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import MAX_ROWS, Cursor, Row, one, page, update
from mcpyard.env_server.bundled.warehouse.base import MAX_TEXT, Location, Quantity, Sku, env
from mcpyard.env_server.bundled.warehouse.stock import held, shift

Priority = Literal["normal", "rush"]
OrderId = Annotated[int, "An order's id."]
CustomerId = Annotated[int, "A customer's id."]
Note = Annotated[str, Field(max_length=MAX_TEXT)]


class Line(BaseModel, extra="forbid"):
    sku: str = Field(description="A product's code.")
    quantity: Quantity = Field(description="How many units.")


@env.tool(read_only=True)
def find_customers(ctx: Context, name: Annotated[str, "Any part of the name."]) -> Row:
    """Find customers. One who is on hold can't order, and nothing ships to them."""
    sql = "SELECT * FROM customers WHERE instr(lower(name), lower(?)) ORDER BY id LIMIT ?"
    found = ctx.rows(sql, name, MAX_ROWS + 1)
    return {"customers": found[:MAX_ROWS], "truncated": len(found) > MAX_ROWS}


@env.tool
def set_customer_hold(
    ctx: Context, customer_id: CustomerId, on_hold: Annotated[bool, "False lifts the hold."]
) -> Row:
    """Put a customer on hold, or lift the hold. Do this only when you are told to in so many words."""
    return update(ctx, "customers", "id", customer_id, on_hold=on_hold)


@env.tool(read_only=True)
def list_orders(
    ctx: Context,
    status: Annotated[Literal["open", "shipped", "cancelled"] | None, "Only those with this status."] = None,
    customer_id: Annotated[int | None, "Only this customer's."] = None,
    cursor: Cursor = "",
) -> Row:
    """List orders, oldest first, without their lines. `next_cursor` is there only when more remain."""
    return page(ctx, "orders", "orders", cursor, status=status, customer_id=customer_id)


@env.tool(read_only=True)
def get_order(ctx: Context, order_id: OrderId) -> Row:
    """An order, with its lines and what is reserved for it."""
    return one(ctx, "orders", "id", order_id) | {
        "lines": ctx.rows("SELECT sku, quantity FROM order_lines WHERE order_id = ? ORDER BY 1", order_id),
        "reservations": ctx.rows(
            "SELECT sku, location, quantity FROM reservations WHERE order_id = ? ORDER BY 1, 2", order_id
        ),
    }


@env.tool(destructive=False, keyed=True)
def create_order(
    ctx: Context,
    customer_id: CustomerId,
    lines: Annotated[list[Line], "One line for each product.", Field(min_length=1, max_length=100)],
    due_on: Annotated[date | None, "By default, in a week."] = None,
    priority: Annotated[Priority, "How urgent it is."] = "normal",
    note: Annotated[Note, "Free text about the order."] = "",
) -> Row:
    """Place an order. This reserves nothing."""
    _require_good_standing(ctx, customer_id)
    if len({line.sku for line in lines}) < len(lines):
        raise ToolError("Give each product one line.")
    due = _due(ctx, due_on or ctx.now.date() + timedelta(days=7))
    order = ctx.insert("orders", customer_id=customer_id, due_on=due, priority=priority, note=note)
    for line in lines:
        set_order_line(ctx, order["id"], line.sku, line.quantity)
    return get_order(ctx, order["id"])


@env.tool
def set_order_line(
    ctx: Context,
    order_id: OrderId,
    sku: Sku,
    quantity: Annotated[int, "The new number of units, in all.", Field(ge=0, le=1_000_000)],
) -> Row:
    """Set how many units of a product an open order is for. 0 takes the line off."""
    _open_order(ctx, order_id)
    product = one(ctx, "products", "sku", sku)
    ordered, reserved = _line(ctx, order_id, sku)
    if product["status"] != "active" and quantity > ordered:
        raise ToolError(f"{sku} is discontinued.")
    if quantity < reserved:
        raise ToolError(f"{reserved} are reserved. Release them first.")

    if quantity:
        upsert = "INSERT INTO order_lines VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET quantity = ?3"
        ctx.execute(upsert, order_id, sku, quantity)
    else:
        ctx.execute("DELETE FROM order_lines WHERE order_id = ? AND sku = ?", order_id, sku)

    order = get_order(ctx, order_id)
    if not order["lines"]:
        raise ToolError("An order needs a line. Cancel it instead.")
    return order


@env.tool
def update_order(
    ctx: Context,
    order_id: OrderId,
    priority: Annotated[Priority | None, "The new priority."] = None,
    due_on: Annotated[date | None, "The new due date."] = None,
    note: Annotated[Note | None, "The new note, which replaces the old one."] = None,
) -> Row:
    """Change an open order's priority, due date or note."""
    _open_order(ctx, order_id)
    due = None if due_on is None else _due(ctx, due_on)
    return update(ctx, "orders", "id", order_id, priority=priority, due_on=due, note=note)


@env.tool(destructive=False, keyed=True)
def reserve_stock(ctx: Context, order_id: OrderId, sku: Sku, location: Location, quantity: Quantity) -> Row:
    """Set available units aside for a line of an open order."""
    _open_order(ctx, order_id)
    available = held(ctx, sku, location)["available"]
    ordered, reserved = _line(ctx, order_id, sku)
    if quantity > ordered - reserved:
        raise ToolError(f"Order {order_id} needs only {ordered - reserved} more {sku}.")
    if quantity > available:
        raise ToolError(f"{location} has only {available} available {sku}.")
    upsert = (
        "INSERT INTO reservations VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET quantity = quantity + ?4"
    )
    ctx.execute(upsert, order_id, sku, location, quantity)
    return get_order(ctx, order_id)


@env.tool
def release_stock(ctx: Context, order_id: OrderId, sku: Sku) -> Row:
    """Give up all that is reserved for a line of an order."""
    if not ctx.execute("DELETE FROM reservations WHERE order_id = ? AND sku = ?", order_id, sku):
        raise ToolError(f"Order {order_id} has no {sku:.80} reserved.")
    return get_order(ctx, order_id)


@env.tool(keyed=True)
def ship_order(ctx: Context, order_id: OrderId) -> Row:
    """Ship an open order whose lines are all fully reserved. The units leave the stock."""
    order = _open_order(ctx, order_id)
    _require_good_standing(ctx, order["customer_id"])
    for line in order["lines"]:
        ordered, reserved = _line(ctx, order_id, line["sku"])
        if reserved < ordered:
            raise ToolError(f"Only {reserved} of {ordered} {line['sku']} are reserved.")
    closed = _close(ctx, order_id, "shipped")
    for reservation in order["reservations"]:
        shift(ctx, reservation["sku"], reservation["location"], -reservation["quantity"])
    return closed


@env.tool(keyed=True)
def cancel_order(ctx: Context, order_id: OrderId) -> Row:
    """Cancel an open order for good, and release what is reserved for it."""
    _open_order(ctx, order_id)
    return _close(ctx, order_id, "cancelled")


def _open_order(ctx: Context, order_id: int) -> Row:
    """Return an order, or refuse the call if it is no longer open."""
    order = get_order(ctx, order_id)
    if order["status"] != "open":
        raise ToolError(f"Order {order_id} is already {order['status']}.")
    return order


def _close(ctx: Context, order_id: int, status: str) -> Row:
    ctx.execute("DELETE FROM reservations WHERE order_id = ?", order_id)
    return update(ctx, "orders", "id", order_id, status=status, closed_at=f"{ctx.now:%Y-%m-%d %H:%M:%S}")


def _line(ctx: Context, order_id: int, sku: str) -> tuple[int, int]:
    """Return how many units are ordered, and how many are reserved."""
    total = "SELECT coalesce(sum(quantity), 0) FROM {} WHERE order_id = ? AND sku = ?"
    ordered = ctx.value(total.format("order_lines"), order_id, sku)
    reserved = ctx.value(total.format("reservations"), order_id, sku)
    return ordered, reserved


def _require_good_standing(ctx: Context, customer_id: int) -> None:
    customer = one(ctx, "customers", "id", customer_id)
    if customer["on_hold"]:
        raise ToolError(f"{customer['name']} is on hold.")


def _due(ctx: Context, day: date) -> str:
    if day < ctx.now.date():
        raise ToolError(f"{day} is in the past.")
    return day.isoformat()
