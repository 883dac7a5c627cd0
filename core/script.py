"""A script is data: tool calls, then a reply. `play_sync` and `play_async` run one."""

import json
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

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

    @classmethod
    def literal(cls, tool: str, arguments: Any) -> Self:
        """Return a step that makes exactly one call, with exactly these arguments, and may fail."""
        return cls.model_construct(
            tool=tool, arguments={"$literal": arguments}, may_fail=True, all_pages=False
        )


class Script(StrictModel):
    """Tool calls to make in order, and the reply to give after them."""

    format: Literal[1] = 1
    calls: list[Step] = []
    reply: JsonValue = Field(default=None, description="By default, the last call's result.")


class _NextCall(NamedTuple):
    """A call that a script wants made."""

    tool: str
    arguments: dict[str, Any]


class _CallResult(NamedTuple):
    """A call's structured result, or else the tool's error message."""

    value: Any
    failed: bool = False


def play_sync(script: Script, prompt: str, call: Callable[[str, dict[str, Any]], Reply]) -> str:
    """Make a script's calls through `call` and return its reply, or raise `ScriptError`."""
    steps = _play(script, prompt)
    try:
        request = next(steps)
        while True:
            reply = call(request.tool, request.arguments)
            request = steps.send(_CallResult(reply.data, reply.failed))
    except StopIteration as finished:
        return str(finished.value)


async def play_async(
    script: Script, prompt: str, call: Callable[[str, dict[str, Any]], Awaitable[Reply]]
) -> str:
    """Do what `play_sync` does, with calls that are awaited."""
    steps = _play(script, prompt)
    try:
        request = next(steps)
        while True:
            reply = await call(request.tool, request.arguments)
            request = steps.send(_CallResult(reply.data, reply.failed))
    except StopIteration as finished:
        return str(finished.value)


def _play(script: Script, prompt: str) -> Generator[_NextCall, _CallResult, str]:
    """Yield each call to make, be sent its result, and return the reply. Both drivers share this."""
    saved: dict[str, Any] = {"prompt": prompt.strip()}
    last_value: Any = ""
    for number, step in enumerate(script.calls, 1):
        result = yield from _play_step(step, _fill(step.arguments, saved))
        if result.failed and not step.may_fail:
            raise ScriptError(f"call {number} ({step.tool}) failed: {result.value}")
        last_value = result.value
        if step.save:
            saved[step.save] = last_value

    if script.reply is None:
        return _text(last_value)
    return _text(_fill(script.reply, saved))


def _play_step(step: Step, arguments: dict[str, Any]) -> Generator[_NextCall, _CallResult, _CallResult]:
    """Make one step's call, and further calls for as long as its result has a `next_cursor`."""
    result = yield _NextCall(step.tool, arguments)
    if not step.all_pages or not isinstance(result.value, dict):
        return result

    whole: dict[str, Any] = {}
    cursors: set[str] = set()
    while not result.failed:
        if not isinstance(result.value, dict):
            raise ScriptError(f"{step.tool} returned a page that is not an object")
        _add_page(whole, result.value)

        cursor = whole.pop("next_cursor", None)
        if cursor is None:
            return _CallResult(whole)
        if _text(cursor) in cursors or len(cursors) == MAX_PAGES:
            raise ScriptError(f"{step.tool} has no last page: stopped at the cursor {cursor!r}")
        cursors.add(_text(cursor))
        result = yield _NextCall(step.tool, arguments | {"cursor": cursor})
    return result


def _add_page(whole: dict[str, Any], page: dict[str, Any]) -> None:
    """Join a page's lists to those of the earlier pages. Its other values replace theirs."""
    for name, value in page.items():
        if not isinstance(value, list):
            whole[name] = value
        elif isinstance(whole.get(name), list):
            whole[name].extend(value)
        else:
            whole[name] = list(value)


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
    """Return the value at a dotted path, such as `order.lines.0.sku`."""
    for part in path.split("."):
        try:
            found = found[int(part)] if isinstance(found, list) else found[part]
        except (LookupError, TypeError, ValueError):
            raise ScriptError(
                f"{path!r} leads nowhere: there is no {part!r} in {_text(found):.200}"
            ) from None
    return found


def _text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def reference_mistakes(
    script: Script, calls_key: str = "calls", reply_key: str = "reply", saved: Sequence[str] = ()
) -> Iterator[Mistake]:
    """Yield a mistake for each `$from` that names nothing saved before it, here or in `saved`."""
    known = ["prompt", *saved]
    for index, step in enumerate(script.calls):
        yield from _unknown_references(step.arguments, (calls_key, index, "arguments"), known)
        if step.save:
            known.append(step.save)
    yield from _unknown_references(script.reply, (reply_key,), known)


def _unknown_references(value: Any, where: Where, known: list[str]) -> Iterator[Mistake]:
    """Yield each reference in a value that is malformed, or starts with none of the known names."""
    match value:
        case {"$literal": _} if len(value) == 1:
            pass
        case {"$from": str(path)} if len(value) == 1:
            name = path.partition(".")[0]
            if name not in known:
                yield Mistake(where, f"no earlier call saves {name!r}.", suggest(name, known))
        case {"$join": list(parts)} if len(value) == 1:
            yield from _unknown_references(parts, (*where, "$join"), known)
        case {"$from": _} | {"$join": _} | {"$literal": _}:
            yield Mistake(where, "not a reference.", 'Write { "$from" = "name.key" } or { "$join" = [...] }.')
        case dict():
            for key, inner in value.items():
                yield from _unknown_references(inner, (*where, key), known)
        case list():
            for index, inner in enumerate(value):
                yield from _unknown_references(inner, (*where, index), known)
