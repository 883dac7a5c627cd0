"""The server that a scenario describes. It stands between the gateway and the item store.

The SDK's server can't be made to behave in these ways, so this one speaks HTTP itself. Each call that it
runs becomes one item in the episode's store: `[tool, arguments]`, as JSON.
"""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from mcpyard import jsonrpc
from mcpyard.calls import CALL_HEADER
from mcpyard.errors import YardError
from mcpyard.gateway import wire
from mcpyard.gateway.pool import Pool
from mcpyard.interop.responder import Responder, encode_event
from mcpyard.interop.revisions import MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenario_methods import ScenarioMethods
from mcpyard.interop.server_state import ServerState
from mcpyard.jsonrpc import Json
from mcpyard.streams import Endpoint, Stream, Writer
from mcpyard.waiting import cancel_all

MAX_BODY_BYTES = 2**22


class ScenarioServer:
    """Serves one episode of a scenario, over Streamable HTTP and the old HTTP+SSE transport."""

    def __init__(
        self, scenario: Scenario, state: ServerState, store: Endpoint, url: Callable[[], Awaitable[str]]
    ) -> None:
        """Calls are written to `store`, and `url` gives the address at which the client sees this server."""
        self._scenario = scenario
        self._state = state
        self._methods = ScenarioMethods(scenario, state, url)
        self._store = Pool(store.dial)
        self._store_path = store.path
        self._uses_streamable_http = False
        self._old_streams: dict[str, Writer] = {}
        """The old transport's event streams, by the query that their session's POSTs carry."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    async def dial(self) -> Stream:
        """Open a connection to this server."""
        client_socket, server_socket = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=server_socket)
        self._spawn(self._serve_connection(reader, writer))
        return await asyncio.open_connection(sock=client_socket)

    async def close(self) -> None:
        """Stop every connection and handler."""
        await cancel_all(self._tasks)
        self._store.close()

    def raise_if_crashed(self) -> None:
        """Raise `YardError` if a handler crashed, so that the client isn't blamed for our bug."""
        if self._bug is not None:
            raise YardError(f"The scenario's server failed: {self._bug!r}") from self._bug

    # Connections

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            return
        error = task.exception()
        if self._bug is None and not isinstance(error, wire.BROKEN):
            self._bug = error

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        """Serve a single request, so that the end of the connection means that its client has left."""
        try:
            requests = wire.RequestReader(reader)
            request = await requests.read_body(await requests.read_head(), MAX_BODY_BYTES)
            config = self._scenario.server
            responder = Responder(request, writer, config, self._state, self._run_tool)
            self._spawn(self._handle(responder, writer))
            try:
                await reader.read()
            finally:
                responder.client_left.set()
        finally:
            writer.close()

    # HTTP methods

    async def _handle(self, responder: Responder, writer: Writer) -> None:
        method = responder.request.method
        if not self._is_authorized(responder.request):
            responder.add_header("www-authenticate", "Bearer")
            responder.send_status(401)
        elif method == "POST":
            await self._handle_post(responder)
        elif method == "GET":
            await self._handle_get(responder, writer)
        elif method == "DELETE" and self._scenario.server.sessions:
            responder.send_status(200)
        else:
            responder.send_status(405)

    def _is_authorized(self, request: wire.HttpRequest) -> bool:
        token = self._state.bearer_token
        return token is None or request.header("authorization").lower() == f"bearer {token}"

    async def _handle_post(self, responder: Responder) -> None:
        message = responder.message
        is_request = "method" in message and "id" in message
        old_stream = self._old_streams.get(responder.request.query)

        if not message:
            await responder.send_error(jsonrpc.INVALID_REQUEST, "The body must be one JSON-RPC message.", 400)
        elif not is_request:
            self._receive_notification_or_response(responder)
            responder.send_status(202)
        elif old_stream is not None:
            self._state.uses_old_transport = True
            responder.answer_on(old_stream)
            await self._methods.answer(responder)
        elif self._scenario.feature == "sse":
            responder.send_status(405)
        else:
            self._uses_streamable_http = True
            await self._methods.answer(responder)

    async def _handle_get(self, responder: Responder, writer: Writer) -> None:
        """Resume a stream that was closed early, or open the old transport's stream."""
        request = responder.request
        response = self._state.resumable.pop(request.header("last-event-id"), None)
        if response is not None:
            await responder.stream_message(response)
            responder.end_stream()
            return

        is_modern_only = list(self._scenario.server.revisions) == [MODERN]
        if self._uses_streamable_http or request.query or is_modern_only:
            responder.send_status(405)
            return

        query = f"session_id={secrets.token_hex(8)}"
        self._old_streams[query] = writer
        responder.stream_bytes(encode_event(b"endpoint", f"{request.path}?{query}".encode()))

    def _receive_notification_or_response(self, responder: Responder) -> None:
        message = responder.message
        if message.get("method") == "notifications/cancelled":
            self._state.cancelled[json.dumps(responder.params.get("requestId"))].set()
            return

        pending = self._state.pending.pop(json.dumps(message.get("id")), None)
        if pending is not None:
            self._state.responses[pending.method] = message
            pending.answered.set()

    # The store

    async def _run_tool(self, responder: Responder) -> Json:
        """Add a call to the store as an item, and return its result."""
        step = self._scenario.step_for(responder.params.get("name"))
        assert step is not None

        arguments = responder.params.get("arguments", {})
        item = {"item": json.dumps([step.tool, arguments])}
        if isinstance(arguments, dict) and isinstance(arguments.get("idempotency_key"), str):
            item["idempotency_key"] = arguments["idempotency_key"]

        # The call's number lets the gateway's record match the change to the client's call.
        headers = [(CALL_HEADER, responder.request.header(CALL_HEADER)), ("accept", "application/json")]
        request = jsonrpc.request(1, "tools/call", {"name": "items_add_item", "arguments": item})
        await self._store.post_json(self._store_path, request, headers=headers)

        self._state.call_stored = True
        return step.result_with(self._state.receipts[step.tool])
