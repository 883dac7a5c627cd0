"""Test an environment's invariants on the seed and after every call, and find few calls that break one."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcpyard.authoring.holes import Hole
from mcpyard.authoring.playing import literal_step, script_of
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.calls import Call, Reply
from mcpyard.changes import Row
from mcpyard.errors import PermanentError, ScriptError
from mcpyard.grader.wording import show_row
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Step, play_async

MAX_SHRINKING_PLAYS = 100
"""This bounds the search for a shorter script, where a long one is really needed."""
MAX_CALLS_SHOWN = 20


@dataclass(frozen=True)
class Violation:
    """A script that breaks an invariant, its calls up to that moment, and the rows that show it."""

    steps: list[Step]
    calls: list[Call]
    rows: list[Row]


class InvariantWatch:
    """Keeps the violations that one solution and its mutants run into."""

    def __init__(self, runtime: Runtime, solution: PlayedSolution) -> None:
        self._runtime = runtime
        self._solution = solution
        self._queries = solution.catalog.invariants
        self._broken_by_seed: dict[str, list[Row]] = {}
        self._violations: dict[str, dict[str, Violation]] = {name: {} for name in self._queries}
        """For each invariant, the shortest violation that ends with each tool."""

    @property
    def hole_names(self) -> list[str]:
        return [f"invariant:{name}" for name in self._queries]

    async def watch_solution(self) -> None:
        """Test the seed and the solution's calls. A mutant that starts from a fork skips some of those."""
        if not self._queries:
            return

        async with self._runtime.episode(self._solution.task) as episode:
            for name in self._queries:
                if rows := await self._offending_rows(episode, name):
                    self._broken_by_seed[name] = rows
            if self._solution.task.is_conversation:  # No mutant of that starts from a fork.
                return
            for call in self._solution.result.calls:
                await episode.call(call.tool, call.arguments)
                if call.changes:
                    await self.after_write(episode, self._solution.steps)

    async def after_write(self, episode: RunningEpisode, steps: list[Step]) -> None:
        """Test every invariant on an open episode that is playing these steps."""
        if not episode.calls:
            return

        tool = episode.calls[-1].tool
        for name, by_tool in self._violations.items():
            is_known = tool in by_tool and len(by_tool[tool].calls) <= len(episode.calls)
            if is_known or name in self._broken_by_seed:
                continue
            if rows := await self._offending_rows(episode, name):
                by_tool[tool] = Violation(steps, list(episode.calls), rows)

    async def holes(self) -> list[Hole]:
        """Return a hole for each invariant that was broken."""
        holes = []
        for name, by_tool in self._violations.items():
            if name in self._broken_by_seed:
                what = _in_words("the seed breaks it.", [], self._broken_by_seed[name])
                holes.append(Hole(f"invariant:{name}", what, "Correct the seed or the invariant.", ("seed",)))
            elif by_tool:
                shrunk = [await self._shrunk(name, violation) for violation in by_tool.values()]
                holes.append(_hole(name, min(shrunk, key=lambda violation: len(violation.calls))))
        return holes

    async def _shrunk(self, name: str, violation: Violation) -> Violation:
        """Return a violation with as few calls as can be found."""
        # Steps come first, because a `$from` follows an id that moves when an earlier call is left out.
        violation = await self._without_needless_steps(name, violation)
        steps = [literal_step(call.tool, call.arguments) for call in violation.calls]
        return await self._without_needless_steps(name, Violation(steps, violation.calls, violation.rows))

    async def _without_needless_steps(self, name: str, violation: Violation) -> Violation:
        """Leave out ever smaller runs of steps, for as long as the rest still break the invariant."""
        size = max(len(violation.steps) // 2, 1)
        start = 0
        has_shrunk = False
        for _ in range(MAX_SHRINKING_PLAYS):
            if start >= len(violation.steps):
                if size == 1 and not has_shrunk:
                    break
                size = max(size // 2, 1)
                start = 0
                has_shrunk = False

            shorter = await self._violation(name, violation.steps[:start] + violation.steps[start + size :])
            if shorter is None:
                start += size
            else:
                violation = shorter
                has_shrunk = True
        return violation

    async def _violation(self, name: str, steps: list[Step]) -> Violation | None:
        """Play steps from the seed, and stop at the first call that breaks an invariant, if one does."""
        task = self._solution.task
        rows: list[Row] = []
        async with self._runtime.episode(task) as episode:
            episode.rehearse()

            async def call(tool: str, arguments: dict[str, Any]) -> Reply:
                reply = await episode.call(tool, arguments)
                rows.extend(await self._offending_rows(episode, name))
                if rows:
                    raise ScriptError("The invariant is broken.")
                return reply

            with suppress(ScriptError):
                await play_async(script_of(steps), task.full_prompt, call)
            return Violation(steps, list(episode.calls), rows) if rows else None

    async def _offending_rows(self, episode: RunningEpisode, name: str) -> list[Row]:
        finding = await episode.state.query(self._queries[name])
        if finding.crash:
            raise PermanentError(f"The query of the invariant {name!r} failed: {finding.crash}")
        return list(finding.value)


def _hole(name: str, violation: Violation) -> Hole:
    calls = violation.calls
    headline = "this call breaks it:" if len(calls) == 1 else f"these {len(calls)} calls break it:"
    fix = f"Make {calls[-1].tool} refuse such a call, or correct the invariant."
    return Hole(f"invariant:{name}", _in_words(headline, calls, violation.rows), fix, ("environment",))


def _in_words(headline: str, calls: list[Call], rows: list[Row]) -> str:
    lines = [headline]
    if len(calls) > MAX_CALLS_SHOWN:
        lines.append(f"… {len(calls) - MAX_CALLS_SHOWN} earlier calls")
    for call in calls[-MAX_CALLS_SHOWN:]:
        lines.append(f"{call.tool} {json.dumps(call.arguments, ensure_ascii=False):.300}")
    lines += [f"Its query gives {show_row(row)}" for row in rows]
    return "\n".join([*lines, ""])
