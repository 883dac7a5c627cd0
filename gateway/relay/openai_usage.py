"""The counts of tokens in OpenAI's two APIs, which differ only in their names."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from mcpyard.gateway.relay.wire_format import TokenCount
from mcpyard.model_log import Message


class _TokenDetails(BaseModel):
    cached_tokens: TokenCount = None
    cache_write_tokens: TokenCount = None
    reasoning_tokens: TokenCount = None


def _named(*names: str) -> Any:
    return Field(default=None, validation_alias=AliasChoices(*names))


class OpenAiUsage(BaseModel):
    """The `usage` of Chat Completions or of Responses."""

    input_tokens: TokenCount = _named("prompt_tokens", "input_tokens")
    output_tokens: TokenCount = _named("completion_tokens", "output_tokens")
    read: _TokenDetails | None = _named("prompt_tokens_details", "input_tokens_details")
    written: _TokenDetails | None = _named("completion_tokens_details", "output_tokens_details")

    def empty_message(self) -> Message:
        """Return a message that has only these counts."""
        read = self.read or _TokenDetails()
        written = self.written or _TokenDetails()
        return Message(
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=read.cached_tokens or 0,
            cache_write_tokens=read.cache_write_tokens or 0,
            reasoning_tokens=written.reasoning_tokens or 0,
        )
