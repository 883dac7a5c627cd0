"""The MCP server in front of a foreign one."""

from functools import partial
from pathlib import Path

from mcp_types import CallToolResult, TextContent

from mcpyard.agent.mcp_client import call_tool, connected_over
from mcpyard.bridges.backend import ServerInfo
from mcpyard.bridges.mcp_facade import mcp_facade
from mcpyard.bridges.transports import http_client, over_http
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

INFO = ServerInfo("server", {"who": {"name": "who", "inputSchema": {"type": "object"}}})


def facade(runtime, token):
    async def call(number, tool, arguments):
        return CallToolResult(content=[TextContent(text=token)])

    return mcp_facade(runtime, token, INFO, call)


async def who(endpoint):
    async with connected_over(
        partial(over_http, endpoint.dial, f"http://localhost{endpoint.path}")
    ) as client:
        return (await call_tool(client, "who", {})).text


async def status(endpoint, path):
    async with http_client(endpoint.dial) as http:
        return (await http.post(f"http://localhost{path}", json={})).status_code


async def test_each_episode_has_its_own_facade_at_a_path_that_is_not_its_token():
    async with Runtime(Providers.plain_processes()) as runtime, facade(runtime, "first") as first:
        async with facade(runtime, "second") as second:
            assert [await who(first), await who(second)] == ["first", "second"]
        assert await status(first, second.path) == 404
        assert await status(first, "/first/mcp") == 404
        assert await who(first) == "first"


async def test_the_socket_is_in_a_private_folder_that_goes_with_the_run():
    async with Runtime(Providers.plain_processes()) as runtime, facade(runtime, "token") as endpoint:
        _, writer = await endpoint.dial()
        folder = Path(writer.get_extra_info("peername")).parent
        writer.close()
        assert folder.stat().st_mode & 0o777 == 0o700
    assert not folder.exists()
