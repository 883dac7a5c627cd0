"""Byte streams, whether they run over a socket or through a sandbox's tunnel."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol


class Writer(Protocol):
    """The part of `asyncio.StreamWriter` that a tunnel's channel has too."""

    def write(self, data: bytes, /) -> None: ...
    async def drain(self) -> None: ...
    def close(self) -> None: ...
    def is_closing(self) -> bool: ...


Stream = tuple[asyncio.StreamReader, Writer]
Dial = Callable[[], Awaitable[Stream]]
"""Opens a new connection to one server."""
ConnectionHandler = Callable[[asyncio.StreamReader, Writer], Awaitable[None]]


@dataclass(frozen=True)
class Endpoint:
    """An MCP server's Streamable HTTP endpoint, which may have no address on this machine."""

    dial: Dial
    path: str
    patience: float = 1.0
    """How long the end of an episode waits for calls in flight. It is infinite if every call ends."""
    is_metered: bool = False
    """Whether each message to the environment counts against a service's rate limit."""
    spare_connections: list[Any] | None = None
    """If the server holds many episodes, where the gateway keeps the connections that earlier ones left."""
