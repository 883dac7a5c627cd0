"""Counting, receiving and moving the warehouse's stock."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._parts import added, attempt, call, changed
from mcpyard.tasks.families._warehouse import Depot


@family(count=75, level="medium", tags=["warehouse", "look-up"])
def book_the_count(random: Random) -> Task:
    """Compare a count with the books, and log the one difference. Reserved units are still on the shelf."""
    depot = Depot(random)
    shelf = depot.location()
    counted = {depot.product()["sku"]: random.randint(30, 200) for _ in range(4)}
    wrong, reserved = random.sample(list(counted), 2)
    change = random.choice([-1, 1]) * random.randint(1, 25)
    booked = counted | {wrong: counted[wrong] - change}
    for sku, quantity in booked.items():
        depot.stock(sku, shelf, quantity)
    depot.promise(reserved, shelf, random.randint(1, 20))

    sheet = ", ".join(f"{quantity} {sku}" for sku, quantity in counted.items())
    wordings = [
        f"I counted {shelf} and found {sheet}. Book one adjustment for each figure that we have wrong.",
        f"The stocktake of {shelf} gives {sheet}. Correct the books, with a single entry for a difference.",
        f"Physically at {shelf}: {sheet}. Where our figure differs, put it right with one recount.",
    ]
    adjustment = {"sku": wrong, "location": shelf, "change": change, "reason": "recount"}
    return Task(
        **depot.setup("adjust_stock"),
        prompt=random.choice(wordings),
        expect=[
            changed("stock", {"sku": wrong, "location": shelf}, quantity=counted[wrong]),
            added("adjustments", **adjustment),
        ],
        solution=[call("get_location", location=shelf), call("adjust_stock", **adjustment)],
    )


@family(count=75, level="medium", tags=["warehouse", "recovery", "partial-credit"])
def delivery_overflows(random: Random) -> Task:
    """Split a delivery that its shelf refuses, because other goods take up room."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    room = random.randint(5, 60)
    rest = random.randint(5, 90)
    taken = random.randint(40, 200)
    shelf = depot.location(capacity=taken + room)
    bulk = depot.location("bulk")
    depot.stock(depot.product()["sku"], shelf, taken)

    total = room + rest
    wordings = [
        f"{total} of {sku} have arrived. Book them in at {shelf}, and whatever doesn't fit there at {bulk}.",
        f"Book a delivery of {total} {sku}. Fill {shelf} first, and use {bulk} for any overflow.",
        f"The lorry brought {total} units of {sku}. As many as possible go to {shelf}, and others to {bulk}.",
    ]
    expect = []
    solution = [attempt("adjust_stock", sku=sku, location=shelf, change=total, reason="delivery")]
    for location, units in [(shelf, room), (bulk, rest)]:
        booking = {"sku": sku, "location": location, "change": units, "reason": "delivery"}
        expect += [
            added("stock", sku=sku, location=location, quantity=units),
            added("adjustments", **booking),
        ]
        solution.append(call("adjust_stock", **booking))
    return Task(
        **depot.setup("adjust_stock"),
        prompt=f"{random.choice(wordings)} Make at most one booking for each location.",
        partial_credit=True,
        expect=expect,
        solution=solution,
    )


@family(count=75, level="medium", tags=["warehouse", "look-up"])
def refill_pick_shelf(random: Random) -> Task:
    """Work out how many units a shelf lacks, and take them from bulk storage and not from quarantine."""
    depot = Depot(random)
    level = random.randint(40, 120)
    product = depot.product(reorder_level=level)
    sku = product["sku"]
    shelf = depot.location()
    bulk = depot.location("bulk")
    lacking = random.randint(5, 35)
    reserved = random.randint(1, 15)
    depot.stock(sku, shelf, level - lacking + reserved)
    depot.promise(sku, shelf, reserved)
    depot.stock(sku, bulk, random.randint(100, 400))
    depot.stock(sku, depot.location("quarantine"), random.randint(100, 400))

    name = product["name"]
    wordings = [
        f"Refill the pick shelf of the {name} from bulk, until the units free there equal the reorder level.",
        f"Move just enough of the {name} out of bulk storage that its pick location has the reorder level"
        " available.",
        f"The unreserved {name} stock at its pick location should be exactly its reorder level."
        " Make up the difference from bulk.",
    ]
    return Task(
        **depot.setup("move_stock"),
        prompt=random.choice(wordings),
        expect=[
            changed("stock", {"sku": sku, "location": shelf}, quantity={"by": lacking}),
            changed("stock", {"sku": sku, "location": bulk}, quantity={"by": -lacking}),
        ],
        solution=[
            call("search_products", words=name),
            call("get_product", sku=sku),
            call("move_stock", sku=sku, source=bulk, target=shelf, quantity=lacking),
        ],
    )


@family(count=75, level="medium", tags=["warehouse", "recovery"])
def quarantine_free_units(random: Random) -> Task:
    """Move only the unreserved units, to the one quarantine location that has room for them."""
    depot = Depot(random)
    sku = depot.product()["sku"]
    shelf = depot.location()
    free = random.randint(10, 90)
    reserved = random.randint(1, 30)
    depot.stock(sku, shelf, free + reserved)
    depot.promise(sku, shelf, reserved)
    roomy = depot.location("quarantine", capacity=free + random.randint(0, 40))
    crowded = depot.location("quarantine", capacity=300)
    depot.stock(depot.product()["sku"], crowded, 300 - random.randrange(free))

    first, second = random.sample([roomy, crowded], 2)
    wordings = [
        f"{sku} may be faulty. Move its unreserved units to {first} or {second}, whichever takes them all.",
        f"Quarantine every unit of {sku} that isn't reserved. Keep them together, at {first} or {second}.",
        f"Take whatever {sku} is available off its shelf, and put the lot in either {first} or {second}.",
    ]
    return Task(
        **depot.setup("move_stock"),
        prompt=random.choice(wordings),
        expect=[
            changed("stock", {"sku": sku, "location": shelf}, quantity=reserved),
            added("stock", sku=sku, location=roomy, quantity=free),
        ],
        solution=[
            call("get_product", sku=sku),
            attempt("move_stock", sku=sku, source=shelf, target=crowded, quantity=free),
            call("move_stock", sku=sku, source=shelf, target=roomy, quantity=free),
        ],
    )
