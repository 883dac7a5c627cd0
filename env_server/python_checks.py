"""Run a task's Python checks. In a run, this is a program in a sandbox of its own."""

import asyncio
import json
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mcpyard.deadline import Timer, TooSlow, interrupt_slow_tools
from mcpyard.env_server.control import Control
from mcpyard.errors import printable
from mcpyard.user_code import UserPackage, line_in, without_package_names
from mcpyard.verdict import Evidence, Finding

_MAX_REASON_LENGTH = 1000
_EVIDENCE = TypeAdapter(Evidence)


def run_check(file: str, function: str, query: str | None, evidence: str, seconds: float) -> Finding:
    """Call a check with the evidence, which is JSON, and with the rows of its query if it has one.

    The file is run afresh on its own copy of the evidence, so that no check can affect another.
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

    if isinstance(answer, bool):
        return Finding(answer)
    if isinstance(answer, str):
        return Finding(_reason(answer))
    return Finding(crash=_reason(f"It returned {answer!r:.60}, not True, False or a reason."))


def _reason(text: str) -> str:
    return printable(without_package_names(text)[:_MAX_REASON_LENGTH])


async def _perform(operation: str, arguments: dict[str, Any]) -> Finding:
    """Carry out this program's one operation. An episode asks for one check at a time, so turns are fair."""
    return run_check(**arguments)


if __name__ == "__main__":
    interrupt_slow_tools(or_exit=True)
    asyncio.run(Control().serve(_perform))
