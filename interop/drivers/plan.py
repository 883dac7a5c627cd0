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
OAUTH = "MCPYARD_OAUTH" in os.environ
USER_SECONDS = float(os.environ.get("MCPYARD_USER_SECONDS", "0"))
STEPS = json.loads(os.environ["MCPYARD_PLAN"])

ROOT = "file:///project"
SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "Yes."}, "model": "none"}

_progress = []
_notified = []


def follow(package, can, connected, note=""):
    """Take the plan's steps over one connection, and print a line for each.

    `connected` is a context that gives a function for each `op`, which takes a step and returns its line.
    """
    print_line({"name": f"{package} {version(package)}{note}", "can": [*can, "concurrent"]})
    steps = list(STEPS)

    async def main():
        async with connected() as operations:
            while steps:
                for line in await take_next(steps, operations):
                    print_line(line | {"progress": _progress, "notified": _notified})
                    del steps[0]

    try:
        asyncio.run(main())
    except Exception as error:  # The connection is gone, and every step that is left fails with it.
        for _ in steps:
            print_line(error_line(error))
    gc.freeze()  # This skips the garbage collections at exit.


async def take_next(steps, operations):
    """Take the first step, together with those that it is joined to, and return their lines."""
    count = 1
    while steps[count - 1].get("with_next"):
        count += 1
    if count == 1:
        return [await take_step(steps[0], operations)]
    return await asyncio.gather(*(take_step(step, operations) for step in steps[:count]))


async def take_step(step, operations):
    try:
        return await operations[step["op"]](step)
    except Exception as error:
        return error_line(error)


def print_line(line):
    print(json.dumps(line), flush=True)


def error_line(error):
    """Return the line for a failed step. Of an exception group, the first member says what happened."""
    while getattr(error, "exceptions", None):
        error = error.exceptions[0]
    return {"error": f"{type(error).__name__}: {error}"}


def as_json(model):
    """Return one of the SDK's objects as it is on the wire."""
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def result_line(request):
    """Await a request, and return the line for its result."""
    return {"result": as_json(await request)}


async def all_pages(get_page, key):
    """Return the items under `key` on all pages. `get_page` takes a cursor, which is None at first."""
    page = as_json(await get_page(None))
    items = page[key]
    while page.get("nextCursor") is not None:
        page = as_json(await get_page(page["nextCursor"]))
        items += page[key]
    return items


def paged_operations(*, tools, resources, templates, prompts):
    """Return the operations that list, for an SDK that gives one page at a time."""

    async def list_tools(_):
        return {"tools": [tool["name"] for tool in await all_pages(tools, "tools")]}

    def listing(get_page, key):
        async def operation(_):
            return {"result": {key: await all_pages(get_page, key)}}

        return operation

    return {
        "list": list_tools,
        "resources/list": listing(resources, "resources"),
        "resources/templates/list": listing(templates, "resourceTemplates"),
        "prompts/list": listing(prompts, "prompts"),
    }


def keep_results(client, method):
    """Watch a client's method that calls tools, and return a dict that fills with each tool's last result.

    An agent framework returns only what it gives the model, and the report needs the MCP result too.
    """
    results = {}
    call_tool = getattr(client, method)

    async def call_and_keep(name, *args, **options):
        results[name] = await call_tool(name, *args, **options)
        return results[name]

    setattr(client, method, call_and_keep)
    return results


def progress_callback(step):
    """Return the callback for a call's progress, if its step asks for that."""

    async def note_progress(done, *_):
        _progress.append(done)

    return note_progress if step.get("progress") else None


async def note_message(message):
    """Note a notification from the server. Version 1 of the SDK wraps it in `root`."""
    _notified.append(getattr(getattr(message, "root", message), "method", None))


async def let_user_think():
    await asyncio.sleep(USER_SECONDS)
