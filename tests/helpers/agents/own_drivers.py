"""Our own clients under `mcpyard interop`. OWN_CLIENT names one: `scripted`, `model` or `bridge`."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

from mcp import MCPError

from mcpyard.agent import model_loop
from mcpyard.agent.mcp_client import ClientFailure, connected, list_tools
from mcpyard.bridges.connection import connection_over
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.bridges.transports import over_http, over_stdio
from mcpyard.errors import PermanentError

URL = sys.argv[-1]


def print_line(line):
    print(json.dumps(line), flush=True)


def as_json(result):
    return result.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def follow(steps, list_names, call_tool):
    """Take the steps with the SDK's client as we have set it up."""
    for step in steps:
        try:
            if step["op"] == "list":
                print_line({"tools": await list_names()})
            else:
                print_line({"result": as_json(await call_tool(step["tool"], step["arguments"]))})
        except (
            MCPError,
            ClientFailure,
            ForeignServerError,
            PermanentError,
            RuntimeError,
            ValueError,
        ) as error:
            print_line({"error": str(error)})


async def scripted(steps):
    async def list_names():
        return [tool.name for tool in await list_tools(client)]

    async with connected(URL, "mcpyard-scripted") as client:
        await follow(steps, list_names, client.call_tool)


@asynccontextmanager
async def over_child(command):
    """Give the bridge's stdio transport. The child stands in for a sandbox's process, which is killed too."""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    child = await asyncio.create_subprocess_exec(*command, **pipes, limit=2**24)
    try:
        async with over_stdio(SimpleNamespace(reader=child.stdout, write=child.stdin.write)) as streams:
            yield streams
    finally:
        with suppress(ProcessLookupError):
            child.kill()


async def bridge(steps):
    print_line({"can": ["stdio"]})
    address = urlsplit(URL)
    transport = partial(over_http, partial(asyncio.open_connection, address.hostname, address.port), URL)
    if "MCPYARD_SERVER" in os.environ:
        transport = partial(over_child, json.loads(os.environ["MCPYARD_SERVER"]))

    async def list_names():
        return [tool["name"] for tool in await connection.tools()]

    async with connection_over(transport) as connection:
        await follow(steps, list_names, connection.call_tool)


class PlannedModel:
    """Stands in for the runner and its model: it asks for the plan's calls, and prints what it is given."""

    def __init__(self, steps):
        self.loop = model_loop.ModelLoop("", "Follow the plan.", self)
        self.steps = list(steps)
        self.is_calling = False
        self.results = []

    def send(self, **request):
        self.request = request

    async def receive(self):
        if self.request["op"] != "complete":
            return {}
        if self.is_calling:
            self.print_call(self.request["messages"][-1]["content"])

        # The loop offers some tools under other names, which a model service allows.
        real_names = {offered: tool.name for offered, tool in self.loop._tools.items()}
        functions = [tool["function"] for tool in self.request["tools"]]
        schemas = {real_names[function["name"]]: function["parameters"] for function in functions}
        while self.steps and self.steps[0]["op"] == "list":
            print_line({"tools": list(schemas), "schemas": schemas})
            del self.steps[0]
        if not self.steps:
            return {"message": {"content": "Done."}}

        step = self.steps.pop(0)
        offered_names = {real: offered for offered, real in real_names.items()}
        name = offered_names.get(step["tool"], step["tool"])
        self.is_calling = True
        call = {"id": "1", "function": {"name": name, "arguments": json.dumps(step["arguments"])}}
        return {"message": {"role": "assistant", "tool_calls": [call]}}

    def print_call(self, content):
        if self.results:
            print_line({"result": as_json(self.results.pop()), "model": content})
        else:
            print_line({"error": content, "model": content})


async def model(steps):
    print_line({"can": ["model"]})
    planned = PlannedModel(steps)
    convert = model_loop.result_content

    def keep_and_convert(result):
        planned.results.append(result)
        return convert(result)

    with patch.object(model_loop, "result_content", keep_and_convert):
        await planned.loop.run(URL)


CLIENTS = {"scripted": scripted, "model": model, "bridge": bridge}
asyncio.run(CLIENTS[os.environ["OWN_CLIENT"]](json.loads(os.environ["MCPYARD_PLAN"])))
