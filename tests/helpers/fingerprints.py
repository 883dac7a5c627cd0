"""Print all that must not depend on the version of Python, as JSON. It needs only mcpyard.

python fingerprints.py INSTANCES_OF_EACH_FAMILY
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

from mcpyard import Episode, Task, TaskSet

DRAWS = '''
from mcpyard import Context, Environment

env = Environment("draws", schema="CREATE TABLE draws (id INTEGER PRIMARY KEY, value TEXT)")

@env.tool
def draw(ctx: Context, note: str | None = None) -> None:
    """Store one draw of each kind.

        Python 3.13 began to strip the indent of this line.
    """
    random = ctx.random
    deck = list(range(52))
    random.shuffle(deck)
    values = [deck, random.random(), random.uniform(1, 9), random.gauss(0, 1), random.randbytes(9)]
    values += [random.randint(1, 6), random.randrange(5, 10**30, 7), random.choice(deck)]
    values += [random.choices(deck, k=5), random.choices(deck, deck, k=5), random.sample(range(10**6), 5)]
    values += [ctx.new_id(), ctx.now.isoformat(), ctx.row("SELECT random(), randomblob(4), datetime('now')")]
    for value in values:
        ctx.insert("draws", value=repr(value))
'''


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def fingerprint(task):
    """Play a task's solution, and return what came of it."""
    episode = Episode(task)
    reply = episode.play()
    return {
        "checksums": [task.checksum, task.setup_checksum],
        "hashes": [episode.seed_hash, episode.state_hash()],
        "shown": digest([episode.prompt, episode.instructions, episode.tools]),
        "reply": reply,
        "score": episode.grade(reply).score,
    }


def task_that_draws(folder):
    """Return a task that uses the clock and each kind of draw, and earns a tenth of its credit."""
    (folder / "draws.py").write_text(DRAWS)
    unmet = [{"added": "draws", "row": {"value": f"no {number}"}, "weight": 0.1} for number in range(9)]
    met = {"added": "draws", "count": 28, "weight": 0.1}
    with_folder = {"environment": folder / "draws.py", "solution": [{"tool": "draw"}] * 2}
    return Task(name="draws", prompt="Draw.", partial_credit=True, expect=[met, *unmet], **with_folder)


def fingerprints(instances):
    families = TaskSet("families")
    tasks = [*TaskSet(["items", "warehouse", "helpdesk"]), *families.sample(instances)]
    found = {task.name: fingerprint(task) for task in tasks}
    found["the suite"] = [families.suites[0].digest, digest(families.split_of)]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        own = fingerprint(task_that_draws(Path(scratch)))
    own.pop("checksums")  # They hold the path of the environment.
    print(json.dumps({"draws": own} | fingerprints(int(sys.argv[1])), indent=1))
