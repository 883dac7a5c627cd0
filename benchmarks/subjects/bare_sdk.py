"""The floor: the official SDK's low-level server on uvicorn, with a list and no checks. Usage: PORT.

The SDK, uvicorn and the garbage collector have the settings that our environments give them.
"""

import json
import sys
from typing import Any

import mcp_types as types
from mcp.server import Server

from mcpyard.asgi_server import listen, serve_forever
from mcpyard.startup import resume_gc

items: list[str] = []


async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    arguments = params.arguments or {}
    if params.name == "items_add_item":
        items.append(arguments["item"])
    value = (
        {"count": len(items)} if params.name == "items_add_item" else {"items": items[: arguments["limit"]]}
    )
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(value))], structured_content=value)


server = Server("bare", on_call_tool=call_tool, get_tool_input_schema=lambda _: None)
server.middleware.clear()
app = server.streamable_http_app(json_response=True, stateless_http=True)
resume_gc()
serve_forever(app, listen("127.0.0.1", int(sys.argv[1])))
