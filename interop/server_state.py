"""How a scenario's server is set up, and what it learns about its client."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpyard.interop.revisions import REVISIONS
from mcpyard.jsonrpc import Json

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
    """The size and the `nextCursor` of each page of tools but the last."""
    spare_tools: int = 0
    """How many tools that no step calls are listed first."""
    invalid_tools: Sequence[Json] = ()
    """Tools that are listed, and that a client must leave out."""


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

    revision: str | None = None
    """The revision in use."""
    capabilities: Any = field(default_factory=dict)
    """The capabilities that the client declared, which may be any JSON value."""
    uses_old_transport: bool = False
    """Whether the client uses the HTTP+SSE transport of 2024-11-05."""
    tools_requested: bool = False
    """Whether the server has accepted a `tools/list` or a `tools/call`."""
    call_stored: bool = False

    pending: dict[str, PendingRequest] = field(default_factory=dict)
    """The server's open requests, by their id as JSON."""
    responses: dict[str, Json] = field(default_factory=dict)
    """The client's response to each method that the server requested."""
    cancelled: defaultdict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    """By a request's id as JSON, an event that `notifications/cancelled` sets."""
    resumable: dict[str, Json] = field(default_factory=dict)
    """By event id, the responses that wait for their stream to be resumed."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What a scenario's handler leaves for a later call or for its check."""
