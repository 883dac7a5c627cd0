"""The MCP side of the scenario server: agreeing on a revision, and answering each method."""

import json
import secrets
from collections.abc import Awaitable, Callable, Mapping

from mcpyard import __version__, jsonrpc
from mcpyard.interop.responder import Responder
from mcpyard.interop.revisions import (
    FIRST,
    FIRST_STREAMABLE,
    META_CAPABILITIES,
    META_REVISION,
    META_SERVER_INFO,
    MODERN,
)
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.server_state import AgreedSession, ServerState
from mcpyard.interop.sessions import is_work
from mcpyard.interop.steps import Handler
from mcpyard.jsonrpc import Json

_UNSUPPORTED_REVISION = -32022
_SERVER_INFO = {"name": "mcpyard-interop", "version": __version__}
_LEGACY_CAPABILITIES = {"tools": {"listChanged": True}, "logging": {}}
_NO_CACHE = {"ttlMs": 0, "cacheScope": "private"}
_READ_METHODS = {
    "resources": ["resources/list", "resources/templates/list", "resources/read"],
    "prompts": ["prompts/list", "prompts/get"],
}
_LIST_KEYS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}


class ScenarioMethods:
    """Answers the JSON-RPC requests of one episode, whichever transport they came by."""

    def __init__(self, scenario: Scenario, state: ServerState, url: Callable[[], Awaitable[str]]) -> None:
        self._scenario = scenario
        self._config = scenario.server
        self._state = state
        self._url = url
        self._legacy_revisions = [revision for revision in self._config.revisions if revision != MODERN]
        self._newest_first = list(reversed(self._config.revisions))

        shared_methods: dict[str, Handler] = {"tools/list": self._list_tools, "tools/call": self._call_tool}
        for feature, methods in _READ_METHODS.items():
            if feature in scenario.features:
                shared_methods |= dict.fromkeys(methods, self._read)
        shared_methods |= scenario.methods

        self._modern_methods: dict[str, Handler] = {"server/discover": self._discover, **shared_methods}
        self._legacy_methods: dict[str, Handler] = {
            "initialize": self._initialize,
            "ping": self._acknowledge,
            "logging/setLevel": self._acknowledge,
            **shared_methods,
        }

    async def answer(self, responder: Responder) -> None:
        """Answer a request in its own revision, or refuse that revision."""
        if responder.is_modern:
            await self._answer_modern(responder)
        else:
            await self._answer_legacy(responder)

    async def _answer_modern(self, responder: Responder) -> None:
        if MODERN not in self._config.revisions:
            await self._reject_as_legacy_server(responder)
            return
        if _requested_revision(responder) != MODERN:
            await self._refuse_revision(responder)
            return

        self._state.revision = MODERN
        self._state.capabilities = responder.meta.get(META_CAPABILITIES)
        await self._dispatch(responder, self._modern_methods)

    async def _answer_legacy(self, responder: Responder) -> None:
        if not self._legacy_revisions:
            await self._refuse_revision(responder)
            return

        # Of several sessions, the one in use counts. The last to be opened may have been a probe.
        session = self._state.sessions.get(responder.session_id)
        if session is not None and is_work(responder.message["method"]):
            self._state.revision = session.revision
            self._state.capabilities = session.capabilities

        # A client that skips the handshake is served all the same. Only the scenario `handshake` fails it.
        if self._state.revision not in self._legacy_revisions:
            self._state.revision = FIRST if self._state.uses_old_transport else FIRST_STREAMABLE
        await self._dispatch(responder, self._legacy_methods)

    async def _dispatch(self, responder: Responder, handlers: Mapping[str, Handler]) -> None:
        method = str(responder.message["method"])
        if method in handlers and is_work(method):
            self._state.work_began = True
        await handlers.get(method, self._refuse_method)(responder)

    # Refusals

    async def _reject_as_legacy_server(self, responder: Responder) -> None:
        status, code = self._config.rejection
        if code is None:
            responder.send_status(status)
        else:
            await responder.send_error(code, "Bad request.", status)

    async def _refuse_revision(self, responder: Responder) -> None:
        data = {"supported": self._newest_first, "requested": _requested_revision(responder)}
        await responder.send_error(_UNSUPPORTED_REVISION, "Unsupported protocol version", 400, data=data)

    async def _refuse_method(self, responder: Responder) -> None:
        status = 404 if responder.is_modern else 200
        await responder.send_error(jsonrpc.METHOD_NOT_FOUND, "Method not found.", status)

    # Methods

    async def _initialize(self, responder: Responder) -> None:
        revision = _requested_revision(responder)
        if revision not in self._legacy_revisions:
            revision = self._legacy_revisions[-1]
        self._state.revision = str(revision)
        self._state.capabilities = responder.params.get("capabilities")

        if self._config.sessions:
            session_id = secrets.token_urlsafe(12)
            self._state.sessions[session_id] = AgreedSession(str(revision), self._state.capabilities)
            responder.add_header("mcp-session-id", session_id)

        capabilities = _LEGACY_CAPABILITIES | self._config.capabilities
        await responder.send_result(
            {"protocolVersion": revision, "capabilities": capabilities, "serverInfo": _SERVER_INFO}
        )

    async def _discover(self, responder: Responder) -> None:
        result: Json = {
            "supportedVersions": self._newest_first,
            "capabilities": {"tools": {}, **self._config.capabilities},
            "_meta": {META_SERVER_INFO: _SERVER_INFO},
        }
        await responder.send_result(result | _NO_CACHE)

    async def _acknowledge(self, responder: Responder) -> None:
        await responder.send_result({})

    async def _call_tool(self, responder: Responder) -> None:
        step = self._scenario.step_for(responder.params.get("name"))
        if step is None:
            await responder.send_error(jsonrpc.INVALID_PARAMS, "Unknown tool.")
        else:
            await step.handler(responder)

    async def _read(self, responder: Responder) -> None:
        """Answer a request about resources or prompts. A list that no step asks for is empty."""
        method = responder.message["method"]
        step = self._scenario.read_step_for(method, responder.params)

        if method in _LIST_KEYS:
            key = _LIST_KEYS[method]
            await self._send_page(responder, key, step.result[key] if step else [])
        elif step is None:
            await responder.send_error(jsonrpc.INVALID_PARAMS, "The server has nothing with these params.")
        elif responder.is_modern and method == "resources/read":
            await responder.send_result(step.result | _NO_CACHE)
        else:
            await responder.send_result(step.result)

    async def _list_tools(self, responder: Responder) -> None:
        await self._send_page(responder, "tools", await self._tools())

    async def _send_page(self, responder: Responder, key: str, items: list[Json]) -> None:
        page = self._page(key, items, responder.params.get("cursor"))
        if page is None:
            await responder.send_error(jsonrpc.INVALID_PARAMS, "The server never gave out that cursor.")
            return

        if responder.is_modern:
            page |= _NO_CACHE
        await responder.send_result(page)

    async def _tools(self) -> list[Json]:
        """Return every tool, with `{url}` filled in so that a `$ref` can lead back to this server."""
        valid_tools = self._scenario.tools(after_a_call=self._state.call_stored)
        text = json.dumps([*self._config.invalid_tools, *valid_tools])
        tools: list[Json] = json.loads(text.replace("{url}", await self._url()))
        return tools

    def _page(self, key: str, items: list[Json], cursor: object) -> Json | None:
        """Return the page of a list that a cursor stands for, or None for a cursor that we never gave."""
        start = 0
        page_cursor = None
        for size, next_cursor in self._config.pages:
            if cursor == page_cursor:
                return {key: items[start : start + size], "nextCursor": next_cursor}
            start += size
            page_cursor = next_cursor

        if cursor == page_cursor:
            return {key: items[start:]}
        return None


def _requested_revision(responder: Responder) -> object:
    in_params = responder.params.get("protocolVersion", MODERN)
    return responder.meta.get(META_REVISION, in_params)
