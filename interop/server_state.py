"""How a scenario's server is set up, and what it learns about its client."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpyard.interop.authorization import TOKEN_SECONDS, AuthorizationServer
from mcpyard.interop.revisions import REVISIONS
from mcpyard.jsonrpc import Json
from mcpyard.streams import Writer

Framing = Callable[[bytes], Iterable[bytes]]
"""Turns one encoded message into the pieces of an event stream that carry it."""


@dataclass(frozen=True)
class ServerConfig:
    """How a scenario's server differs from a plain one, which speaks every revision and answers in JSON."""

    revisions: Sequence[str] = REVISIONS
    rejection: tuple[int, int | None] = (400, -32000)
    """The HTTP status and the JSON-RPC error code with which a legacy server meets a modern request."""
    sessions: bool = True
    """Whether `initialize` gives out a session id."""
    framing: Framing | None = None
    """If set, every answer is an event stream that is framed in this way."""
    content_type_suffix: str = ""
    pages: Sequence[tuple[int, str]] = ()
    """The size and the `nextCursor` of each page of a list but the last."""
    spare_tools: int = 0
    """How many tools that no step calls are listed first."""
    invalid_tools: Sequence[Json] = ()
    """Tools that are listed, and that a client must leave out."""
    capabilities: Json = field(default_factory=dict)
    """What the server declares besides its tools."""

    issuers: int = 0
    """How many authorization servers listen, each on an origin of its own."""
    first_token_seconds: int = TOKEN_SECONDS

    before_each_line: bytes = b""
    """What a stdio server prints before each message."""
    is_stubborn: bool = False
    """Whether a stdio server ignores the end of its input and SIGTERM."""


@dataclass(frozen=True)
class AgreedSession:
    """What a client and the server agreed on in `initialize`."""

    revision: str
    capabilities: Any


@dataclass(frozen=True)
class PendingRequest:
    """A request from the server that the client has not answered yet."""

    method: str
    answered: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class ServerState:
    """What the server knows in one episode. Handlers add to this, and checks read it."""

    receipts: dict[str, str]
    """For each tool, a random text that starts its result. A client can only have it from the server."""
    bearer_token: str | None = None
    issuers: list[AuthorizationServer] = field(default_factory=list)
    """The authorization servers. The first is the one whose tokens the server accepts."""

    revision: str | None = None
    """The revision in use."""
    capabilities: Any = field(default_factory=dict)
    """The capabilities that the client declared, which may be any JSON value."""
    uses_old_transport: bool = False
    """Whether the client uses the HTTP+SSE transport of 2024-11-05."""
    sessions: dict[str, AgreedSession] = field(default_factory=dict)
    """The open sessions, by their id."""
    work_began: bool = False
    """Whether the server has accepted a request about tools, resources or prompts."""
    call_stored: bool = False

    children: list[Writer] = field(default_factory=list)
    """A connection to each stdio server process that is alive. To close it ends the process."""
    has_no_children: asyncio.Event = field(default_factory=asyncio.Event)

    pending: dict[str, PendingRequest] = field(default_factory=dict)
    """The server's open requests, by their id as JSON."""
    responses: dict[str, Json] = field(default_factory=dict)
    """The client's response to each method that the server requested."""
    cancelled: defaultdict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    """By a request's id as JSON, an event that `notifications/cancelled` sets."""
    resumable: dict[str, Json] = field(default_factory=dict)
    """By event id, the responses that wait for their stream to be resumed."""
    signals: defaultdict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    """Events by name, with which one handler waits for another."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What a scenario's handler leaves for a later call or for its check."""
