"""One request to a model, as it is sent and sent again."""

import json
from dataclasses import dataclass, field
from typing import Self

from pydantic_core import to_json

from mcpyard.gateway.relay.anthropic import AnthropicMessages
from mcpyard.gateway.relay.chat import ChatCompletions
from mcpyard.gateway.relay.reach import refuse_reach
from mcpyard.gateway.relay.responses import Responses
from mcpyard.gateway.relay.wire_format import Json, Prompt, WireFormat, parse_object
from mcpyard.relaying import Headers

WIRE_FORMATS: dict[str, WireFormat] = {
    "chat": ChatCompletions(),
    "responses": Responses(),
    "anthropic": AnthropicMessages(),
}

MAX_QUERY_LENGTH = 1000

_FORWARDED_HEADERS = ("anthropic-", "openai-beta", "originator", "user-agent", "x-codex-", "x-openai-")
"""Headers whose names start so choose features. No other passes, so an agent can't choose an account."""


@dataclass(frozen=True, eq=False)
class ModelRequest:
    """A request's bytes, and what we need to know of them."""

    wire_format: WireFormat
    body: bytes
    model: str
    offers_tools: bool
    headers: Headers = field(default_factory=list)
    query: str = ""
    hides_usage: bool = False
    """Whether we have asked for a count of tokens that the agent doesn't expect in its stream."""

    @classmethod
    def written(cls, wire_format: WireFormat, history: list[Json], tools: list[Json], fields: Json) -> Self:
        """Return a request of our own. The fields hold the model's name, and any of the user's options."""
        body = wire_format.write_request(history, tools) | fields
        return cls(wire_format, json.dumps(body).encode(), fields["model"], bool(tools))

    @classmethod
    def relayed(cls, wire_format: WireFormat, body: bytes, headers: Headers, query: str) -> Self:
        """Return an agent's request, or raise `ValueError`. Its fields change only to get tokens counted."""
        if len(query) > MAX_QUERY_LENGTH:
            raise ValueError(f"its query is longer than {MAX_QUERY_LENGTH} characters")
        fields = parse_object(body)
        refuse_reach(fields)
        offers_tools = bool(wire_format.read_prompt(fields).tools)

        options = fields.get("stream_options")
        if not isinstance(options, dict):
            options = {}
        is_chat_stream = wire_format.name == "chat" and bool(fields.get("stream"))
        hides_usage = is_chat_stream and not options.get("include_usage")
        if hides_usage:
            fields["stream_options"] = options | {"include_usage": True}
        # We send what we have checked. Of a key that the agent wrote twice, a service might read the other.
        body = to_json(fields)

        forwarded = []
        for name, value in headers:
            if name.startswith(_FORWARDED_HEADERS) and value.isascii():
                forwarded.append((name, value))
        model = str(fields.get("model", ""))
        return cls(wire_format, body, model, offers_tools, forwarded, query, hides_usage)

    def prompt(self) -> Prompt:
        """Read the body. The result isn't kept, because an episode keeps all its requests."""
        return self.wire_format.read_prompt(parse_object(self.body))

    def is_control_for(self, other: "ModelRequest") -> bool:
        """Return whether this request can be the control in an experiment on another, refused one."""
        is_same_model = self.wire_format is other.wire_format and self.model == other.model
        return is_same_model and (self.offers_tools or not other.offers_tools)
