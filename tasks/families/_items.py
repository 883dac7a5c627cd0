"""What the families of the `items` environment share."""

from random import Random

from mcpyard.tasks.families._parts import Row

MATERIALS = ["brass", "steel", "nylon", "copper", "oak", "rubber", "zinc", "glass"]
PARTS = ["bolt", "nut", "hinge", "clip", "hook", "washer", "bracket", "valve", "peg", "spring"]


def item_names(random: Random, count: int) -> list[str]:
    """Return some different names. Many share a word, so that a search for one finds others too."""
    parts = random.sample(PARTS, 3)
    names = [f"{material} {part}" for material in MATERIALS for part in parts]
    return random.sample(names, count)


def item_list(random: Random, items: list[str], *writes: str) -> Row:
    """Return the keys of a task whose list has these items in any order, and which offers these writes."""
    shuffled = random.sample(items, len(items))
    return {"environment": "items", "seed": {"items": shuffled}, "tools": ["list_items", *writes]}
