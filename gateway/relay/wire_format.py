"""What the three wire formats have in common."""

import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

from pydantic import AfterValidator, BaseModel
from pydantic_core import from_json

from mcpyard.model_log import Message

Json = dict[str, Any]

END_OF_STREAM: Json = {"type": "[DONE]"}
"""Stands for the last event of a Chat Completions stream, whose data is not JSON."""

MAX_TOKEN_COUNT = 2**32


def _possible_count(count: int | None) -> int | None:
    if count is not None and 0 <= count <= MAX_TOKEN_COUNT:
        return count
    return None


TokenCount = Annotated[int | None, AfterValidator(_possible_count)]
"""A service's count of tokens. One that no answer can have, such as -1, is read as no count."""


@dataclass(frozen=True)
class Prompt:
    """What the record takes from a request."""

    instructions: str = ""
    tools: list[Json] = field(default_factory=list)
    """The tools' definitions, in the form that Chat Completions and ATIF use."""
    results: dict[str, str] = field(default_factory=dict)
    """What the model is told of its calls, by their ids."""


@dataclass(frozen=True)
class ModelAnswer:
    """What a service said with status 200."""

    message: Message
    extra: Json = field(default_factory=dict)
    """What the service wants back in the next request, such as reasoning, as keys of the history's entry."""
    abnormal_stop: str = ""
    """Why the model stopped, if neither it nor its limit on tokens ended the answer."""
    error: Any = None

    def for_history(self) -> Json:
        """Return the answer as a Chat Completions message."""
        entry: Json = {"role": "assistant", "content": self.message.text}
        calls = []
        for request in self.message.requests:
            calls.append(function_call(request.id, request.tool, request.arguments))
        if calls:
            entry["tool_calls"] = calls
            entry["content"] = self.message.text or None  # Some proxies refuse an empty text.
        return entry | self.extra


class WireFormat(Protocol):
    """One API for asking a model. A body of the wrong shape raises `ValueError`."""

    name: str
    provider: str
    path: str
    """The endpoint's path below `/v1`."""
    token_limit_field: str

    def write_request(self, history: list[Json], tools: list[Json]) -> Json:
        """Return the fields of a request for a history and tools, which are in Chat Completions form."""

    def read_prompt(self, request: Json) -> Prompt: ...

    def join_stream(self, events: list[Json]) -> Json:
        """Return the body that a streamed answer would have had if it were not streamed."""

    def read_answer(self, body: Json, position: int) -> ModelAnswer:
        """Read an answer. `position` is unique in the run, and goes into the id of a call that has none."""


class OpenModel(BaseModel, extra="allow"):
    """A part of a body. Services add keys of their own, and some want them back."""


def parse_object(data: bytes) -> Json:
    """Return the JSON object in a body, or raise `ValueError`."""
    try:
        value = from_json(data)
    except ValueError:
        value = _parse_with_surrogates(data)
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def _parse_with_surrogates(data: bytes) -> Any:
    """A model may write half of a surrogate pair, which no record can hold. It becomes a question mark."""
    try:
        return from_json(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def text_of(content: Any) -> str:
    """Return the text of a string or a list of parts. A part that has no text is only named."""
    if not isinstance(content, list):
        return str(content or "")
    texts = []
    for part in content:
        match part:
            case {"text": str(text)}:
                texts.append(text)
            case {"type": str(kind)}:
                texts.append(f"[{kind}]")
    return "\n".join(texts)


def parts_of(content: str | list[Json] | None) -> list[Json]:
    """Return a Chat Completions message's content as a list of parts."""
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content or ""}]


def arguments_text(arguments: Any) -> str:
    """Return a call's arguments as JSON text. Some services send them already parsed."""
    if arguments is None:
        return ""
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, ensure_ascii=False)


def function_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def function_definition(tool: Json, schema_key: str) -> Json:
    """Return a tool's definition in Chat Completions form. One with no schema stays as it is."""
    if schema_key not in tool:
        return tool
    function = {
        "name": tool.get("name"),
        "description": tool.get("description") or "",
        "parameters": tool[schema_key],
    }
    return {"type": "function", "function": function}
