"""What the Python drivers share: the scenario's settings, and the loop over its steps."""

import asyncio
import gc
import json
import os
import sys
from importlib.metadata import version

gc.disable()  # A run is short, and garbage collection during an SDK's import would take much of it.

URL = sys.argv[-1]
TRANSPORT = os.environ.get("MCPYARD_TRANSPORT", "http")
COMMAND, *ARGS = json.loads(os.environ.get("MCPYARD_SERVER", '[""]'))
TOKEN = os.environ.get("MCPYARD_TOKEN")
HEADERS = {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
STEPS = json.loads(os.environ["MCPYARD_PLAN"])


def print_line(line):
    print(json.dumps(line), flush=True)


def error_line(error):
    """Return the line for a failed step. Of an exception group, the first member says what happened."""
    while getattr(error, "exceptions", None):
        error = error.exceptions[0]
    return {"error": f"{type(error).__name__}: {error}"}


def follow(package, can, connected, note=""):
    """Take the plan's steps over one connection, and print a line for each.

    `connected` is a context that gives two functions: `names()` and `call(step, on_progress)`.
    """
    print_line({"name": f"{package} {version(package)}{note}", "can": can})
    steps = list(STEPS)

    async def main():
        async with connected() as (names, call):
            while steps:
                print_line(await take_step(steps[0], names, call))
                del steps[0]

    try:
        asyncio.run(main())
    except Exception as error:  # The connection is gone, and every step that is left fails with it.
        for _ in steps:
            print_line(error_line(error))
    gc.freeze()  # This skips the garbage collections at exit.


async def take_step(step, names, call):
    """Take one step, and return its line."""
    progress = []

    async def on_progress(done, *_):
        progress.append(done)

    try:
        if step["op"] == "list":
            return {"tools": await names()}
        result = await call(step, on_progress if step.get("progress") else None)
    except Exception as error:
        return error_line(error)
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True), "progress": progress}
