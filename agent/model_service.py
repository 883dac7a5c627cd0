"""The client for an OpenAI-compatible Chat Completions endpoint. It sends each request once."""

import json
import re
from typing import Any

import openai
from pydantic import BaseModel, Field

from mcpyard.errors import ModelRefusal
from mcpyard.results import Message, ToolRequest

PROBE_SECONDS = 20.0

NORMAL_STOPS = (None, "stop", "tool_calls", "function_call", "length", "eos", "eos_token", "stop_sequence")
"""The finish reasons after which a message is the model's answer. Any other is a refusal."""
_TRANSIENT_STATUSES = (408, 409, 429)

Json = dict[str, Any]


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _ToolCall(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function = _Function()


class _AssistantMessage(BaseModel, extra="allow"):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _AssistantMessage
    finish_reason: Any = None
    native_finish_reason: Any = None
    error: Any = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ModelService:
    """A `Model` on the `openai` library."""

    def __init__(self, url: str, key: str, model: str, request_fields: Json) -> None:
        self.url = url
        self._model = model
        self._request_fields = request_fields
        # The caller retries, so that it can keep the waits off the agent's clock.
        timeout = openai.Timeout(None, connect=10)
        client = openai.AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0, timeout=timeout)
        self._create = client.chat.completions.with_raw_response.create

    async def complete(self, messages: list[Any], tools: list[Any]) -> tuple[Message, Json]:
        """Send one request, and return the model's answer, or raise `ModelRefusal`."""
        try:
            response = await self._create(
                model=self._model,
                messages=messages,
                tools=tools or openai.omit,
                extra_body=self._request_fields,
            )
        except openai.APIStatusError as error:
            raise _status_refusal(error) from error
        except openai.APIError as error:
            raise ModelRefusal(f"It can't be reached: {error.__cause__!r}", is_transient=True) from error

        completion = _parse_completion(response.content)
        choice = completion.choices[0]
        # A router that has already sent its 200 reports a failure in the choice.
        if choice.finish_reason not in NORMAL_STOPS or choice.error:
            causes = (choice.finish_reason, choice.native_finish_reason, choice.error)
            why = " ".join(str(cause) for cause in causes if cause)
            raise ModelRefusal(f"It broke off its answer: {_shortened(why)}", is_transient=True)

        message, for_history = _read_answer(completion, position=len(messages))
        is_empty = not message.text and not message.requests
        if is_empty and choice.finish_reason is None:
            raise ModelRefusal("It sent an empty answer with no finish reason.", is_transient=True)
        return message, for_history

    async def is_up(self) -> bool:
        greeting: list[Any] = [{"role": "user", "content": "Hi"}]
        try:
            await self._create(model=self._model, messages=greeting, max_tokens=1, timeout=PROBE_SECONDS)
        except openai.APIError as error:
            return isinstance(error, openai.BadRequestError)  # Some models refuse `max_tokens`.
        return True


def _status_refusal(error: openai.APIStatusError) -> ModelRefusal:
    """Return the refusal that an HTTP error is. Only its status and code are read, and never its wording."""
    status = error.status_code
    is_out_of_money = status == 402 or error.code == "insufficient_quota"
    is_rate_limited = status == 429 or error.code == "rate_limit_exceeded"
    retry_after = error.response.headers.get("retry-after", "")
    has_seconds = re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after)
    return ModelRefusal(
        f"HTTP {status}: {_shortened(error.response.text)}",
        is_transient=(status >= 500 or status in _TRANSIENT_STATUSES) and not is_out_of_money,
        is_about_quota=is_out_of_money or is_rate_limited,
        retry_after=float(retry_after) if has_seconds else None,
    )


def _parse_completion(body: bytes) -> _Completion:
    try:
        # A model may write half of a surrogate pair, which no record can hold.
        text = json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace")
        return _Completion.model_validate_json(text)
    except (ValueError, RecursionError):
        shown = _shortened(body.decode(errors="replace"))
        raise ModelRefusal(f"It did not answer with a chat completion: {shown}", is_transient=True) from None


def _read_answer(completion: _Completion, position: int) -> tuple[Message, Json]:
    """Return the model's answer as the record keeps it, and as its own history does."""
    choice = completion.choices[0]
    usage = completion.usage or _Usage()
    text = choice.message.content or choice.message.refusal or ""
    if isinstance(text, list):
        text = "".join(str(part.get("text", "")) for part in text)

    # Keys that we don't know go back as they came: some services carry the model's reasoning in them.
    extra = {key: value for key, value in (choice.message.model_extra or {}).items() if value or value == ""}
    message = Message(
        text=text,
        reasoning=str(extra.get("reasoning_content") or extra.get("reasoning") or ""),
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cut_short=choice.finish_reason == "length",
    )

    calls = []
    for number, call in enumerate(choice.message.tool_calls or ()):
        request_id = call.id or f"call-{position}-{number}"
        request = ToolRequest(request_id, call.function.name or "", _as_text(call.function.arguments))
        message.requests.append(request)
        function = {"name": request.tool, "arguments": request.arguments}
        calls.append((call.model_extra or {}) | {"id": request.id, "type": "function", "function": function})
    return message, extra | {"role": "assistant", "content": text, "tool_calls": calls}


def _as_text(arguments: Any) -> str:
    """Return a call's arguments as JSON text. Some services send them already parsed."""
    if arguments is None:
        return ""
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments)


def _shortened(text: str) -> str:
    if len(text) <= 500:
        return text
    return text[:500] + "…"
