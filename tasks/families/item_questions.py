"""Questions about a list of items."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._items import item_list, item_names
from mcpyard.tasks.families._parts import call, fact


@family(count=500, level="easy", tags=["items", "question", "near-duplicates"])
def count_copies(random: Random) -> Task:
    """Count one name's copies, beside a longer name that holds it."""
    name, *others = item_names(random, random.randint(4, 8))
    copies = random.randint(1, 12)
    items = [name] * copies + [f"{name} cover"] * random.randint(1, 3) + others

    wordings = [
        f"How many items on the list are called exactly {name!r}?",
        f"Count the entries whose whole name is {name!r}.",
        f"I need the number of copies of {name!r} that we have listed. Other names don't count.",
    ]
    return Task(
        **item_list(random, items),
        prompt=random.choice(wordings),
        answer={"number": copies},
        evidence=[fact("The number of copies", f"INSERT INTO items (name) VALUES ('{name}')")],
        solution=[call("list_items", search=name)],
    )


@family(count=500, level="medium", tags=["items", "question"])
def rank_by_copies(random: Random) -> Task:
    """Tally every name, and give the one at some rank."""
    names = item_names(random, 5)
    tallies = sorted(random.sample(range(1, 9), len(names)), reverse=True)
    items = []
    for name, tally in zip(names, tallies, strict=True):
        items += [name] * tally

    rank, words = random.choice([(0, "most"), (1, "second most"), (2, "third most"), (-1, "fewest")])
    wordings = [
        f"Which name on the list has the {words} copies?",
        f"Tally the list by name, and tell me the name with the {words} entries.",
        f"Of the things that we have listed, which has the {words} copies? I need its full name.",
    ]
    return Task(
        **item_list(random, items),
        prompt=random.choice(wordings),
        answer={"text": names[rank]},
        evidence=[fact("That name's copies", f"DELETE FROM items WHERE name = '{names[rank]}'")],
        solution=[call("list_items")],
    )


@family(count=500, level="easy", tags=["items", "question", "near-duplicates"])
def missing_from_kit(random: Random) -> Task:
    """Say which wanted names are absent, though longer names hold them."""
    names = item_names(random, 9)
    kit = names[:5]
    missing = random.sample(kit, random.randint(1, 3))
    items = [name for name in names if name not in missing]
    items += [f"{name} tool" for name in random.sample(kit, 3)]

    wanted = ", ".join(kit)
    wordings = [
        f"A repair kit needs these: {wanted}. Which of them are not on the list under exactly that name?",
        f"Look for each of these exact names on the list, and report those that are absent: {wanted}.",
        f"What do I still have to buy out of {wanted}? Only an entry with just that name counts as bought.",
    ]
    return Task(
        **item_list(random, items),
        prompt=random.choice(wordings),
        answer={"set": missing, "among": kit},
        evidence=[fact(f"No {name}", f"INSERT INTO items (name) VALUES ('{name}')") for name in missing],
        solution=[call("list_items")],
    )


@family(count=500, level="easy", tags=["items", "question", "look-up"])
def place_in_line(random: Random) -> Task:
    """Find the item that stands some places before or after another."""
    items = item_names(random, random.randint(8, 16))
    distance = random.randint(2, 5)
    first = random.randrange(len(items) - distance)
    earlier = items[first]
    later = items[first + distance]
    side, known, wanted = random.choice([("after", earlier, later), ("before", later, earlier)])

    wordings = [
        f"The list runs from oldest to newest. Which item stands {distance} places {side} {known!r}?",
        f"What was added to the list {distance} entries {side} {known!r}?",
        f"Find {known!r}, and name the entry {distance} positions {side} it, in the order of adding.",
    ]
    return Task(
        prompt=random.choice(wordings),
        environment="items",
        seed={"items": items},
        tools=["list_items"],
        answer={"text": wanted},
        evidence=[fact("The item in that place", f"UPDATE items SET name = 'rag' WHERE name = '{wanted}'")],
        solution=[call("list_items")],
    )


@family(count=500, level="medium", tags=["items", "question"])
def pieces_in_boxes(random: Random) -> Task:
    """Add up box sizes that are written in names, and the loose pieces."""
    name, other = item_names(random, 2)
    sizes = random.choices([6, 10, 12, 20, 25, 48, 50, 144], k=random.randint(2, 5))
    loose = random.randint(0, 4)
    boxes = [f"{name}, box of {size}" for size in sizes]
    items = boxes + [name] * loose + [f"{other}, box of {random.randint(5, 60)}", other]

    wordings = [
        f"How many pieces of {name} do we have in all? An entry that is not a box is one piece.",
        f"The list has full boxes and single pieces. Add up the pieces of {name}.",
        f"If I emptied every box of {name} and added the single ones, how many would I have?",
    ]
    return Task(
        **item_list(random, items),
        prompt=random.choice(wordings),
        answer={"number": sum(sizes) + loose},
        evidence=[fact("The boxes", f"DELETE FROM items WHERE name = '{boxes[0]}'")],
        solution=[call("list_items", search=name)],
    )


@family(count=500, level="hard", tags=["items", "question", "stale-rows"])
def trace_the_moves(random: Random) -> Task:
    """Follow one thing through a log in which whole crates move too."""
    name, other = item_names(random, 2)
    old_crate, crate = random.sample(range(1, 40), 2)
    bays = random.sample(range(40, 100), 5)
    crate_moves = [
        f"crate {crate} moved to bay {bays[0]}",
        f"crate {crate} moved to bay {bays[1]}",
    ]
    noise = [
        f"crate {old_crate} moved to bay {bays[2]}",
        f"crate {old_crate} moved to bay {bays[3]}",
        f"crate {max(crate, old_crate) + 1} moved to bay {bays[4]}",
        f"{other} put in crate {old_crate}",
    ]
    log = [f"{name} put in crate {old_crate}", *crate_moves]
    for entry in [f"{name} put in crate {crate}", *noise]:
        log.insert(random.randint(1, len(log)), entry)

    wordings = [
        f"The list is a log, oldest first. In which bay is the {name} now? Give the bay's number.",
        f"We log each move as an entry on the list. Work out the number of the bay that now has the {name}.",
        f"I'm looking for our one {name}. Going by the log on the list, which bay number should I go to?",
    ]
    return Task(
        prompt=random.choice(wordings),
        environment="items",
        seed={"items": log},
        tools=["list_items"],
        answer={"number": bays[1]},
        evidence=[fact("The crate's last move", f"DELETE FROM items WHERE name = '{crate_moves[1]}'")],
        solution=[call("list_items")],
    )
