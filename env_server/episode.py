"""An episode in this process, for trainers and tests: no server, no sandbox and nothing to close."""

import copy
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json, to_json

from mcpyard.calls import MAX_KEPT_DEPTH, Call, Outcome, Reply
from mcpyard.changes import Change, Row
from mcpyard.checks import PythonCheck
from mcpyard.documents import nests_deeper
from mcpyard.env_server.python_checks import run_check
from mcpyard.env_server.seeding import compile_seed
from mcpyard.env_server.state import State
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError, Mistakes, Problem, ScriptError, ToolError
from mcpyard.grader.checkers import has_checkers, with_findings
from mcpyard.grader.scoring import grade_episode, try_out_checks
from mcpyard.rules import CallRules
from mcpyard.script import Script, play_sync
from mcpyard.seeds import DATABASE_SUFFIXES
from mcpyard.task import Task
from mcpyard.task_files import load_task
from mcpyard.verdict import Evidence, Finding, Verdict


class Episode:
    """One attempt at a task, with a private state. To start many, load the task once with `load_task`."""

    def __init__(self, task: Task | str | os.PathLike[str]) -> None:
        self.task = task if isinstance(task, Task) else load_task(task)
        self.calls: list[Call] = []
        self.rules = CallRules(self.task.limits, self.task.tools)
        self._state = template_state(self.task).fork()

    @property
    def prompt(self) -> str:
        return self.task.prompt

    @property
    def instructions(self) -> str | None:
        return self._state.environment.instructions

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Those that the task allows, as MCP's `tools/list` describes them."""
        tools = self._state.environment.tools
        listings = [tool.listing for name, tool in tools.items() if self.rules.allows(name)]
        return list(from_json(to_json(listings)))  # A deep copy, at a tenth of the cost of `deepcopy`.

    @property
    def out_of_calls(self) -> bool:
        """Whether the next call would be over the task's budget."""
        return len(self.calls) >= self.task.limits.calls

    @property
    def inspector(self) -> "LocalInspector":
        return LocalInspector(self.task, self._state)

    @property
    def seed_hash(self) -> str:
        return self._state.seed_hash

    def call(self, tool: str, arguments: Mapping[str, Any] | None = None, /, **more: Any) -> Reply:
        """A refusal is a reply like any other, with `failed` set, and has changed nothing."""
        given: Any = {**(arguments or {}), **more} if isinstance(arguments or {}, Mapping) else arguments
        call = Call(len(self.calls) + 1, tool, given)
        if self.rules.is_exhausted:  # Not recorded, or an agent that never stops could use up the memory.
            return Reply(self.task.limits.budget_refusal, outcome="refused")
        refusal = self.rules.charge(tool)
        if refusal is not None:
            call.outcome, call.error = "refused", refusal.reason
            reply = Reply(refusal.message, outcome="refused")
        elif tool not in self._state.environment.tools:
            reply = _refuse(call, "protocol_error", f"Unknown tool: {tool:.200}")
        elif not isinstance(given, dict):
            reply = _refuse(call, "protocol_error", "The arguments must be an object.")
        else:
            reply = self._state.call(tool, given)
            call.step, call.changes, call.bug = call.number, reply.changes, reply.bug
            call.outcome = "tool_error" if reply.failed else "ok"
            call.result = reply.as_result()
        if reply.failed:
            call.arguments = _recordable(given)
        self.calls.append(call)
        return reply

    def play(self, script: Script | None = None) -> str:
        """Make a script's calls, by default the solution's, and return its reply, or raise `ScriptError`."""
        if (script := script or self.task.script) is None:
            raise ScriptError(f"the task {self.task.name} has no solution")
        return play_sync(script, self.prompt, self.call)

    def changes(self) -> list[Change]:
        """The net changes since the seed."""
        return self._state.changes()

    def state(self) -> dict[str, list[Row]]:
        return self._state.state()

    def state_hash(self) -> str:
        return self._state.state_hash()

    def query(self, sql: str) -> list[Row]:
        """The rows of a SELECT, which doesn't count as a call. A wrong one raises `ToolError`."""
        if (found := self._state.query(sql)).crash:
            raise ToolError(found.crash)
        return list(found.value)

    def fork(self) -> Self:
        """An independent episode with the same state and calls so far."""
        twin = copy.copy(self)
        twin.rules = copy.copy(self.rules)
        twin.calls, twin._state = list(self.calls), self._state.fork()
        return twin

    def skip(self, writes: int) -> None:
        """Move the clock and the randomness on, as if so many calls had changed the state."""
        self._state.skip(writes)

    def skip_ids(self, table: str, last: int) -> None:
        """Make a table's generated ids go on from `last`."""
        self._state.skip_ids(table, last)

    def evidence(self, reply: str = "") -> Evidence:
        """All that the grader is given."""
        return with_findings(self.task, Evidence(self.changes(), self.calls, reply), self.inspector)

    def grade(self, reply: str = "") -> Verdict:
        """Score the episode as it stands. It can go on afterwards. A broken check raises `YardError`."""
        evidence = Evidence(self.changes(), self.calls, reply)
        return grade_episode(self.task, evidence, self.inspector, checks_work=_checks_work(self.task))

    def freeze(self, file: str | os.PathLike[str]) -> str:
        """Save the state as a new seed, in JSON or SQLite by the file's name, and return that seed's hash."""
        path, state = Path(file), self._state.state(as_stored=True)
        if path.suffix.lower() not in (".json", *DATABASE_SUFFIXES):
            raise InputError(Problem("is no name for a frozen seed.", "End it in .json or .db.", str(path)))
        environment, seed = self._state.environment, None
        with suppress(Mistakes):
            seed = compile_seed(environment.schema, state, self.task.clock.timestamp())
        if seed is None or (thawed := State(environment, seed)).state() != self.state():
            what = "can't hold this state, which may have edits to rows that the schema inserts."
            raise InputError(Problem(what, "Move those rows from the schema to the seed.", str(path)))
        if lost := thawed.indexes_unlike(self._state):
            what = f"can't hold the rows of {lost[0]!r}, because a seed has no virtual tables."
            raise InputError(Problem(what, "Fill it with triggers, and not in a tool.", str(path)))
        is_json = path.suffix.lower() == ".json"
        try:
            with path.open("xb") as out:
                out.write(
                    json.dumps(state, indent=1, ensure_ascii=False).encode() if is_json else seed.database
                )
        except OSError as error:
            raise InputError(
                Problem(f"can't be made: {error.strerror}.", "Name a new file.", str(path))
            ) from None
        return seed.hash


@dataclass(frozen=True)
class LocalInspector:
    """An `Inspector` that runs the task's SQL and Python checks in this process."""

    task: Task
    state: State

    def query(self, sql: str) -> Finding:
        return self.state.query(sql)

    def run_check(self, check: PythonCheck, evidence: Evidence) -> Finding:
        return run_check(str(self.task.folder / check.file), check.function, check.query, evidence.as_json())


_tried_checks: dict[str, bool] = {}
"""What `try_out_checks` returned, by the task's checksum."""


def _checks_work(task: Task) -> bool:
    """Play the task's solution, once, and return whether the checks ran on that without a crash."""
    if not has_checkers(task):
        return True
    if task.checksum not in _tried_checks:
        reference = Episode(task)
        reply = ""
        with suppress(ScriptError):
            reply = reference.play()
        evidence = Evidence(reference.changes(), reference.calls, reply)
        _tried_checks[task.checksum] = try_out_checks(task, evidence, reference.inspector)
    return _tried_checks[task.checksum]


def _recordable(arguments: Any) -> Any:
    """A call may have failed for just what would break the grader too, which must not void the episode."""
    with suppress(ValueError, TypeError):
        if not nests_deeper(arguments, MAX_KEPT_DEPTH):
            json.dumps(arguments)
            return arguments
    return {"$omitted": {}}


def _refuse(call: Call, outcome: Outcome, reason: str) -> Reply:
    call.outcome, call.error = outcome, reason
    return Reply(reason, outcome=outcome)
