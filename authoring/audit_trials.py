"""Have a benchmark's grader judge a script in one request, which costs far less than an episode."""

from dataclasses import dataclass
from typing import Any

from mcpyard.bridges.objects.deployment import ObjectEpisodeState
from mcpyard.calls import Call, Reply
from mcpyard.changes import Change
from mcpyard.script import Script, play_sync
from mcpyard.task import Task
from mcpyard.verdict import Evidence


@dataclass(frozen=True)
class Trial:
    """What a script came to."""

    score: float
    changes: list[Change]
    results: list[list[str]]
    """For each turn, the sorted hashes of its calls' results."""
    refusals: int = 0
    crashed: bool = False

    @property
    def passed(self) -> bool:
        return self.score == 1


async def try_steps(state: ObjectEpisodeState, task: Task, script: Script) -> Trial:
    """Return the trial of a script whose steps use no result of an earlier one."""
    finding = await state.ask_benchmark(task, _planned_record(task, script))
    if finding.crash:
        return Trial(0, [], [], crashed=True)

    found = finding.value
    results = []
    refusals = 0
    for turn in found["outcomes"]:
        results.append(sorted(outcome["result"] for outcome in turn))
        refusals += sum(outcome["failed"] for outcome in turn)
    return Trial(found["score"], [Change(**change) for change in found["changes"]], results, refusals)


def _planned_record(task: Task, script: Script) -> Evidence:
    """Return the record that a script will leave, without results and changes."""
    calls: list[Call] = []

    def note(tool: str, arguments: dict[str, Any]) -> Reply:
        calls.append(Call(len(calls) + 1, tool, arguments, step=len(calls) + 1))
        return Reply("")

    return Evidence([], calls, play_sync(script, task.full_prompt, note))
