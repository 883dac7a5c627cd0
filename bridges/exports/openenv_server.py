"""Serves the tasks of `mcpyard export openenv`, from the working folder."""

import asyncio
import json
import os
import sys
from functools import partial
from pathlib import Path

import uvloop

from mcpyard.access import Access, address
from mcpyard.bridges.openenv.limits import IDLE_SECONDS, MAX_SESSIONS, SessionLimits
from mcpyard.bridges.openenv.server import dedicate_process, serving_openenv
from mcpyard.errors import InputError
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task_set import TaskSet

PORT = 18765
"""The port that the environment's image exposes."""
INDEX = "index.json"
"""Each task's file and split, in order."""


def exported_tasks() -> TaskSet:
    """Return the tasks, in the splits that their suites gave them."""
    index = json.loads(Path(INDEX).read_bytes())
    tasks = TaskSet([f"./{row['file']}" for row in index])
    for name, row in zip(tasks.names, index, strict=True):
        if row["split"] is not None:
            tasks.split_of[name] = row["split"]
    return tasks


async def main() -> None:
    host, port, names = address("MCP", PORT)
    access = Access.for_standalone(host, os.environ, names)
    tasks = exported_tasks()
    limits = SessionLimits(MAX_SESSIONS, IDLE_SECONDS)
    notify = partial(print, file=sys.stderr)
    dedicate_process()

    async with serving_openenv(tasks, SandboxChoice(), limits, notify, host=host, port=port, access=access):
        await asyncio.Event().wait()


if __name__ == "__main__":
    try:
        uvloop.run(main())
    except InputError as error:
        sys.exit(str(error))
