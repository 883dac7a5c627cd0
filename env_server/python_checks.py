"""Run a task's Python checks. In a run, this is a program in a sandbox of its own."""

import asyncio
import json
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mcpyard.conversation_keys import Move
from mcpyard.deadline import Timer, TooSlow, interrupt_slow_tools
from mcpyard.documents import validation_mistakes
from mcpyard.env_server.control import Control
from mcpyard.errors import format_path, printable
from mcpyard.user_code import UserPackage, line_in, without_package_names
from mcpyard.verdict import Evidence, Finding

_MAX_REASON_LENGTH = 1000
_EVIDENCE = TypeAdapter(Evidence)


def run_check(
    file: str, function: str, query: str | None, evidence: str, seconds: float, is_user: bool = False
) -> Finding:
    """Call a check with the evidence, which is JSON, and with the rows of its query if it has one.

    The file is run afresh on its own copy of the evidence, so that no check can affect another.
    With `is_user`, the function plays the user, and the finding is its move.
    """
    own_evidence = _EVIDENCE.validate_python(json.loads(evidence))
    arguments: list[Any] = [own_evidence]
    if query:
        rows = own_evidence.queries[query]
        if rows.crash:
            return Finding(crash=f"Its query failed: {rows.crash}")
        arguments.append(rows.value)

    path = Path(file)
    try:
        with closing(UserPackage(path)) as package:
            check = getattr(package.run(), function)
            answer = Timer(seconds, "the check").run(partial(check, *arguments))
    except (Exception, SystemExit, TooSlow) as error:
        line = line_in(path, error)
        place = f"{path.name}:{line}" if line else path.name
        return Finding(crash=_reason(f"{place}: {type(error).__name__}: {error}"))

    if is_user:
        return _move(answer)
    if isinstance(answer, bool):
        return Finding(answer)
    if isinstance(answer, str):
        return Finding(_reason(answer))
    return Finding(crash=_reason(f"It returned {answer!r:.60}, not True, False or a reason."))


def _move(answer: Any) -> Finding:
    """Return what a user's function returned, as the keys of a `Move`."""
    if isinstance(answer, str):
        answer = {"say": answer}
    if answer is not None and not isinstance(answer, dict):
        return Finding(crash=_reason(f"It returned {answer!r:.60}, not text, a dict or None."))
    try:
        return Finding(Move.model_validate(answer or {}).model_dump(mode="json"))
    except ValidationError as error:
        where, what, fix = next(iter(validation_mistakes(error)))
        return Finding(crash=_reason(f"In what it returned, {format_path(where)}: {what} {fix}".strip()))


def _reason(text: str) -> str:
    return printable(without_package_names(text)[:_MAX_REASON_LENGTH])


async def _perform(operation: str, arguments: dict[str, Any]) -> Finding:
    """Carry out this program's one operation. An episode asks for one check at a time, so turns are fair."""
    return run_check(**arguments)


if __name__ == "__main__":
    interrupt_slow_tools(or_exit=True)
    asyncio.run(Control().serve(_perform))
