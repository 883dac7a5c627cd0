"""Families about what a list of items holds."""

from random import Random

from mcpyard import Task, family

MATERIALS = ["brass", "steel", "nylon", "copper", "oak", "rubber", "zinc", "glass"]
PARTS = ["bolt", "nut", "hinge", "clip", "hook", "washer", "bracket", "valve", "peg", "spring"]


def item_names(random: Random, count: int) -> list[str]:
    """Return some different names. Many share a word, so that a search for one finds others too."""
    parts = random.sample(PARTS, 3)
    names = [f"{material} {part}" for material in MATERIALS for part in parts]
    return random.sample(names, count)


@family(count=250, level="easy", tags=["items", "question"])
def count_copies(random: Random) -> Task:
    """Count one name's copies, beside a longer name that holds it."""
    name, *others = item_names(random, random.randint(4, 8))
    copies = random.randint(1, 12)
    items = [name] * copies + [f"{name} cover"] * random.randint(1, 3) + others
    random.shuffle(items)

    wordings = [
        f"How many items on the list are called exactly {name!r}?",
        f"Count the entries whose whole name is {name!r}.",
        f"I need the number of copies of {name!r} that we have listed. Other names don't count.",
    ]
    return Task(
        prompt=random.choice(wordings),
        environment="items",
        seed={"items": items},
        answer={"number": copies},
        evidence=[
            {"fact": "The number of copies", "otherwise": f"INSERT INTO items (name) VALUES ('{name}')"}
        ],
        solution=[{"tool": "list_items", "arguments": {"search": name}}],
    )


@family(count=250, level="medium", tags=["items", "bulk", "partial-credit"])
def keep_one_copy(random: Random) -> Task:
    """Find the names that are listed twice, and remove one copy of each."""
    names = item_names(random, random.randint(5, 10))
    doubled = random.sample(names, 2)
    items = names + doubled
    random.shuffle(items)

    wordings = [
        "Some items are on the list twice. Leave one copy of each.",
        "Remove the duplicates from the list, so that every name is there exactly once.",
        "We entered a few things twice by mistake. Please take the extra copies off.",
    ]
    removals = [{"tool": "items_remove_item", "arguments": {"item": name}} for name in doubled]
    return Task(
        prompt=random.choice(wordings),
        environment="items",
        seed={"items": items},
        partial_credit=True,
        expect=[{"removed": "items", "where": {"name": name}} for name in doubled],
        solution=[{"tool": "list_items"}, *removals],
    )
