"""Play a script as an MCP client."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from mcp import Client

from mcpyard.agent.mcp_client import (
    call_tool,
    connected,
    describe_failure,
    list_tools,
    root_cause,
)
from mcpyard.calls import Reply
from mcpyard.errors import ScriptError
from mcpyard.script import Script, Step, play_async
from mcpyard.transcript import MESSAGE_TOOL

CLIENT_NAME = "mcpyard-scripted"
DEFAULT_SCRIPT = Script(
    calls=[Step(tool="items_add_item", arguments={"item": {"$from": "prompt"}}), Step(tool="list_items")]
)


async def run_script(
    script: Script,
    prompt: str,
    url: str,
    *,
    headers: dict[str, str] | None = None,
    on_call: Callable[[dict[str, Any]], None] = lambda _: None,
    timeout: float | None = None,
) -> str:
    """Play a script on any MCP server, as `play_over` does."""
    connection = connected(url, CLIENT_NAME, headers=headers, timeout=timeout)
    return await play_over(connection, script, prompt, on_call=on_call)


async def play_over(
    connection: AbstractAsyncContextManager[Client],
    script: Script,
    prompt: str,
    *,
    lists_tools: bool = True,
    on_call: Callable[[dict[str, Any]], None] = lambda _: None,
    say: Callable[[str], Awaitable[str]] | None = None,
) -> str:
    """Return the script's reply, or raise `ScriptError` with what went wrong.

    `say` takes the place of the tool `message_user`. It ends the agent's turn, and returns the user's answer.
    """
    doing = "connecting"

    async def call(tool: str, arguments: dict[str, Any]) -> Reply:
        nonlocal doing
        if tool == MESSAGE_TOOL and say is not None:
            return Reply("", {"message": await say(_message_in(arguments))})
        doing = f"calling {tool}"
        reply = await call_tool(client, tool, arguments)
        on_call({"tool": tool, "arguments": arguments, "result": reply.data, "is_error": reply.failed})
        return reply

    try:
        async with connection as client:
            if lists_tools:
                doing = "listing tools"
                await list_tools(client)
            return await play_async(script, prompt, call)
    except Exception as error:
        cause = root_cause(error)
        if isinstance(cause, ScriptError):
            raise cause from None
        raise ScriptError(f"while {doing}: {describe_failure(cause)}") from cause


def _message_in(arguments: dict[str, Any]) -> str:
    message = arguments.get("message")
    if not isinstance(message, str):
        raise ScriptError(f"{MESSAGE_TOOL} needs a `message`, as text")
    return message
