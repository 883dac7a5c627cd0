"""A warehouse of any size that keeps every rule. `size` counts products, each with about seven rows."""

from datetime import date, timedelta
from random import Random

from mcpyard.env_server.bundled._shared import Row, Rows, below, pick
from mcpyard.env_server.bundled.warehouse.base import env

_GOODS = {
    "fasteners": ("bolt", "rivet", "anchor", "hinge"),
    "tools": ("wrench", "clamp", "chisel", "mallet"),
    "plumbing": ("valve", "elbow", "coupling", "strainer"),
    "storage": ("crate", "bracket", "hook", "rail"),
}
_MATERIALS = ("Steel", "Brass", "Nylon", "Copper", "Aluminium", "Titanium")
_USES = ("marine", "indoor", "outdoor", "heavy", "food-safe", "precision")
_TRADES = ("Joinery", "Marine", "Cycles", "Roofing", "Garage", "Farms")
_PER_LOCATION = 20
_TODAY = date(2026, 1, 1)


@env.generator
def generate(size: int, random: Random) -> Rows:
    """Yield a warehouse's rows. Tasks pin their seeds' hashes, so the order of the draws must not change."""
    customers = size // 10 + 1
    for number in range(1, customers + 1):
        name = f"{pick(random, _TRADES)} {number}"
        yield "customers", {"id": number, "name": name, "on_hold": below(random, 20) == 0}

    for index in range(size):
        yield "products", _product(random, index)
        yield from _stock(random, index)
        yield from _order(random, index, size, customers)


def _product(random: Random, index: int) -> Row:
    category = pick(random, list(_GOODS))
    return {
        "sku": _sku(index),
        "name": f"{pick(random, _MATERIALS)} {pick(random, _GOODS[category])} {4 + below(random, 60)} mm",
        "category": category,
        "description": f"For {pick(random, _USES)} work",
        "price_cents": 10 + below(random, 9000),
        "reorder_level": 10 * below(random, 12),
    }


def _stock(random: Random, index: int) -> Rows:
    """Yield a product's stock on its shelf and in bulk, and those locations if it is their first product."""
    shelf = f"P{_aisle(index)}"
    bulk = f"R{_aisle(index)}"
    if index % _PER_LOCATION == 0:
        yield "locations", {"code": shelf, "kind": "pick", "capacity": 3000}
        yield "locations", {"code": bulk, "kind": "bulk", "capacity": 25_000}
    yield "stock", {"sku": _sku(index), "location": shelf, "quantity": 20 + below(random, 80)}
    yield "stock", {"sku": _sku(index), "location": bulk, "quantity": 1 + below(random, 900)}


def _order(random: Random, index: int, size: int, customers: int) -> Rows:
    """Yield the order whose first line is for one product.

    Only that line is ever reserved, and for no more than a shelf holds, so no stock need be remembered.
    """
    order_id = index + 1
    status = pick(random, ("open", "open", "shipped", "cancelled"))
    placed = _TODAY - timedelta(days=2 + below(random, 20))
    due = placed + timedelta(days=7 + below(random, 21))
    order = {
        "id": order_id,
        "customer_id": 1 + below(random, customers),
        "status": status,
        "closed_at": None if status == "open" else f"{placed + timedelta(days=1)} 15:30:00",
        "placed_at": f"{placed} 10:30:00",
        "due_on": str(due),
    }
    yield "orders", order

    line = {"order_id": order_id, "sku": _sku(index), "quantity": 1 + below(random, 20)}
    yield "order_lines", line
    if status == "open" and below(random, 2) == 1:
        yield "reservations", line | {"location": f"P{_aisle(index)}"}

    others = {below(random, size), below(random, size)} - {index}
    for other in sorted(others):
        yield "order_lines", {"order_id": order_id, "sku": _sku(other), "quantity": 1 + below(random, 20)}


def _aisle(index: int) -> int:
    return index // _PER_LOCATION + 1


def _sku(index: int) -> str:
    return f"G-{index + 1:07}"
