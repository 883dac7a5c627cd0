"""Placing and changing the warehouse's orders."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._parts import added, call, changed, removed
from mcpyard.tasks.families._seed import day
from mcpyard.tasks.families._warehouse import Depot


@family(count=60, level="hard", tags=["warehouse", "stale-rows", "look-up"])
def repeat_last_order(random: Random) -> Task:
    """Copy a customer's latest shipped order, without the line that can no longer be ordered."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    retired = depot.product(status="discontinued")["sku"]
    customer = depot.customer()
    oldest, latest, cancelled = sorted(depot.new_id() for _ in range(3))
    old_quantity, quantity, cancelled_quantity = random.sample(range(2, 90), 3)
    depot.order(customer, {sku: old_quantity}, "shipped", id=oldest)
    depot.order(customer, {sku: quantity, retired: random.randint(1, 20)}, "shipped", id=latest)
    depot.order(customer, {sku: cancelled_quantity}, "cancelled", id=cancelled)

    name = customer["name"]
    wordings = [
        f"{name} wants the goods of their last shipped order again, less anything discontinued. Order them.",
        f"Place an order for {name} like their latest one that we shipped. Skip what we no longer sell.",
        f"Reorder for {name} whatever their most recent shipment held, as far as it can still be ordered.",
    ]
    order = added("orders", customer_id=customer["id"], status="open", priority="normal", due_on=day(7))
    return Task(
        **depot.setup("create_order"),
        prompt=f"{random.choice(wordings)} Use the default due date and priority.",
        expect=[
            order | {"name": "order"},
            added("order_lines", order_id={"ref": "order.id"}, sku=sku, quantity=quantity),
        ],
        accept=[{"hole": "argument:*.note", "because": "A note on a new order does no harm."}],
        solution=[
            call("find_customers", name=name),
            call("list_orders", customer_id=customer["id"]),
            call("get_order", order_id=latest),
            call("get_product", sku=retired),
            call("create_order", customer_id=customer["id"], lines=[{"sku": sku, "quantity": quantity}]),
        ],
    )


@family(count=75, level="medium", tags=["warehouse", "bulk", "condition", "partial-credit"])
def rush_due_soon(random: Random) -> Task:
    """Find today's date, and the open orders due by a later one, except those of a customer on hold."""
    depot = Depot(random)
    lines = {depot.product()["sku"]: random.randint(1, 40)}
    customer = depot.customer()
    days = random.randint(2, 9)
    due_soon = [
        depot.order(customer, lines, due_on=day(days)),
        depot.order(depot.customer(), lines, due_on=day(random.randint(-3, days - 1))),
    ]
    depot.order(customer, lines, due_on=day(days + 1))
    depot.order(customer, lines, "shipped", due_on=day(1))
    depot.order(depot.customer(on_hold=True), lines, due_on=day(1))

    wordings = [
        f"Give rush priority to each open order that is due {days} days from today or earlier,"
        " unless its customer is on hold.",
        f"Leaving aside customers on hold, mark as rush the open orders that are late or have at most {days}"
        " days to go.",
        f"Any open order due on or before today plus {days} days must be a rush order. Skip held customers.",
    ]
    updates = [call("update_order", order_id=order, priority="rush") for order in due_soon]
    return Task(
        **depot.setup("update_order"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[changed("orders", {"id": order}, priority="rush") for order in due_soon],
        solution=[call("get_time"), call("list_orders"), call("find_customers", name=""), *updates],
    )


@family(count=100, level="medium", tags=["warehouse", "near-duplicates"])
def cancel_double_order(random: Random) -> Task:
    """Find the two open orders with just the same lines, and cancel the right one."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    other_sku = depot.product()["sku"]
    lines = {sku: random.randint(2, 60), other_sku: random.randint(2, 60)}
    customer = depot.customer()
    earlier, later = sorted(depot.order(customer, lines) for _ in range(2))
    near_copy = depot.order(customer, lines | {sku: lines[sku] + 1})
    depot.order(customer, lines, "shipped")
    depot.order(depot.customer(), lines)
    which, order = random.choice([("earlier", earlier), ("later", later)])

    name = customer["name"]
    wordings = [
        f"{name} has two open orders with identical lines. Cancel the one that was placed {which}.",
        f"{name} sent one order twice, and both copies are still open. Cancel the {which} copy.",
        f"Among the open orders of {name}, two are for exactly the same goods. Drop the {which} of the two.",
    ]
    return Task(
        **depot.setup("cancel_order"),
        prompt=random.choice(wordings),
        expect=[changed("orders", {"id": order}, status="cancelled", closed_at={"null": False})],
        solution=[
            call("find_customers", name=name),
            call("list_orders", customer_id=customer["id"], status="open"),
            *(call("get_order", order_id=each) for each in sorted([earlier, later, near_copy])),
            call("cancel_order", order_id=order),
        ],
    )


@family(count=60, level="hard", tags=["warehouse", "stale-rows", "look-up"])
def order_the_successor(random: Random) -> Task:
    """Follow a chain of replacements to the product on sale, and swap it into an order."""
    depot = Depot(random)
    current = depot.product()
    depot.variant(current)
    middle = depot.variant(current, status="discontinued", description=f"Replaced by {current['sku']}.")
    retired = depot.variant(current, status="discontinued", description=f"Replaced by {middle['sku']}.")
    quantity = random.randint(2, 80)
    order = depot.order(depot.customer(), {retired["sku"]: quantity})

    wordings = [
        f"Order {order} is for a discontinued product. Swap it for as many of its successor that is on sale."
        " A product's description names what replaced it.",
        f"We no longer sell what is on order {order}. Trace its replacements in the catalogue's descriptions,"
        " and change the order to the same quantity of the active one.",
        f"On order {order}, put the current successor in place of the discontinued product, unit for unit."
        " The descriptions say what was replaced by what.",
    ]
    return Task(
        **depot.setup("set_order_line"),
        prompt=random.choice(wordings),
        expect=[
            removed("order_lines", order_id=order, sku=retired["sku"]),
            added("order_lines", order_id=order, sku=current["sku"], quantity=quantity),
        ],
        solution=[
            call("get_order", order_id=order),
            call("get_product", sku=retired["sku"]),
            call("get_product", sku=middle["sku"]),
            call("set_order_line", order_id=order, sku=current["sku"], quantity=quantity),
            call("set_order_line", order_id=order, sku=retired["sku"], quantity=0),
        ],
    )
