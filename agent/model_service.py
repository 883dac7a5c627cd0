"""An OpenAI-compatible endpoint, and the line between its faults and its model's."""

import asyncio
import itertools
import json
import random
import re
import time
from typing import Any

import openai
from pydantic import BaseModel, Field

from mcpyard.errors import PermanentError, YardError
from mcpyard.results import Message, ToolRequest
from mcpyard.waiting import Countdown

TRIES = 4
TRIES_IF_RATE_LIMITED = 7
LONGEST_PAUSE = 60.0
PROBE_SECONDS = 20.0

# Some services refuse a request because of what their model wrote. That is no outage, or a model could void
# an episode that it has lost.
_MALFORMED = re.compile(
    "tool_use_failed|failed to parse (input|tool call)|error parsing tool call|malformed_function_call",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    "context.(length|size|window)(?!_fallback)|prompt is too long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")

Json = dict[str, Any]


class ModelFailed(Exception):
    """The model's own doing, so the episode is graded."""


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _ToolCall(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function = _Function()


class _Said(BaseModel, extra="allow"):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Said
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
    def __init__(self, url: str, key: str, model: str, options: Json) -> None:
        self._url, self._model, self._options = url, model, options
        # We retry by ourselves, to keep the waits off the clock and give a malformed call no second chance.
        timeout = openai.Timeout(None, connect=10)
        client = openai.AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0, timeout=timeout)
        self._create = client.chat.completions.with_raw_response.create

    async def complete(self, messages: list[Any], tools: list[Any], clock: Countdown) -> tuple[Message, Json]:
        """The answer for the record and for the history. An outage extends the clock."""
        for tries in itertools.count(1):
            began = time.monotonic()
            try:
                response = await self._create(
                    model=self._model, messages=messages, tools=tools or openai.omit, extra_body=self._options
                )
                break
            except openai.APIError as error:
                pause = self._pause_after(error, tries, has_spoken=len(messages) > 2)
            clock.extend(time.monotonic() - began + pause)
            await asyncio.sleep(pause)
        try:
            # A model may write half of a surrogate pair, which no record can hold.
            text = json.dumps(json.loads(response.content), ensure_ascii=False).encode(errors="replace")
            completion = _Completion.model_validate_json(text)
        except (ValueError, RecursionError):
            raise YardError(
                f"{self._url} did not answer with a chat completion: {response.text:.300}…"
            ) from None
        # A router that has already sent its 200 reports a failure in the choice.
        if (choice := completion.choices[0]).finish_reason in _BROKEN_OFF or choice.error:
            causes = choice.native_finish_reason or choice.finish_reason, choice.error
            why = " ".join(str(each) for each in causes if each)
            _blame_the_model(why, f"{why:.500}…", has_spoken=len(messages) > 2)
            raise YardError(f"The model service at {self._url} broke off its answer: {why:.500}…")
        return _read(completion, len(messages))

    async def is_up(self) -> bool:
        try:
            await self._create(
                model=self._model,
                messages=[{"role": "user", "content": "Hi"}],
                max_tokens=1,
                timeout=PROBE_SECONDS,
            )
        except openai.APIError as error:
            return isinstance(error, openai.BadRequestError)
        return True

    def _pause_after(self, error: openai.APIError, tries: int, *, has_spoken: bool) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        pause: float = 2 ** (tries - 1) * random.uniform(0.4, 0.6)
        if not isinstance(error, openai.APIStatusError):
            if tries < TRIES:
                return pause
            raise YardError(f"The model service at {self._url} can't be reached: {error.__cause__!r}")
        status, body = error.status_code, error.response.text
        words = f"HTTP {status}: {body:.500}{'…' * (len(body) > 500)}"
        # llama.cpp answers 500 for what its model did. Any other 5xx is an outage, whatever words it has.
        if status != 429 and status <= 500 and error.code != "rate_limit_exceeded":
            _blame_the_model(body, words, has_spoken=has_spoken, too_large=status == 413)
        if (status < 500 and status not in (408, 409, 429)) or error.code == "insufficient_quota":
            raise PermanentError(f"The model service at {self._url} refused the request. {words}")
        if tries == (TRIES_IF_RATE_LIMITED if status == 429 else max(tries, TRIES)):
            raise YardError(f"The model service at {self._url} failed {tries} times. {words}")
        asked = error.response.headers.get("retry-after", "")
        return min(float(asked), LONGEST_PAUSE) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked) else pause


def _blame_the_model(said: str, words: str, *, has_spoken: bool, too_large: bool = False) -> None:
    if _MALFORMED.search(said):
        raise ModelFailed(f"The model's tool call was malformed. {words}")
    if has_spoken and (too_large or _TOO_LONG.search(said)):
        raise ModelFailed(f"The model ran out of context. {words}")


def _read(completion: _Completion, position: int) -> tuple[Message, Json]:
    said, usage = completion.choices[0].message, completion.usage or _Usage()
    text = said.content or said.refusal or ""
    if isinstance(text, list):
        text = "".join(str(part.get("text", "")) for part in text)
    # Keys that we don't know go back as they came: some services carry the model's reasoning in them.
    extra = {key: value for key, value in (said.model_extra or {}).items() if value}
    reasoning = str(extra.get("reasoning_content") or extra.get("reasoning") or "")
    message, calls = Message(text, reasoning, [], usage.prompt_tokens, usage.completion_tokens), []
    message.cut_short = completion.choices[0].finish_reason == "length"
    for number, call in enumerate(said.tool_calls or ()):
        written = "" if call.function.arguments is None else call.function.arguments
        request = ToolRequest(
            call.id or f"call-{position}-{number}",
            call.function.name or "",
            written if isinstance(written, str) else json.dumps(written),
        )
        message.requests.append(request)
        function = {"name": request.tool, "arguments": request.arguments}
        calls.append((call.model_extra or {}) | {"id": request.id, "type": "function", "function": function})
    return message, extra | {"role": "assistant", "content": text, "tool_calls": calls}
