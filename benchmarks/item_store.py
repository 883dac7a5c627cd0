"""The item store that several groups measure, with the same rows for us and for Seahaven."""

import json
import sys
from functools import cache
from pathlib import Path

from harness import SUBJECTS, output, peer

SMALL = 1000
SEAHAVEN = (peer("seahaven"), SUBJECTS / "seahaven_episodes.py")
OURS = (sys.executable, SUBJECTS / "mcpyard_episodes.py")


@cache
def task(rows: int) -> Path:
    """Write our task and Seahaven's fixture, with the same rows, and return the task's path."""
    output(*SEAHAVEN, "freeze", rows)
    Path(f"seed{rows}.json").write_text(json.dumps({"items": [f"item-{n}" for n in range(rows)]}))
    path = Path(f"rows{rows}.toml")
    path.write_text(
        f'prompt = "Add new."\nenvironment = "items"\nseed = "seed{rows}.json"\nlimits.calls = 10_000_000\n'
        '[[expect]]\nadded = "items"\nrow = { name = "new" }\n'
    )
    return path
