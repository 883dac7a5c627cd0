"""Our scripted agent under `mcpyard interop`: its own connection, listing and way of calling."""

import asyncio
import json
import os
import sys

from mcp import MCPError

from mcpyard.agent.mcp_client import connected, list_tools


async def main():
    async with connected(sys.argv[-1], "mcpyard-scripted") as client:
        for step in json.loads(os.environ["MCPYARD_PLAN"]):
            try:
                if step["op"] == "list":
                    line = {"tools": [tool.name for tool in await list_tools(client)]}
                else:
                    result = await client.call_tool(step["tool"], step["arguments"])
                    line = {"result": result.model_dump(mode="json", by_alias=True, exclude_unset=True)}
            except (MCPError, RuntimeError) as error:
                line = {"error": str(error)}
            print(json.dumps(line), flush=True)


asyncio.run(main())
