"""Families and JSON Lines for tests."""

import json
from pathlib import Path
from textwrap import indent

FAMILY = """
@family(count={count}, level="easy", tags=["shop"])
def {name}(random):
    item = f"part {{random.randrange(10**6)}}"
    keys = dict(
        prompt=f"Add {{item}}.",
        environment="items",
        seed={{"items": [f"old {{item}}"]}},
        expect=[{{"added": "items", "row": {{"name": item}}}}],
        solution=[{{"tool": "items_add_item", "arguments": {{"item": item}}}}],
    )
{more}
    return Task(**keys)
"""


def write_families(path="shop.py", names=("add_part",), count=3, more="", top=""):
    """Write a file of families. `more` is code that may change `keys`, and starts on line 14."""
    functions = [FAMILY.format(name=name, count=count, more=indent(more, "    ")) for name in names]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"from mcpyard import Task, family\n{top}\n" + "".join(functions))
    return path


def only_in(name, code):
    """Return `more` that runs in one instance alone, which it knows by its first draw."""
    return f"""\
from mcpyard.stable_random import StableRandom
if item == f"part {{StableRandom('{name}').randrange(10**6)}}":
    {code}"""


def task_line(name, **keys):
    solution = [{"tool": "items_add_item", "arguments": {"item": "bolt"}}]
    expect = [{"added": "items", "row": {"name": "bolt"}}]
    task = {"name": name, "prompt": "Add bolt.", "environment": "items", "expect": expect}
    return json.dumps(task | {"solution": solution} | keys, ensure_ascii=False) + "\n"
