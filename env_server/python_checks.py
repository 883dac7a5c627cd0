"""Run a task's Python checks. In a run, this is a program in a sandbox of its own."""

import asyncio
import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mcpyard.env_server.control import Control
from mcpyard.env_server.deadline import CALL_SECONDS, TooSlow, interrupt_slow_tools, run_in_time
from mcpyard.env_server.environment import line_in, run_file
from mcpyard.errors import printable
from mcpyard.verdict import Evidence, Finding

_EVIDENCE = TypeAdapter(Evidence)


def run_check(file: str, function: str, query: str | None, evidence: str) -> Finding:
    """The file is run afresh on its own copy of the evidence, so that no check can affect another."""
    given = _EVIDENCE.validate_python(json.loads(evidence))
    if query and (crash := given.queries[query].crash):
        return Finding(crash=f"Its query failed: {crash}")
    arguments = [given, given.queries[query].value] if query else [given]
    try:
        answer = run_in_time(lambda: getattr(run_file(Path(file)), function)(*arguments), CALL_SECONDS)
    except (Exception, SystemExit, TooSlow) as error:
        place = f"{Path(file).name}:{line}" if (line := line_in(Path(file), error)) else Path(file).name
        return Finding(crash=_brief(f"{place}: {type(error).__name__}: {error}"))
    if not isinstance(answer, bool | str):
        return Finding(crash=_brief(f"It returned {answer!r:.60}, not True, False or a reason."))
    return Finding(answer if isinstance(answer, bool) else _brief(answer))


def _brief(text: str) -> str:
    return printable(text[:1000])


class _Checker:
    def op_check(self, **arguments: Any) -> Finding:
        return run_check(**arguments)


if __name__ == "__main__":
    interrupt_slow_tools()
    asyncio.run(Control().serve(_Checker()))
