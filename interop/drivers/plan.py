"""What the Python drivers share: the scenario's settings, and the loop over its steps."""

import asyncio
import gc
import json
import os
import sys
from importlib.metadata import version

gc.disable()  # A run is short, and collecting while an SDK is imported takes a good part of it.

URL = sys.argv[-1]
TRANSPORT = os.environ.get("MCPYARD_TRANSPORT", "http")
COMMAND, *ARGS = json.loads(os.environ.get("MCPYARD_SERVER", '[""]'))
HEADERS = {"Authorization": f"Bearer {token}"} if (token := os.environ.get("MCPYARD_TOKEN")) else {}
STEPS = json.loads(os.environ["MCPYARD_PLAN"])


def say(line):
    print(json.dumps(line), flush=True)


def describe(error):
    while getattr(error, "exceptions", None):
        error = error.exceptions[0]
    return {"error": f"{type(error).__name__}: {error}"}


def follow(package, can, connected, note=""):
    """`connected` is a context that gives two functions: `names()` and `call(step, on_progress)`."""
    say({"name": f"{package} {version(package)}{note}", "can": can})
    steps = list(STEPS)

    async def main():
        async with connected() as (names, call):
            while steps:
                say(await take(steps[0], names, call))
                del steps[0]

    try:
        asyncio.run(main())
    except Exception as error:  # The connection is gone, and every step that is left fails with it.
        for _ in steps:
            say(describe(error))
    gc.freeze()  # Spares the collections at exit.


async def take(step, names, call):
    progress = []

    async def on_progress(done, *_):
        progress.append(done)

    try:
        if step["op"] == "list":
            return {"tools": await names()}
        result = await call(step, on_progress if step.get("progress") else None)
    except Exception as error:
        return describe(error)
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True), "progress": progress}
