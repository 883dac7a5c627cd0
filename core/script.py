"""A script is data: tool calls, then a reply. `play` runs one without doing any I/O itself."""

import json
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from mcpyard.calls import Reply
from mcpyard.documents import StrictModel
from mcpyard.errors import Mistake, ScriptError, Where, suggest

MAX_PAGES = 1000


class Step(StrictModel):
    """One tool call."""

    tool: str
    arguments: dict[str, JsonValue] = {}
    save: str | None = Field(
        default=None, description='A name for the result, for a later `{ "$from" = ... }`.'
    )
    may_fail: bool = Field(default=False, description="Go on if the tool refuses the call.")
    all_pages: bool = Field(default=True, description="Follow `next_cursor`, and join the pages' lists.")


class Script(StrictModel):
    format: Literal[1] = 1
    calls: list[Step] = []
    reply: JsonValue = Field(default=None, description="By default, the last call's result.")


class Request(NamedTuple):
    tool: str
    arguments: dict[str, Any]


class Answer(NamedTuple):
    """A call's structured result, or else the tool's error message."""

    value: Any
    failed: bool = False


def play_sync(script: Script, prompt: str, call: Callable[[str, dict[str, Any]], Reply]) -> str:
    """Make a script's calls through `call` and return its reply, or raise `ScriptError`."""
    steps = play(script, prompt)
    try:
        request = next(steps)
        while True:
            reply = call(request.tool, request.arguments)
            request = steps.send(Answer(reply.data, reply.failed))
    except StopIteration as finished:
        return str(finished.value)


async def play_async(
    script: Script, prompt: str, call: Callable[[str, dict[str, Any]], Awaitable[Reply]]
) -> str:
    """Do what `play_sync` does, with calls that are awaited."""
    steps = play(script, prompt)
    try:
        request = next(steps)
        while True:
            reply = await call(request.tool, request.arguments)
            request = steps.send(Answer(reply.data, reply.failed))
    except StopIteration as finished:
        return str(finished.value)


def play(script: Script, prompt: str) -> Generator[Request, Answer, str]:
    """Yield each call to make and be sent its answer. Return the reply."""
    known: dict[str, Any] = {"prompt": prompt.strip()}
    result: Any = ""
    for number, step in enumerate(script.calls, 1):
        answer = yield from _call(step, _fill(step.arguments, known))
        if answer.failed and not step.may_fail:
            raise ScriptError(f"call {number} ({step.tool}) failed: {answer.value}")
        result = answer.value
        if step.save:
            known[step.save] = result
    return _text(result if script.reply is None else _fill(script.reply, known))


def _call(step: Step, arguments: dict[str, Any]) -> Generator[Request, Answer, Answer]:
    answer = yield Request(step.tool, arguments)
    if not step.all_pages or not isinstance(answer.value, dict):
        return answer
    whole: dict[str, Any] = {}
    cursors: set[str] = set()
    while not answer.failed:
        if not isinstance(page := answer.value, dict):
            raise ScriptError(f"{step.tool} returned a page that is not an object")
        for name, value in page.items():
            if isinstance(value, list) and isinstance(whole.setdefault(name, []), list):
                whole[name].extend(value)
            else:
                whole[name] = value
        if (cursor := whole.pop("next_cursor", None)) is None:
            return Answer(whole)
        if _text(cursor) in cursors or len(cursors) == MAX_PAGES:
            raise ScriptError(f"{step.tool} has no last page: stopped at the cursor {cursor!r}")
        cursors.add(_text(cursor))
        answer = yield Request(step.tool, arguments | {"cursor": cursor})
    return answer


def _fill(value: Any, known: dict[str, Any]) -> Any:
    """Resolve `$from`, `$join` and `$literal`. A string is always literal, so no text needs escaping."""
    match value:
        case {"$literal": literal}:
            return literal
        case {"$from": str(path)}:
            return _look_up(path, known)
        case {"$join": list(parts)}:
            return "".join(_text(_fill(part, known)) for part in parts)
        case dict():
            return {name: _fill(inner, known) for name, inner in value.items()}
        case list():
            return [_fill(inner, known) for inner in value]
    return value


def _look_up(path: str, found: Any) -> Any:
    for part in path.split("."):
        try:
            found = found[int(part)] if isinstance(found, list) else found[part]
        except (LookupError, TypeError, ValueError):
            raise ScriptError(
                f"{path!r} leads nowhere: there is no {part!r} in {_text(found):.200}"
            ) from None
    return found


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def reference_mistakes(
    script: Script, calls_key: str = "calls", reply_key: str = "reply"
) -> Iterator[Mistake]:
    """Each `$from` that names nothing saved before it."""
    known = ["prompt"]
    for index, step in enumerate(script.calls):
        yield from _unknown_references(step.arguments, (calls_key, index, "arguments"), known)
        known += [step.save] if step.save else []
    yield from _unknown_references(script.reply, (reply_key,), known)


def _unknown_references(value: Any, where: Where, known: list[str]) -> Iterator[Mistake]:
    match value:
        case {"$literal": _} if len(value) == 1:
            pass
        case {"$from": str(path)} if len(value) == 1:
            if (name := path.split(".")[0]) not in known:
                yield Mistake(where, f"no earlier call saves {name!r}.", suggest(name, known))
        case {"$join": list(parts)} if len(value) == 1:
            yield from _unknown_references(parts, (*where, "$join"), known)
        case {"$from": _} | {"$join": _} | {"$literal": _}:
            yield Mistake(where, "not a reference.", 'Write { "$from" = "name.key" } or { "$join" = [...] }.')
        case dict() | list():
            for part, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from _unknown_references(inner, (*where, part), known)
