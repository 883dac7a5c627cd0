"""What the gateway knows of a model relay, which answers an agent's requests to a model's service."""

from dataclasses import dataclass
from typing import Protocol

Headers = list[tuple[str, str]]

BASE_PATH = "/v1"
"""The relay's endpoints lie below this path, beside the episode's MCP endpoint."""
MAX_BODY_BYTES = 2**25


@dataclass(frozen=True)
class WholeResponse:
    """An HTTP response that has been read to its end."""

    status: int
    content_type: str
    body: bytes


class Relay(Protocol):
    """Stands in for a model's service on one episode's route."""

    async def answer(self, method: str, target: str, headers: Headers, body: bytes) -> WholeResponse:
        """Answer a request. The target is its path below `BASE_PATH`, with any query."""
