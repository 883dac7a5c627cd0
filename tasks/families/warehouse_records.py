"""Families that edit the warehouse's products and customers."""

from random import Random
from typing import Any

from mcpyard import Task, family, starting_state

TREES = ["Alder", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Maple", "Rowan", "Willow", "Yew"]
TRADES = ["Joinery", "Marine", "Cycles", "Roofing", "Garage", "Farms", "Glazing", "Plumbing"]


@family(count=250, level="medium", tags=["warehouse", "bulk", "partial-credit"])
def dearer_category(random: Random) -> Task:
    """Find the products of a category, and work out each one's new price."""
    setup: dict[str, Any] = {
        "environment": "warehouse",
        "generate": {"size": 7, "seed": random.randrange(10**9)},
    }
    state = starting_state(**setup)
    # Seven products in four categories always have a category with two or more.
    [smallest] = state.query(
        "SELECT category FROM products GROUP BY 1 HAVING count(*) > 1 ORDER BY count(*), 1 LIMIT 1"
    )
    category = smallest["category"]
    products = state.query(
        f"SELECT sku, price_cents FROM products WHERE category = '{category}' ORDER BY sku"
    )

    rise = random.randint(2, 95)
    wordings = [
        f"Put the price of every product in the category {category} up by {rise} cents.",
        f"Our supplier of {category} charges more now. Add {rise} cents to each price in that category.",
        f"Everything that is filed under {category} should cost {rise} cents more than it does.",
    ]
    expect = []
    solution: list[dict[str, Any]] = [{"tool": "search_products", "arguments": {"words": category}}]
    for product in products:
        price = {"price_cents": product["price_cents"] + rise}
        expect.append({"changed": "products", "where": {"sku": product["sku"]}, "to": price})
        solution.append({"tool": "update_product", "arguments": {"sku": product["sku"], **price}})
    return Task(
        **setup, prompt=random.choice(wordings), partial_credit=True, expect=expect, solution=solution
    )


@family(count=250, level="easy", tags=["warehouse", "near-duplicates"])
def hold_by_name(random: Random) -> Task:
    """Pick one customer from among others with nearly the same name."""
    tree, other_tree = random.sample(TREES, 2)
    trade, other_trade = random.sample(TRADES, 2)
    name = f"{tree} {trade}"
    names = [name, f"{name} Supplies", f"{tree} {other_trade}", f"{other_tree} {trade}"]
    ids = random.sample(range(1, 500), len(names))

    wordings = [
        f"Put the customer {name} on hold.",
        f"{name} hasn't paid for two months. Place a hold on their account, and on no other.",
        f"Accounts asks us to stop serving {name} for now. Please put them on hold.",
    ]
    return Task(
        prompt=random.choice(wordings),
        environment="warehouse",
        seed={"customers": [{"id": id, "name": each} for id, each in zip(ids, names, strict=True)]},
        expect=[{"changed": "customers", "where": {"id": ids[0]}, "to": {"on_hold": True}}],
        solution=[
            {"tool": "find_customers", "arguments": {"name": name}},
            {"tool": "set_customer_hold", "arguments": {"customer_id": ids[0], "on_hold": True}},
        ],
    )
