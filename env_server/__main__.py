"""Serve one environment by itself, with no gateway: MCP at /mcp, and AgentEnv's card and data plane.

MCP_HOST (127.0.0.1) and MCP_PORT (18765) say where to listen. ENVIRONMENT_NAME is the name on the card
and a Host that is accepted. MCP_ALLOWED_HOSTS adds more, with commas between. Seed files are read only
from MCP_DATA_DIR (/data). If MCPYARD_SECRET is set, requests must carry it as a bearer token.
A host beyond loopback needs that secret, or MCPYARD_PRIVATE_NETWORK=1.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.requests import Request

from mcpyard.calls import Reply
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.data_plane import DataPlane, serve_with_plane
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.mcp_server import environment_server
from mcpyard.env_server.pages import use_utc
from mcpyard.errors import InputError


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def main() -> None:
    """Parse the command line, and serve until a signal or the end of standard input."""
    parser = argparse.ArgumentParser("python -m mcpyard.env_server", description=__doc__)
    parser.add_argument("environment", nargs="?", default="items", help="a bundled name or a Python file")
    parser.add_argument("--stdio", action="store_true", help="speak MCP on standard input and output")
    options = parser.parse_args()

    try:
        environment = load_environment(options.environment)
    except InputError as error:
        parser.error(str(error))
    plane = DataPlane(environment, Path(os.environ.get("MCP_DATA_DIR", "/data")))

    async def call(request: Request | None, tool: str, arguments: dict[str, Any]) -> Reply:
        reply = plane.state.call(tool, arguments)
        if reply.bug:
            sys.stderr.write(reply.bug)
        return reply

    server = environment_server(environment, call)
    interrupt_slow_tools()
    use_utc()

    if options.stdio:
        anyio.run(serve_stdio, server)
        return
    try:
        serve_with_plane(server, plane.dispatch)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
