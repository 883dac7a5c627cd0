"""The server that a scenario describes. It stands between the gateway and the item store.

The SDK's server can't be made to behave in these ways, so the stage answers for itself. Each call that
it runs becomes one item, `[tool, arguments]` as JSON, in the episode's store.
"""

import asyncio
import json
import secrets
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic_core import from_json

from mcpyard import __version__
from mcpyard.calls import CALL_HEADER
from mcpyard.errors import YardError
from mcpyard.gateway import wire
from mcpyard.gateway.pool import Pool
from mcpyard.gateway.route import Route
from mcpyard.gateway.wire_log import WireLog
from mcpyard.interop.reply import Reply
from mcpyard.interop.scenario import FIRST, META, MODERN, REVISIONS, Json, Scenario, Use
from mcpyard.streams import Stream, Writer

_INFO = {"name": "mcpyard-interop", "version": __version__}
_CAPABILITIES = {"tools": {"listChanged": True}, "logging": {}}
_NO_CACHE = {"ttlMs": 0, "cacheScope": "private"}


class ScenarioServer:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.server = scenario, scenario.server
        self.transcript = WireLog()
        self.token = secrets.token_hex(8) if scenario.feature == "token" else None
        self.url = ""
        self.receipts = {use.tool: f"receipt-{secrets.token_hex(4)}" for use in scenario.uses}
        self.revision: str | None = None
        """The one in use."""
        self.capabilities: Any = {}
        self.old_transport = self.served = self.called = False
        self.asked: dict[str, tuple[str, asyncio.Event]] = {}
        self.notes: dict[str, Any] = {}
        """What a scenario's conduct leaves for its check, and the client's responses by method."""
        self.cancelled: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.parked: dict[str, Json] = {}
        """By event id, the responses that wait for their stream to be resumed."""
        self._posted = False
        self._old_streams: dict[str, Writer] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    @asynccontextmanager
    async def behind(self, route: Route) -> AsyncIterator[None]:
        self.transcript = route.start_wire_log()
        self._store, self._store_path = route.upstream, route.upstream_path
        route.upstream, route.upstream_path = Pool(self._dial), route.path
        try:
            yield
            await route.close()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._bug:
            raise YardError(f"The scenario's server failed: {self._bug!r}") from self._bug

    def result(self, use: Use) -> Json:
        receipt = [{"type": "text", "text": self.receipts[use.tool]}]
        content = use.result.get("content")
        return use.result | {"content": content if content == [] else receipt + (content or [])}

    async def run(self, reply: Reply) -> Json:
        use, arguments = self._use(reply), reply.params.get("arguments", {})
        assert use is not None
        stored = {"item": json.dumps([use.tool, arguments])}
        if isinstance(arguments, dict) and isinstance(key := arguments.get("idempotency_key"), str):
            stored["idempotency_key"] = key
        call = {"method": "tools/call", "params": {"name": "items_add_item", "arguments": stored}}
        number = [(CALL_HEADER, reply.request.header(CALL_HEADER)), ("accept", "application/json")]
        await self._store.post_json(
            self._store_path, {"jsonrpc": "2.0", "id": 1, **call}, headers=number
        )
        self.called = True
        return self.result(use)

    def _use(self, reply: Reply) -> Use | None:
        return next((use for use in self.scenario.uses if use.tool == reply.params.get("name")), None)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and not isinstance(error := task.exception(), wire.BROKEN):
                self._bug = self._bug or error

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    async def _dial(self) -> Stream:
        near, far = socket.socketpair()
        self._spawn(self._serve(*await asyncio.open_connection(sock=far)))
        return await asyncio.open_connection(sock=near)

    async def _serve(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        """One request a connection, so that its end means that the client has left."""
        try:
            requests = wire.RequestReader(reader)
            request, message = await requests.read_body(await requests.read_head(), 2**22), None
            with suppress(ValueError):
                message = from_json(request.body)
            reply = Reply(self, request, message if isinstance(message, dict) else {}, writer)
            self._spawn(self._handle(reply, writer))
            with suppress(OSError):
                await reader.read()
            reply.left.set()
        finally:
            writer.close()

    async def _handle(self, reply: Reply, writer: Writer) -> None:
        request, message = reply.request, reply.message
        if self.token and request.header("authorization").lower() != f"bearer {self.token}":
            reply.headers.append(("www-authenticate", "Bearer"))
            reply.status(401)
        elif request.method == "GET":
            await self._listen(reply, writer)
        elif request.method != "POST":
            reply.status(200 if request.method == "DELETE" and self.server.sessions else 405)
        elif not message:
            await reply.fail(-32600, "The body must be one JSON-RPC message.", 400)
        elif "method" not in message or "id" not in message:
            self._take_note(reply)
            reply.status(202)
        elif stream := self._old_streams.get(request.query):
            self.old_transport = True
            reply.move_to(stream)
            await self._answer(reply)
        elif self.scenario.feature == "sse":
            reply.status(405)
        else:
            self._posted = True
            await self._answer(reply)

    async def _listen(self, reply: Reply, writer: Writer) -> None:
        request = reply.request
        if response := self.parked.pop(request.header("last-event-id"), None):
            await reply.send(response)
            reply.end_stream()
        elif self._posted or request.query or self.server.revisions == [MODERN]:
            reply.status(405)
        else:
            self._old_streams[query := f"session_id={secrets.token_hex(8)}"] = writer
            reply.stream(f"event: endpoint\ndata: {request.path}?{query}\n\n".encode())

    def _take_note(self, reply: Reply) -> None:
        if reply.message.get("method") == "notifications/cancelled":
            self.cancelled[json.dumps(reply.params.get("requestId"))].set()
        elif asked := self.asked.pop(json.dumps(reply.message.get("id")), None):
            self.notes[asked[0]] = reply.message
            asked[1].set()

    async def _answer(self, reply: Reply) -> None:
        method, revisions = reply.message["method"], self.server.revisions
        legacy = [revision for revision in revisions if revision != MODERN]
        modern = reply.modern and method != "initialize"
        wanted = reply.meta.get(f"{META}protocolVersion", reply.params.get("protocolVersion", MODERN))
        if modern and MODERN not in revisions:
            status, code = self.server.rejection
            await reply.fail(code, "Bad request.", status) if code else reply.status(status)
        elif wanted != MODERN if modern else not legacy:
            data = {"supported": revisions[::-1], "requested": wanted}
            await reply.fail(-32022, "Unsupported protocol version", 400, data=data)
        elif method == "initialize":
            self.revision = wanted if wanted in legacy else legacy[-1]
            self.capabilities, reply.modern = reply.params.get("capabilities"), False
            if self.server.sessions:
                reply.headers.append(("mcp-session-id", secrets.token_urlsafe(12)))
            await reply.finish(
                {"protocolVersion": self.revision, "capabilities": _CAPABILITIES, "serverInfo": _INFO}
            )
        else:
            if modern:
                self.revision, self.capabilities = MODERN, reply.meta.get(f"{META}clientCapabilities")
            elif self.revision not in legacy:  # It has skipped the handshake, which one scenario looks for.
                self.revision = FIRST if self.old_transport else REVISIONS[1]
            await self._serve_method(method, reply)

    async def _serve_method(self, method: str, reply: Reply) -> None:
        self.served |= method in ("tools/list", "tools/call")
        if method == "tools/list":
            await self._list(reply)
        elif method == "tools/call":
            use = self._use(reply)
            await (use.conduct(reply) if use else reply.fail(-32602, "Unknown tool."))
        elif method == "server/discover" and reply.modern:
            about = {"capabilities": {"tools": {}}, "_meta": {f"{META}serverInfo": _INFO}}
            await reply.finish({"supportedVersions": self.server.revisions[::-1], **about, **_NO_CACHE})
        elif method in ("ping", "logging/setLevel") and not reply.modern:
            await reply.finish({})
        else:
            await reply.fail(-32601, "Method not found.", 404 if reply.modern else 200)

    async def _list(self, reply: Reply) -> None:
        tools = [*self.server.invalid_tools, *self.scenario.tools(after_a_call=self.called)]
        tools = json.loads(json.dumps(tools).replace("{url}", self.url))  # For a $ref that leads back here.
        pages, cursors = self.server.pages, [None, *(cursor for _, cursor in self.server.pages)]
        if (cursor := reply.params.get("cursor")) not in cursors:
            await reply.fail(-32602, "The server never gave out that cursor.")
            return
        number = cursors.index(cursor)
        page: Json = {"tools": tools[sum(size for size, _ in pages[:number]) :]}
        if number < len(pages):
            page = {"tools": page["tools"][: pages[number][0]], "nextCursor": pages[number][1]}
        await reply.finish(page | _NO_CACHE if reply.modern else page)
