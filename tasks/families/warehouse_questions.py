"""Questions about the warehouse."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._parts import call, fact
from mcpyard.tasks.families._warehouse import Depot


@family(count=200, level="easy", tags=["warehouse", "question", "near-duplicates"])
def units_available(random: Random) -> Task:
    """Tell available stock from stock that is reserved, in quarantine or of a larger size."""
    depot = Depot(random)
    product = depot.product()
    sku = product["sku"]
    shelf = depot.location()
    bulk = depot.location("bulk")
    on_shelf = random.randint(20, 90)
    in_bulk = random.randint(50, 600)
    reserved = random.randint(1, 19)
    depot.stock(sku, shelf, on_shelf)
    depot.stock(sku, bulk, in_bulk)
    depot.stock(sku, depot.location("quarantine"), random.randint(1, 40))
    depot.promise(sku, shelf, reserved)
    depot.stock(depot.variant(product, name=f"{product['name']}, large")["sku"], bulk, random.randint(1, 600))

    name = product["name"]
    wordings = [
        f"How many units of the {name} are available? I don't mean the large one.",
        f"A buyer wants all that we have available of the product called just {name!r}. How many is that?",
        f"Leaving out the large size, how much {name} stock is neither reserved nor in quarantine?",
    ]
    return Task(
        **depot.setup(),
        prompt=random.choice(wordings),
        answer={"number": on_shelf + in_bulk - reserved},
        evidence=[fact("The stock", f"UPDATE stock SET quantity = quantity + 1 WHERE sku = '{sku}'")],
        solution=[call("search_products", words=name), call("get_product", sku=sku)],
    )


@family(count=200, level="medium", tags=["warehouse", "question", "look-up"])
def open_order_value(random: Random) -> Task:
    """Find a customer's open order among their closed ones, and price its lines."""
    depot = Depot(random)
    products = [depot.product() for _ in range(random.randint(2, 4))]
    lines = {product["sku"]: random.randint(2, 40) for product in products}
    customer = depot.customer()
    order = depot.order(customer, lines)
    sku = products[0]["sku"]
    depot.order(customer, {sku: random.randint(1, 40)}, "shipped")
    depot.order(customer, {sku: random.randint(1, 40)}, "cancelled")
    depot.order(depot.customer(), {sku: random.randint(1, 40)})

    wordings = [
        f"What is the open order of {customer['name']} worth at today's prices?",
        f"{customer['name']} has one order that is still open. Add up its lines at our current prices.",
        f"If we shipped what {customer['name']} is still waiting for, how much would we bill at list price?",
    ]
    total = sum(product["price_cents"] * lines[product["sku"]] for product in products)
    dearer = f"UPDATE products SET price_cents = price_cents + 1 WHERE sku = '{sku}'"
    return Task(
        **depot.setup(),
        prompt=random.choice(wordings),
        answer={"number": total, "unit": "cents"},
        evidence=[fact("The prices", dearer)],
        solution=[
            call("find_customers", name=customer["name"]),
            call("list_orders", customer_id=customer["id"], status="open"),
            call("get_order", order_id=order),
            *(call("get_product", sku=each) for each in lines),
        ],
    )


@family(count=200, level="hard", tags=["warehouse", "question", "stale-rows"])
def biggest_buyer(random: Random) -> Task:
    """Add up shipped units by customer. The largest single orders belong to others."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    other_sku = depot.product()["sku"]
    winner = depot.customer()
    half = random.randint(20, 80)
    depot.order(winner, {sku: half}, "shipped")
    depot.order(winner, {sku: half + random.randint(0, 9), other_sku: 3}, "shipped")
    depot.order(depot.customer(), {sku: half + random.randint(10, 19), other_sku: 200}, "shipped")
    dreamer = depot.customer()
    depot.order(dreamer, {sku: random.randint(1, half)}, "shipped")
    depot.order(dreamer, {sku: 3 * half}, random.choice(["open", "cancelled"]))

    wordings = [
        f"To which customer have we shipped the most units of {sku} in all? Give their name.",
        f"Name our biggest buyer of {sku}, by units over all of their shipped orders.",
        f"We are recalling {sku}. What is the name of the customer who was sent the most of it?",
    ]
    ranking = (
        "SELECT name, sum(quantity) AS units FROM order_lines JOIN orders ON orders.id = order_id"
        f" JOIN customers ON customers.id = customer_id WHERE status = 'shipped' AND sku = '{sku}'"
        " GROUP BY name ORDER BY units DESC"
    )
    fewer = (
        "UPDATE order_lines SET quantity = 1"
        f" WHERE order_id IN (SELECT id FROM orders WHERE customer_id = {winner['id']})"
    )
    return Task(
        **depot.setup(),
        prompt=random.choice(wordings),
        answer={"text": winner["name"]},
        evidence=[fact("The shipped units", fewer)],
        solution=[call("run_sql", query=ranking)],
    )


@family(count=200, level="hard", tags=["warehouse", "question", "condition"])
def below_reorder_level(random: Random) -> Task:
    """List the active products that are low, some only because units are reserved or in quarantine."""
    depot = Depot(random)
    shelf = depot.location()
    quarantine = depot.location("quarantine")
    low = []
    for cause in random.sample(["sold out", "reserved", "in quarantine"], random.randint(1, 3)):
        level = random.randint(10, 60)
        sku = depot.product(reorder_level=level)["sku"]
        low.append(sku)
        if cause == "reserved":
            depot.stock(sku, shelf, level + 2)
            depot.promise(sku, shelf, random.randint(3, 9))
        if cause == "in quarantine":
            depot.stock(sku, shelf, level - 1)
            depot.stock(sku, quarantine, level)
    for surplus in [0, random.randint(1, 50)]:
        level = random.randint(10, 60)
        depot.stock(depot.product(reorder_level=level)["sku"], shelf, level + surplus)
    depot.product(reorder_level=random.randint(10, 60), status="discontinued")

    wordings = [
        "Which active products have fewer units available than their reorder level? Give their codes.",
        "List the codes of what we must reorder: active products whose available stock is below the level.",
        "I need the code of each product still on sale whose available units are under its reorder level.",
    ]
    report = (
        "SELECT sku FROM products AS p WHERE status = 'active' AND reorder_level >"
        " (SELECT coalesce(sum(available), 0) FROM availability WHERE sku = p.sku)"
    )
    unset = f"UPDATE products SET reorder_level = 0 WHERE sku = '{low[0]}'"
    return Task(
        **depot.setup(),
        prompt=random.choice(wordings),
        answer={"set": low},
        evidence=[fact("The reorder levels", unset)],
        solution=[call("run_sql", query=report)],
    )
