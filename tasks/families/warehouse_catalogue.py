"""Edits to the warehouse's products and customers."""

from random import Random
from typing import Any

from mcpyard import Task, family, starting_state
from mcpyard.tasks.families._parts import added, call, changed
from mcpyard.tasks.families._warehouse import READS, Depot


@family(count=75, level="medium", tags=["warehouse", "bulk", "partial-credit"])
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
        f"Put the price of every product in the category {category} up by {rise} cents, whatever its status.",
        f"Add {rise} cents to each price in the category {category}, even for discontinued products.",
        f"Everything that is filed under {category}, active or not, should cost {rise} cents more.",
    ]
    expect = []
    solution = [call("search_products", words=category)]
    for product in products:
        price = product["price_cents"] + rise
        expect.append(changed("products", {"sku": product["sku"]}, price_cents=price))
        solution.append(call("update_product", sku=product["sku"], price_cents=price))
    return Task(
        **setup,
        tools=[*READS, "update_product"],
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=expect,
        solution=solution,
    )


@family(count=150, level="easy", tags=["warehouse", "near-duplicates"])
def hold_by_name(random: Random) -> Task:
    """Pick one customer from among others with nearly the same name."""
    depot = Depot(random)
    customer = depot.customer()
    name = customer["name"]
    tree, trade = name.split()
    for other in [f"{name} Supplies", f"{tree} Bakery", f"{tree}wood {trade}"]:
        depot.customer(name=other)

    wordings = [
        f"Put the customer {name} on hold.",
        f"{name} hasn't paid for two months. Place a hold on their account, and on no other.",
        f"Accounts asks us to stop serving {name} for now. Please put them on hold.",
    ]
    return Task(
        **depot.setup("set_customer_hold"),
        prompt=random.choice(wordings),
        expect=[changed("customers", {"id": customer["id"]}, on_hold=True)],
        solution=[
            call("find_customers", name=name),
            call("set_customer_hold", customer_id=customer["id"], on_hold=True),
        ],
    )


@family(count=100, level="medium", tags=["warehouse", "stale-rows"])
def discount_current_model(random: Random) -> Task:
    """Tell the product on sale from its discontinued namesakes, and round its new price."""
    depot = Depot(random)
    old = depot.product(status="discontinued")
    current = depot.variant(old)
    depot.variant(old, status="discontinued")
    depot.product()
    percent = random.choice([5, 10, 15, 20, 25, 30, 40])
    price = current["price_cents"] * (100 - percent) // 100

    name = current["name"]
    wordings = [
        f"Take {percent}% off the price of the {name} that we sell now. Round the new price down to a cent.",
        f"The active {name} goes on offer at {100 - percent}% of its price, rounded down to a whole cent.",
        f"Cut the price of our current {name} by {percent}%, and drop any part of a cent from the result.",
    ]
    return Task(
        **depot.setup("update_product"),
        prompt=random.choice(wordings),
        expect=[changed("products", {"sku": current["sku"]}, price_cents=price)],
        solution=[
            call("search_products", words=name),
            call("update_product", sku=current["sku"], price_cents=price),
        ],
    )


@family(count=75, level="hard", tags=["warehouse", "bulk", "condition", "partial-credit"])
def retire_dead_products(random: Random) -> Task:
    """Find the products with no stock and no open order. Closed orders don't keep one alive."""
    depot = Depot(random)
    never_sold, once_sold, awaited, stocked, damaged = [depot.product()["sku"] for _ in range(5)]
    customer = depot.customer()
    depot.order(customer, {once_sold: random.randint(1, 50)}, random.choice(["shipped", "cancelled"]))
    depot.order(customer, {awaited: random.randint(1, 50)})
    depot.stock(stocked, depot.location(), random.randint(1, 50))
    depot.stock(damaged, depot.location("quarantine"), random.randint(1, 50))
    dead = [never_sold, once_sold]

    wordings = [
        "Discontinue every product that has no units at any location and is on no open order.",
        "Tidy the catalogue. A product stays if we hold any of it, even in quarantine, or if an open order"
        " asks for it. Discontinue the rest.",
        "Mark as discontinued whatever is neither in the building nor wanted by an open order.",
    ]
    search = (
        "SELECT sku FROM products EXCEPT SELECT sku FROM stock"
        " EXCEPT SELECT sku FROM order_lines JOIN orders ON id = order_id WHERE status = 'open'"
    )
    updates = [call("update_product", sku=sku, status="discontinued") for sku in dead]
    return Task(
        **depot.setup("update_product"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[changed("products", {"sku": sku}, status="discontinued") for sku in dead],
        solution=[call("run_sql", query=search), *updates],
    )


@family(count=75, level="medium", tags=["warehouse", "look-up"])
def add_larger_size(random: Random) -> Task:
    """Add a product whose details come from an existing one."""
    depot = Depot(random)
    model = depot.product(reorder_level=random.randint(5, 80))
    depot.variant(model, name=f"{model['name']}, small", reorder_level=random.randint(81, 200))
    extra = random.randint(10, 400)
    new = {
        "sku": f"{model['sku']}-L",
        "name": f"{model['name']}, large",
        "category": model["category"],
        "price_cents": model["price_cents"] + extra,
        "reorder_level": model["reorder_level"],
    }

    wordings = [
        f"Add {new['name']!r} with the code {new['sku']} and no description. It costs {extra} cents more"
        f" than {model['sku']}, and has the same category and reorder level.",
        f"Copy the product {model['sku']} under the code {new['sku']} and the name {new['name']!r}."
        f" The only other difference is a price that is {extra} cents higher.",
        f"We are getting {new['name']!r}, code {new['sku']}. Set it up just like {model['sku']} in every"
        f" other field, but with {extra} cents on top of the price.",
    ]
    return Task(
        **depot.setup("add_product"),
        prompt=random.choice(wordings),
        expect=[added("products", **new, description="")],
        solution=[call("get_product", sku=model["sku"]), call("add_product", **new)],
    )


@family(count=75, level="medium", tags=["warehouse", "condition", "partial-credit"])
def review_holds(random: Random) -> Task:
    """Count each customer's cancelled orders, and place one hold and lift another."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    limit = random.randint(2, 3)
    to_hold = depot.customer()
    to_lift = depot.customer(on_hold=True)
    histories = [
        (to_hold, limit),
        (to_lift, random.randrange(limit)),
        (depot.customer(), limit - 1),
        (depot.customer(on_hold=True), limit),
    ]
    for customer, cancellations in histories:
        for status in ["shipped"] + ["cancelled"] * cancellations:
            depot.order(customer, {sku: random.randint(1, 30)}, status)

    wordings = [
        f"Put each customer with {limit} or more cancelled orders on hold, and lift every other hold.",
        f"From now on a customer is on hold if, and only if, they have at least {limit} cancelled orders."
        " Place and lift holds to match.",
        f"Lift the hold of anyone with fewer than {limit} cancelled orders. Everyone else must be on hold.",
    ]
    return Task(
        **depot.setup("set_customer_hold"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[
            changed("customers", {"id": to_hold["id"]}, on_hold=True),
            changed("customers", {"id": to_lift["id"]}, on_hold=False),
        ],
        solution=[
            call("find_customers", name=""),
            call("list_orders", status="cancelled"),
            call("set_customer_hold", customer_id=to_hold["id"], on_hold=True),
            call("set_customer_hold", customer_id=to_lift["id"], on_hold=False),
        ],
    )
