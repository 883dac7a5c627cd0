"""The record of what a model was told and said, with its counts of tokens."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

SavedCount = Annotated[int, Field(gt=-(2**48), lt=2**48)]  # Only a damaged file has more tokens.


@dataclass(slots=True)
class ToolRequest:
    """A call as the model wrote it, which may be too malformed to reach the gateway, and what it was told."""

    id: str
    tool: str
    arguments: str
    answer: str | None = None
    call: int | None = None
    """Its number in the gateway's record."""


@dataclass(slots=True)
class Message:
    """One answer of a model. Its tokens are None if the service didn't count them."""

    text: str = ""
    reasoning: str = ""
    requests: list[ToolRequest] = field(default_factory=list)
    input_tokens: SavedCount | None = None
    """All that the model read, from the service's cache or not."""
    output_tokens: SavedCount | None = None
    """All that the model wrote, with its reasoning."""
    cut_short: bool = False
    """Whether it ran into the limit on tokens."""
    cached_tokens: SavedCount = 0
    cache_write_tokens: SavedCount = 0
    reasoning_tokens: SavedCount = 0
    model: str = ""
    calls_before: int = 0
    """How many calls the gateway had seen when this answer came."""
    prompt_cut: bool = False
    """Whether the service counted no more tokens than before, although the conversation had grown."""


@dataclass(slots=True)
class ModelLog:
    """What a model was told and said in one episode."""

    instructions: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    repeats: list[Message] = field(default_factory=list)
    """Answers that the agent never got, because their requests were sent again."""
    service_refusal: str = ""
    harness_version: str = ""


def count_tokens(messages: list[Message]) -> dict[str, int] | None:
    """Return the totals of input and output, and those of their parts that aren't 0. None if uncounted."""
    if all(message.input_tokens is None for message in messages):
        return None
    totals: Counter[str] = Counter()
    for message in messages:
        totals["input"] += message.input_tokens or 0
        totals["output"] += message.output_tokens or 0
        totals["cached"] += message.cached_tokens
        totals["cache_write"] += message.cache_write_tokens
        totals["reasoning"] += message.reasoning_tokens
    return {kind: count for kind, count in totals.items() if count or kind in ("input", "output")}
