"""A scripted model service on loopback, for Chat Completions, Responses and Anthropic Messages.

It has the real services' habits. It refuses a wrong key, a call with no result, reasoning that isn't sent
back (even if empty), an empty text, and an array schema with no `items`. It can fail after its 200.
"""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from model_answers import BODIES, EVENTS, MIDWAY_ERRORS, Said, encode_events, signature

from model_endpoint import http_server

KEY = "sk-test-0123456789abcdef"
APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "anthropic"}


def says(text=None, *calls, reasoning=None, stop="end", items=()):
    """An answer. Each call is a tool's name and its arguments, as JSON text or as a value.

    `stop` may be "length" or "filter". `items` are Responses items or Anthropic blocks, sent as they are.
    """
    written = [(None, name, each if isinstance(each, str) else json.dumps(each)) for name, each in calls]
    return Said(text, tuple(written), reasoning, stop, tuple(items))


def refuses(status, message, code=None, retry_after=0):
    body = {"type": "error", "error": {"type": "error", "message": message, "code": code}}
    if retry_after is None:
        return status, body
    return status, body, ("retry-after", retry_after)


@dataclass(frozen=True)
class BreaksOff:
    how: str


def breaks_off(how):
    """A 200 that ends in an "error", or is just "cut"."""
    return BreaksOff(how)


def in_order(*answers):
    """A script that gives the first answer to a new conversation, the second after that, and so on."""
    return lambda request: answers[request.turn]


def _text(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", f"[{part['type']}]") for part in content)
    return content or ""


@dataclass
class SeenRequest:
    """A request, with its history read into a form that is the same for every API."""

    api: str
    headers: object
    body: dict
    system: str = ""
    user_texts: list = field(default_factory=list)
    tool_results: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    turn: int = 0
    call_ids: list = field(default_factory=list)
    result_ids: list = field(default_factory=list)
    signatures: list = field(default_factory=list)
    has_empty_text: bool = False

    def __post_init__(self):
        self.tools = [tool.get("function", tool).get("name") for tool in self.body.get("tools") or ()]
        self.system = _text(self.body.get("system") or self.body.get("instructions"))
        history = self.body.get("messages") or self.body.get("input") or []
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]

        was_models = False
        for entry in history:
            kind = entry.get("type", "")
            is_models = entry.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
            self.turn += is_models and not was_models
            was_models = is_models
            self._read(entry)

    def _read(self, entry):
        match entry:
            case {"role": "system" | "developer", "content": content}:
                self.system = f"{self.system}\n{_text(content)}".strip()
            case {"role": "tool", "tool_call_id": id, "content": content}:
                self._read_result(id, content)
            case {"call_id": id, "output": content} | {
                "type": "tool_result",
                "tool_use_id": id,
                "content": content,
            }:
                self._read_result(id, content)
            case {"call_id": id} | {"type": "tool_use" | "function", "id": id}:
                self.call_ids.append(id)
            case {"encrypted_content": signed} | {"signature": signed}:
                self.signatures.append(signed)
            case {"role": role}:
                self._read_message(role, entry)

    def _read_result(self, id, content):
        self.result_ids.append(id)
        self.tool_results.append(_text(content))

    def _read_message(self, role, message):
        if "reasoning_content" in message:
            self.signatures.append(signature(message["reasoning_content"]))
        parts = message.get("content")
        if isinstance(parts, str):
            parts = [{"text": parts}]
        for part in [*(parts or ()), *(message.get("tool_calls") or ())]:
            if "text" not in part:
                self._read(part)
            elif role == "user":
                self.user_texts.append(part["text"])
            elif not part["text"] and (self.api == "anthropic" or message.get("tool_calls")):
                self.has_empty_text = True


def _lacks_items(schema):
    if isinstance(schema, list):
        return any(map(_lacks_items, schema))
    if not isinstance(schema, dict):
        return False
    return (schema.get("type") == "array" and "items" not in schema) or _lacks_items(list(schema.values()))


class StandIn:
    """Answers each request as `script(request)` says, and counts four characters as a token."""

    key = KEY
    url = ""

    def __init__(self, script, context_tokens, cuts_prompts):
        self.requests = []
        self._script = script
        self._context_tokens = context_tokens
        self._cuts_prompts = cuts_prompts
        self._counted = Counter()
        self._signatures = {}
        self._lock = threading.Lock()

    @property
    def env(self):
        openai = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": KEY}
        return openai | {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    @property
    def tokens(self):
        """The tokens of all answers so far, under the keys of `Result.tokens`."""
        return dict(+self._counted)

    def answer(self, path, headers, body):
        api = APIS.get(path.partition("?")[0])
        if api is None:
            self.requests.append(path)
            return refuses(404, "Not found")
        request = SeenRequest(api, headers, body)
        self.requests.append(request)

        length = len(json.dumps([body.get(key) for key in ("system", "tools", "messages", "input")])) // 4
        if self._cuts_prompts:
            length = min(length, self._context_tokens)
        answer = self._objection(request, length) or self._script(request)
        if isinstance(answer, Said):
            return self._say(request, answer, length)
        if isinstance(answer, BreaksOff):
            return self._break_off(request, answer.how)
        return answer

    def _objection(self, request, length):
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.api == "anthropic":
            key = request.headers.get("x-api-key")
        if key != KEY:
            return refuses(401, f"Incorrect API key provided: {key}")
        if request.api == "anthropic" and not (
            request.headers["anthropic-version"] and "max_tokens" in request.body
        ):
            return refuses(400, "anthropic-version and max_tokens are required")
        if sorted(request.call_ids) != sorted(request.result_ids):
            return refuses(400, "Each call needs one result.")
        for id in request.call_ids:
            if id in self._signatures and self._signatures[id] not in request.signatures:
                return refuses(400, "The reasoning must be passed back to the API.")
        if request.has_empty_text:
            return refuses(400, "text content blocks must be non-empty")
        if request.api != "anthropic" and _lacks_items(request.body.get("tools")):
            return refuses(400, "array schema missing items")
        if self._context_tokens is not None and length > self._context_tokens:
            words = f"prompt is too long: {length} tokens > {self._context_tokens} maximum"
            return refuses(400, words, code="context_length_exceeded")
        return None

    def _say(self, request, said, length):
        reasoning = len(said.reasoning or "") // 4
        written = len(f"{said.text}{said.calls}") // 4
        cached = length // 2 if request.turn else 0
        tokens = {"input": length, "output": written + reasoning, "cached": cached, "reasoning": reasoning}
        with self._lock:
            self._counted.update(tokens)
            prefix = f"call_{self._counted['output']}"
        calls = tuple((f"{prefix}_{number}", *call[1:]) for number, call in enumerate(said.calls))
        if calls and said.reasoning is not None:
            self._signatures[calls[0][0]] = signature(said.reasoning)

        body = BODIES[request.api](replace(said, calls=calls), request.body["model"], tokens)
        if request.body.get("stream"):
            return 200, encode_events(EVENTS[request.api](body, request.body))
        return 200, body

    def _break_off(self, request, how):
        error = MIDWAY_ERRORS[request.api]
        if not request.body.get("stream"):
            return 200, {"error": error.get("error", error)} if how == "error" else b"\n\n"
        tokens = {"input": 1, "output": 1, "cached": 0, "reasoning": 0}
        body = BODIES[request.api](Said("Half of an answer"), request.body["model"], tokens)
        events = EVENTS[request.api](body, request.body)[:4]
        if how == "error":
            events.append(error)
        return 200, encode_events(events)


@contextmanager
def stand_in(script, context_tokens=None, cuts_prompts=False):
    """Yield a running `StandIn`. A prompt over `context_tokens` is refused, or else cut as Ollama does."""
    service = StandIn(script, context_tokens, cuts_prompts)
    with http_server(service.answer) as url:
        service.url = url
        yield service
