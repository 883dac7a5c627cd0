"""An episode in this process, for trainers and tests: no server, no sandbox and nothing to close."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic_core import from_json

from mcpyard.calls import Call, Reply
from mcpyard.changes import Change, Row
from mcpyard.env_server.call_arguments import as_given, copy_call, recordable
from mcpyard.env_server.dialogue import Dialogue, Progress
from mcpyard.env_server.freezing import freeze
from mcpyard.env_server.judging import judged_blocking
from mcpyard.env_server.local_access import LocalEpisodeAccess, LocalInspector
from mcpyard.env_server.pickled_task import PickledTask
from mcpyard.env_server.template import task_template
from mcpyard.env_server.tracing import TraceRequest, trace
from mcpyard.episode_record import EpisodeRecord
from mcpyard.errors import InputError, Problem, ScriptError, ToolError, YardError, printable
from mcpyard.grader.checkers import has_checkers, with_findings
from mcpyard.grader.scoring import grade_episode, try_out_checks
from mcpyard.grader.solution_state import SolutionState
from mcpyard.grader.turns import agents_part
from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.rules import CallRules
from mcpyard.script import Script, play_sync
from mcpyard.task import Task
from mcpyard.task_files import load_task
from mcpyard.tool_schemas import function_tool
from mcpyard.transcript import MESSAGE_TOOL, WAIT_TOOL, Entry, agent_messages
from mcpyard.verdict import Evidence, Verdict


class Episode:
    """One attempt at a task, with a private state. To start many, load the task once with `load_task`.

    Separate episodes may be used on separate threads. A copy or a pickle is an independent episode.
    """

    _progress: Progress | None = None
    """None unless the task is a conversation."""

    def __init__(self, task: Task | str | os.PathLike[str]) -> None:
        self.task = task if isinstance(task, Task) else load_task(task)
        self.calls: list[Call] = []
        self.rules = CallRules(self.task.limits, self.task.tools)
        self._template = task_template(self.task)
        self._state = self._template.state.restarted()
        if self.task.is_conversation:
            self._progress = Progress()
            self.dialogue.open()
            self.dialogue.catch_up()

    # What to show a model

    @property
    def prompt(self) -> str:
        return self.task.full_prompt

    @property
    def instructions(self) -> str | None:
        return self._state.environment.instructions

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tools that the task allows in this turn, as MCP's `tools/list` describes them."""
        if self._progress is not None:
            return copy.deepcopy(self.dialogue.tools())
        tools: list[dict[str, Any]] = from_json(self._template.tools_json)
        return tools

    @property
    def function_tools(self) -> list[dict[str, Any]]:
        """The same tools as chat APIs and chat templates take them, with each `$ref` inlined."""
        return [function_tool(tool) for tool in self.tools]

    # The conversation

    def respond(self, message: str) -> str | None:
        """Give the user the agent's message. Return their answer, or None if the conversation is over."""
        if self._progress is None:
            return None
        return self.dialogue.respond(message)

    @property
    def transcript(self) -> list[Entry]:
        """The messages, and the calls of the user and the world. It is empty without a conversation."""
        return [] if self._progress is None else self._progress.transcript

    @property
    def dialogue(self) -> Dialogue:
        """What moves the conversation on, if the task is one."""
        assert self._progress is not None
        access = LocalEpisodeAccess(self.calls, self.rules, self._state.environment.catalog, self.inspector)
        return Dialogue(self.task, access, self._progress)

    # Calling tools

    @property
    def out_of_calls(self) -> bool:
        """Whether the next call would be over the task's budget."""
        return len(self.calls) >= self.task.limits.calls

    def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None, /, **more: Any) -> Reply:
        """Call a tool. A refusal is a reply like any other, with `failed` set, and has changed nothing.

        The arguments may be JSON text, as a model writes them.
        """
        if self.rules.is_exhausted:  # Not recorded, or an agent that never stops could use up the memory.
            return Reply(self.task.limits.budget_refusal, outcome="refused")

        if tool == MESSAGE_TOOL and self.task.has_user:
            return self.dialogue.message_user(as_given(arguments, more))

        call = Call(len(self.calls) + 1, printable(str(tool)), as_given(arguments, more))
        self.calls.append(call)
        reply = self._run(call)
        call.outcome = reply.outcome
        if reply.failed:
            call.arguments = recordable(call.arguments)
        if self._progress is not None:
            self.dialogue.catch_up()
        return reply

    def play(self, script: Script | None = None) -> str:
        """Make a script's calls, by default the solution's, and return its reply, or raise `ScriptError`."""
        if script is None and self._progress is not None:
            self._progress.is_rehearsal = True
        script = script or self.task.script
        if script is None:
            raise ScriptError(f"the task {self.task.name} has no solution")
        return play_sync(script, self.prompt, self.call)

    def skip(self, writes: int) -> None:
        """Move the clock and the randomness on, as if so many calls had changed the state."""
        self._state.skip(writes)
        if self._progress is not None:
            self._progress.skipped += writes
            self.dialogue.catch_up()

    def skip_ids(self, table: str, last: int) -> None:
        """Make a table's generated ids go on from `last`."""
        self._state.skip_ids(table, last)

    # Reading the state

    @property
    def seed_hash(self) -> str:
        return self._state.seed_hash

    def changes(self) -> list[Change]:
        """Return the net changes since the seed."""
        return self._state.changes()

    def state(self) -> dict[str, list[Row]]:
        """Return every table's rows."""
        return self._state.state()

    def state_hash(self) -> str:
        """Return a hash of the seed and the net changes, which is the same wherever the episode runs."""
        return self._state.state_hash()

    def query(self, sql: str) -> list[Row]:
        """Return the rows of a SELECT, which doesn't count as a call. A wrong one raises `ToolError`."""
        finding = self._state.query(sql)
        if finding.crash:
            raise ToolError(finding.crash)
        return list(finding.value)

    def freeze(self, file: str | os.PathLike[str]) -> str:
        """Save the state as a new seed, in JSON or SQLite by the file's name, and return that seed's hash."""
        return freeze(self._state, self.task.clock, Path(file))

    # Grading

    @property
    def inspector(self) -> LocalInspector:
        return LocalInspector(self.task, self._state)

    def evidence(self, reply: str | None = "") -> Evidence:
        """Return all that the grader is given."""
        reply = reply or ""
        ended = self._ended(reply)
        return with_findings(self.task, agents_part(ended._evidence(reply)), ended.inspector)

    def grade(self, reply: str | None = "") -> Verdict:
        """Score the episode as it stands. It can go on afterwards. A broken check raises `YardError`."""
        reply = reply or ""  # A model's message that only calls tools has None as its content.
        template = self._template
        if self.task.expect_solution and template.solution_state is None:
            template.solution_state = SolutionState(
                trace(template.state, TraceRequest.for_solution(self.task))
            )
        if template.checks_work is None:
            template.checks_work = _try_out_checks(self.task)

        ended = self._ended(reply)
        evidence = ended._evidence(reply)
        verdict = grade_episode(
            self.task,
            evidence,
            ended.inspector,
            checks_work=template.checks_work,
            solution=template.solution_state,
        )
        if self.task.judge:
            return judged_blocking(self.task, evidence, verdict)
        return verdict

    def result(self, reply: str | None = "") -> Result:
        """Grade the episode, and return its record. A fault of ours gives an error, which has no score."""
        record = EpisodeRecord(self.task, "in-process", 1)
        record.note_answer(AgentAnswer(printable(reply or "")))
        ended = self.fork()
        outcome: Verdict | YardError
        try:
            ended.respond(record.answer.text)
            outcome = ended.grade(record.answer.text)
        except YardError as error:
            outcome = error

        record.transcript = ended.transcript
        record.note_start(self.seed_hash, ended.calls)
        user_failed = ended._progress is not None and ended._progress.failure is not None
        if not user_failed:  # Or `regrade` would score an episode that the agent could not finish.
            record.note_end(ended.changes(), ended.rules.went_over_budget, None)
        return record.result(outcome)

    def _ended(self, reply: str) -> Self:
        """Return the episode as it is once the user has had this last reply. This one stays as it is."""
        if self._progress is None:
            return self
        ended = self if self._progress.is_over else self.fork()
        ended.respond(reply)
        return ended

    def _evidence(self, reply: str) -> Evidence:
        progress = self._progress
        if progress is None:
            return Evidence(self.changes(), self.calls, reply)
        messages = agent_messages(progress.transcript) or [reply]
        return progress.added_to(Evidence(self.changes(), self.calls, messages[-1]))

    # Copying

    def fork(self, *, share_calls: bool = False) -> Self:
        """Return an independent episode with the same state and calls so far.

        With `share_calls` it is quicker, and holds the same `Call` objects, which nobody may then edit.
        """
        twin = object.__new__(type(self))
        own_parts = {
            "calls": list(self.calls if share_calls else map(copy_call, self.calls)),
            "rules": copy.copy(self.rules),
            "_state": self._state.fork(),
        }
        vars(twin).update(vars(self) | own_parts)
        if self._progress is not None:
            twin._progress = self._progress.copy()
        return twin

    def __copy__(self) -> Self:
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.fork()

    def __getstate__(self) -> dict[str, Any]:
        """Return the task and what the episode has done. The environment and the seed are left out."""
        saved = vars(self) | {"task": PickledTask.of(self.task), "_state": self._state.snapshot()}
        del saved["_template"]
        return saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        """Start the task again, and apply what the episode had done."""
        vars(self).update(saved)
        self.task = saved["task"].load()
        self._template = task_template(self.task)
        self._state = self._template.state.restarted()

        snapshot = saved["_state"]
        if snapshot.seed_fingerprint != self._state.seed_fingerprint:
            what = "its seed compiles to another database than when this episode was pickled."
            fix = "Use the same versions of mcpyard and SQLite, and a generator that is repeatable."
            raise InputError(Problem(what, fix, self.task.location))
        self._state.restore(snapshot)

    def _run(self, call: Call) -> Reply:
        """Apply the task's rules to a call and run it. Fill in the call's record, and return the reply."""
        refusal = self.rules.charge(call.tool)
        if refusal is not None:
            call.error = refusal.reason
            return Reply(refusal.message, outcome="refused")
        if call.tool == WAIT_TOOL and self.task.wait:
            reply = self.dialogue.wait(call.arguments)
            call.result = reply.as_result()
            return reply
        if call.tool not in self._state.environment.catalog.tools:
            call.error = f"Unknown tool: {call.tool:.200}"
            return Reply(call.error, outcome="protocol_error")
        if not isinstance(call.arguments, dict):
            call.error = "The arguments must be a JSON object."
            return Reply(call.error, outcome="protocol_error")

        reply = self._state.call(call.tool, call.arguments)
        call.step = call.number
        call.changes = reply.changes
        call.bug = reply.bug
        call.result = reply.as_result()
        return reply


def _try_out_checks(task: Task) -> bool:
    """Play the task's solution, and return whether the checks ran on that episode without a crash."""
    if not has_checkers(task):
        return True

    reference = Episode(task)
    try:
        reply = reference.play()
    except ScriptError:
        reply = ""
    reference.respond(reply)
    return try_out_checks(task, reference._evidence(reply), reference.inspector)
