"""A small warehouse that a family fills row by row, so that it knows what is in it."""

from datetime import datetime, timedelta
from random import Random
from typing import Any

from mcpyard.tasks.families._parts import Row
from mcpyard.tasks.families._seed import SeedRows, day

READS = [
    "search_products",
    "get_product",
    "get_location",
    "find_customers",
    "list_orders",
    "get_order",
    "get_time",
    "run_sql",
]
TREES = ["Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Rowan", "Willow", "Yew"]
TRADES = ["Joinery", "Marine", "Cycles", "Roofing", "Garage", "Farms", "Glazing", "Plumbing"]
MATERIALS = ["brass", "steel", "nylon", "copper", "zinc"]
CATEGORIES = {
    "bolt": "fasteners",
    "rivet": "fasteners",
    "screw": "fasteners",
    "valve": "plumbing",
    "elbow": "plumbing",
    "hinge": "fittings",
    "latch": "fittings",
    "hook": "fittings",
}


class Depot(SeedRows):
    """The rows of one instance of the `warehouse` environment."""

    def __init__(self, random: Random) -> None:
        super().__init__(random, "warehouse", READS)
        self._parts = random.sample(list(CATEGORIES), len(CATEGORIES))
        self._trees = random.sample(TREES, len(TREES))

    def product(self, **given: Any) -> Row:
        """Add a product, and return its row. There are names for eight."""
        part = self._parts.pop()
        row = {
            "sku": f"{part[:3].upper()}-{self.new_id()}",
            "name": f"{self.random.choice(MATERIALS)} {part}",
            "category": CATEGORIES[part],
            "price_cents": self.random.randint(20, 2500),
        }
        return self.add("products", row | given)

    def variant(self, product: Row, **given: Any) -> Row:
        """Add a product like another, with its own code and price, and return its row."""
        row = {
            "sku": f"{product['sku'][:3]}-{self.new_id()}",
            "name": product["name"],
            "category": product["category"],
            "price_cents": product["price_cents"] + self.random.randint(5, 300),
        }
        return self.add("products", row | given)

    def customer(self, **given: Any) -> Row:
        """Add a customer, and return their row. There are names for ten."""
        name = f"{self._trees.pop()} {self.random.choice(TRADES)}"
        return self.add("customers", {"id": self.new_id(), "name": name} | given)

    def location(self, kind: str = "pick", capacity: int = 5000) -> str:
        """Add a location, and return its code."""
        code = f"{self.random.choice('ABCDE')}{self.new_id()}"
        self.add("locations", {"code": code, "kind": kind, "capacity": capacity})
        return code

    def stock(self, sku: str, location: str, quantity: int) -> None:
        """Put units at a location. An empty shelf has no row."""
        if quantity:
            self.add("stock", {"sku": sku, "location": location, "quantity": quantity})

    def order(self, customer: Row, lines: dict[str, int], status: str = "open", **given: Any) -> int:
        """Add an order for some units of each code, and return its id. A higher id was placed later."""
        row = {"id": self.new_id(), "customer_id": customer["id"], "status": status} | given
        placed = datetime(2025, 11, 15) + timedelta(hours=row["id"])
        row["placed_at"] = str(placed)
        row.setdefault("due_on", day(self.random.randint(3, 20)))
        if status != "open":
            row["closed_at"] = str(placed + timedelta(days=1))
        self.add("orders", row)

        for sku, quantity in lines.items():
            self.add("order_lines", {"order_id": row["id"], "sku": sku, "quantity": quantity})
        return int(row["id"])

    def reserve(self, order: int, sku: str, location: str, quantity: int) -> None:
        """Reserve units for a line of an order."""
        self.add("reservations", {"order_id": order, "sku": sku, "location": location, "quantity": quantity})

    def promise(self, sku: str, location: str, quantity: int) -> None:
        """Make units unavailable, by reserving them for a new customer's order."""
        order = self.order(self.customer(), {sku: quantity})
        self.reserve(order, sku, location, quantity)
