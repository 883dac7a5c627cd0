"""Our scripted agent under `mcpyard interop`: its own connection, listing and way of calling."""

import asyncio
import gc
import json
import os
import sys

gc.disable()  # A run is short, and garbage collection during the SDK's import would take much of it.

from mcp import MCPError  # noqa: E402

from mcpyard.agent.mcp_client import connected, list_tools  # noqa: E402


async def take_step(client, step):
    """Take one step, and return its line."""
    try:
        if step["op"] == "list":
            return {"tools": [tool.name for tool in await list_tools(client)]}
        result = await client.call_tool(step["tool"], step["arguments"])
    except (MCPError, RuntimeError) as error:
        return {"error": str(error)}
    return {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True)}


async def main():
    async with connected(sys.argv[-1], "mcpyard-scripted") as client:
        for step in json.loads(os.environ["MCPYARD_PLAN"]):
            print(json.dumps(await take_step(client, step)), flush=True)


asyncio.run(main())
gc.freeze()  # This skips the garbage collections at exit.
