"""The server that a scenario describes. It stands between the gateway and the item store.

The SDK's server can't be made to behave in these ways, so this one speaks HTTP itself. Each call that it
runs becomes one item in the episode's store: `[tool, arguments]`, as JSON.
"""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from mcpyard import jsonrpc
from mcpyard.access import Access
from mcpyard.calls import CALL_HEADER
from mcpyard.errors import YardError
from mcpyard.gateway import wire
from mcpyard.gateway.pool import Pool
from mcpyard.interop.authorization import AuthorizationServer
from mcpyard.interop.responder import Responder, encode_event
from mcpyard.interop.revisions import MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenario_methods import ScenarioMethods
from mcpyard.interop.server_state import ServerState
from mcpyard.jsonrpc import Json
from mcpyard.streams import Endpoint, Stream, Writer
from mcpyard.waiting import cancel_all

MAX_BODY_BYTES = 2**22
MAX_HEARD_REQUESTS = 1000
_METADATA_QUERY = "resource-metadata"

_RequestHandler = Callable[[Responder, Writer], Coroutine[Any, Any, None]]


class ScenarioServer:
    """Serves one episode of a scenario, over Streamable HTTP and the old HTTP+SSE transport."""

    def __init__(
        self, scenario: Scenario, state: ServerState, store: Endpoint, url: Callable[[], Awaitable[str]]
    ) -> None:
        """Calls are written to `store`, and `url` gives the address at which the client sees this server."""
        self._scenario = scenario
        self._state = state
        self._url = url
        self._methods = ScenarioMethods(scenario, state, url)
        self._store = Pool(store.dial)
        self._store_path = store.path
        self._uses_streamable_http = False
        self._old_streams: dict[str, Writer] = {}
        """The old transport's event streams, by the query that their session's POSTs carry."""
        self._listeners: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    async def dial(self) -> Stream:
        """Open a connection to this server."""
        client_socket, server_socket = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=server_socket)
        self._accept(self._handle, reader, writer)
        return await asyncio.open_connection(sock=client_socket)

    async def start_issuers(self) -> None:
        """Start the scenario's authorization servers, each on a loopback port of its own."""
        for _ in range(self._scenario.server.issuers):
            listening = socket.create_server(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{listening.getsockname()[1]}"
            issuer = AuthorizationServer(url, self._scenario.server.first_token_seconds)
            self._state.issuers.append(issuer)

            accept = partial(self._accept, partial(_handle_as_issuer, issuer))
            self._listeners.append(await asyncio.start_server(accept, sock=listening))

    async def close(self) -> None:
        """Stop every connection and handler."""
        for listener in self._listeners:
            listener.close()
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

    def _accept(self, handle: _RequestHandler, reader: asyncio.StreamReader, writer: Writer) -> None:
        self._spawn(self._serve_connection(handle, reader, writer))

    async def _serve_connection(
        self, handle: _RequestHandler, reader: asyncio.StreamReader, writer: Writer
    ) -> None:
        """Serve a single request, so that the end of the connection means that its client has left."""
        try:
            requests = wire.RequestReader(reader)
            request = await requests.read_body(await requests.read_head(), MAX_BODY_BYTES)
            config = self._scenario.server
            responder = Responder(request, writer, config, self._state, self._run_tool)
            self._spawn(handle(responder, writer))
            try:
                await reader.read()
            finally:
                responder.client_left.set()
        finally:
            writer.close()

    # HTTP methods

    async def _handle(self, responder: Responder, writer: Writer) -> None:
        intercept = self._scenario.intercept
        if intercept is not None and await intercept(responder):
            return

        method = responder.request.method
        session_id = responder.session_id
        is_unknown_session = session_id and session_id not in self._state.sessions
        if responder.request.query == _METADATA_QUERY:
            await self._send_resource_metadata(responder)
        elif not self._is_authorized(responder.request):
            await self._challenge(responder)
        elif is_unknown_session and not responder.is_modern:
            responder.send_status(404)
        elif method == "POST":
            await self._handle_post(responder)
        elif method == "GET":
            await self._handle_get(responder, writer)
        elif method == "DELETE" and session_id in self._state.sessions:
            del self._state.sessions[session_id]
            responder.send_status(200)
        else:
            responder.send_status(405)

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
        elif "sse" in self._scenario.features:
            responder.send_status(405)
        else:
            self._uses_streamable_http = True
            await self._methods.answer(responder)

    async def _handle_get(self, responder: Responder, writer: Writer) -> None:
        """Resume a stream that was closed early, or open a session's stream or the old transport's."""
        request = responder.request
        response = self._state.resumable.pop(request.header("last-event-id"), None)
        if response is not None:
            await responder.stream_message(response)
            responder.end_stream()
            return

        if responder.session_id and self._scenario.get_stream:
            await self._scenario.get_stream(responder)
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

    # Authorization

    def _is_authorized(self, request: wire.HttpRequest) -> bool:
        scheme, _, token = request.header("authorization").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        if "oauth" in self._scenario.features:
            return is_bearer and self._state.issuers[0].accepts(token)
        if self._state.bearer_token is not None:
            return is_bearer and token == self._state.bearer_token
        return True

    async def _challenge(self, responder: Responder) -> None:
        """Refuse a request with a 401 that says where to get a token."""
        challenge = "Bearer"
        if "oauth" in self._scenario.features:
            challenge += f' resource_metadata="{await self._url()}?{_METADATA_QUERY}"'
            if responder.request.header("authorization"):
                challenge += ', error="invalid_token"'
        responder.add_header("www-authenticate", challenge)
        responder.send_status(401)

    async def _send_resource_metadata(self, responder: Responder) -> None:
        issuers = [issuer.url for issuer in self._state.issuers[:1]]
        responder.send_json(200, {"resource": await self._url(), "authorization_servers": issuers})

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


async def _handle_as_issuer(issuer: AuthorizationServer, responder: Responder, _: Writer) -> None:
    request = responder.request
    refusal = Access().refusal(request.header)
    if refusal is not None:
        responder.send_status(refusal[0])
        return

    if len(issuer.heard) < MAX_HEARD_REQUESTS:
        issuer.heard.append(f"{request.query} {request.headers} {request.body!r}"[: wire.MAX_HEAD_BYTES])
    reply = await issuer.answer(request.path, request.query, request.body)
    if reply.location is not None:
        responder.add_header("location", reply.location)
    responder.send_json(reply.status, reply.body)
