"""The one wrapper around the SDK's MCP client."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import cache
from typing import Any, TypeVar

import anyio
import httpx2
import truststore
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, Implementation, TextContent, Tool

from mcpyard import __version__, jsonrpc
from mcpyard.calls import IMPATIENT_HEADER, Reply
from mcpyard.errors import McpyardError
from mcpyard.script import MAX_PAGES

T = TypeVar("T")
Transport = AbstractAsyncContextManager[Any]
"""Gives the pair of message streams that the SDK's client runs on."""

UNKNOWN_FATE = "The call may or may not have taken effect."
_REJECTIONS = (jsonrpc.PARSE_ERROR, jsonrpc.INVALID_REQUEST, jsonrpc.METHOD_NOT_FOUND, jsonrpc.INVALID_PARAMS)
"""The errors by which JSON-RPC says that a request was not carried out."""

logging.getLogger("mcp").addHandler(logging.NullHandler())  # What goes wrong is reported in the result.


class ClientFailure(McpyardError):
    """The client could not connect to a server, or could not list its tools."""


@asynccontextmanager
async def connected(
    url: str,
    name: str,
    *,
    headers: dict[str, str] | None = None,
    timeout: float | None = None,
) -> AsyncIterator[Client]:
    """Connect to a Streamable HTTP endpoint as the client `name`. Only our gateway needs no `timeout`."""
    async with http_client(headers, timeout) as http, mcp_client(http, url, name) as client:
        yield client


def http_client(headers: dict[str, str] | None = None, timeout: float | None = None) -> httpx2.AsyncClient:
    """Return an HTTP client for `mcp_client`.

    With no `timeout`, it sends a header that makes our gateway give up on a call that a fault holds.
    """
    if timeout is None:
        headers = {**(headers or {}), IMPATIENT_HEADER: "1"}
    return httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=False, verify=tls_context())


def mcp_client(http: httpx2.AsyncClient, url: str, name: str, revision: str = "auto") -> Client:
    """Return an MCP client, for `async with`. Naming the server's `revision` saves the request to find it.

    Results are not held to their schemas. By then the tool has run, and an error would say that it hadn't.
    """
    transport = streamable_http_client(
        url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
    )
    return Client(
        transport,
        mode=revision,
        read_timeout_seconds=http.timeout.read,
        client_info=Implementation(name=name, version=__version__),
        validate_tool_results=False,
    )


@asynccontextmanager
async def connected_over(new_transport: Callable[[], Transport]) -> AsyncIterator[Client]:
    """Connect to a server of any revision, or raise `ClientFailure`. Any task may use the client.

    The client has no timeout and no cache, and leaves results unchecked, so that it can serve as a proxy.
    It offers no roots, sampling or elicitation, so an agent can't widen what the server may touch.
    """

    def connection(mode: str) -> AbstractAsyncContextManager[Client]:
        info = Implementation(name="mcpyard", version=__version__)
        client = Client(new_transport(), mode=mode, client_info=info, validate_tool_results=False, cache=None)
        return in_own_task(client)

    async with AsyncExitStack() as stack:
        # The `initialize` handshake comes first, because older servers die of a method that they don't know.
        try:
            client = await stack.enter_async_context(connection("legacy"))
        except ClientFailure as failure:
            if not isinstance(failure.__cause__, MCPError):
                raise
            client = await stack.enter_async_context(connection("auto"))
        yield client


async def list_tools(client: Client) -> list[Tool]:
    """Return the tools on every page. Only a missing cursor ends the list, and an empty one doesn't."""
    tools: list[Tool] = []
    seen: set[str] = set()
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        cursor = page.next_cursor
        if cursor is None:
            return tools
        if cursor in seen or len(seen) == MAX_PAGES:
            raise ClientFailure(f"the list of tools has no last page: stopped at the cursor {cursor!r}")
        seen.add(cursor)


async def describe_tools(client: Client) -> list[dict[str, Any]]:
    """Return the tools on every page as JSON, in the shape of `tools/list`."""
    tools = await list_tools(client)
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]


async def call_tool(client: Client, tool: str, arguments: dict[str, Any]) -> Reply:
    """Call a tool once. A call whose answer is lost has failed, and is not sent again."""
    try:
        return as_reply(await client.call_tool(tool, arguments))
    except MCPError as error:
        return Reply(describe_call_error(error), outcome="protocol_error")


def describe_call_error(error: MCPError) -> str:
    """Return the words of a call's error, with a warning unless it shows that the tool did not run."""
    if error.code in _REJECTIONS:
        return str(error)
    return f"{describe_failure(error)}. {UNKNOWN_FATE}"


def as_reply(result: CallToolResult) -> Reply:
    """Return a tool's result as its text and its structured content."""
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    if result.is_error:
        return Reply(text, outcome="tool_error")
    return Reply(text, result.structured_content)


@asynccontextmanager
async def in_own_task(manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Enter a context in a separate task. Raise `ClientFailure` if it can't be entered.

    The SDK's task groups cancel the task that entered them, and wrap its errors.
    """
    entered: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with manager as value:
            entered.set_result(value)
            await anyio.sleep_forever()

    holder: asyncio.Future[Any] = asyncio.create_task(hold())
    try:
        await asyncio.wait([entered, holder], return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            cause = root_cause(holder.exception() or ConnectionError())
            raise ClientFailure(describe_failure(cause)) from cause
        yield entered.result()
    finally:
        holder.cancel()
        await asyncio.gather(holder, return_exceptions=True)


def root_cause(error: BaseException) -> BaseException:
    """Return the error inside the groups that the SDK's task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe_failure(error: BaseException) -> str:
    """Return an error's root cause in words, with no full stop."""
    cause = root_cause(error)
    return str(cause).rstrip(".") or type(cause).__name__


@cache
def tls_context() -> ssl.SSLContext:
    """Return the context that all clients share. Building one costs more than a whole episode."""
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
