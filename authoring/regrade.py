"""`mcpyard regrade`: score saved episodes against their tasks as those are now."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from mcpyard.authoring.conversations import repeat_agent
from mcpyard.authoring.saved_runs import (
    MASKED,
    StateNotRestored,
    executed_calls,
    saved_tasks,
    without_call_rules,
    without_faults,
    without_judges,
)
from mcpyard.changes import state_hash
from mcpyard.env_server.judging import judged_again
from mcpyard.errors import Notify, YardError
from mcpyard.interfaces import AgentAnswer
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result, source_of
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Verdict


@dataclass(frozen=True)
class RegradedEpisode:
    """An episode's result before and after. If `new` is an error, the run's folder still holds `old`."""

    old: Result
    new: Result
    setup_changed: bool
    """Whether an agent would now meet another prompt, environment, limit, tool list or fault."""

    @property
    def verdict_changed(self) -> bool:
        if self.new.status == "error":
            return False
        if self.new.status != self.old.status:
            return True
        # A saved score may have been rounded otherwise in its last digit.
        return not math.isclose(self.new.score or 0, self.old.score or 0, rel_tol=1e-12)


@dataclass(frozen=True)
class RegradeSummary:
    """How many episodes now have each status, and how many verdicts changed."""

    counts: Counter[str]
    changed_verdicts: int


async def regrade_run(
    path: Path,
    *,
    replacements: Sequence[Task | str],
    sandbox: SandboxChoice,
    notify: Notify,
    on_episode: Callable[[RegradedEpisode], None],
) -> RegradeSummary:
    """Regrade a run's episodes, and save each result that differs. No agent runs."""
    folder = RunFolder.open(path)
    tasks = saved_tasks(folder, replacements)
    playable = [without_judges(without_faults(task)) for task in tasks.values()]

    counts: Counter[str] = Counter()
    changed_verdicts = 0
    async with await Runtime.without_agents(playable, sandbox, notify) as runtime:
        await runtime.prepare(playable)  # A wrong task is refused before any verdict is replaced.
        with folder.locked():
            for name, results in groupby(folder.results(), key=lambda result: result.task):
                async with aclosing(TaskRegrader(runtime, tasks[name], folder)) as regrader:
                    for old in results:
                        regraded = await regrader.regrade(old)
                        on_episode(regraded)
                        counts[regraded.new.status] += 1
                        if regraded.verdict_changed:
                            changed_verdicts += 1
    return RegradeSummary(counts, changed_verdicts)


class TaskRegrader:
    """Regrades the saved episodes of one task."""

    def __init__(self, runtime: Runtime, task: Task, folder: RunFolder) -> None:
        self._runtime = runtime
        self._task = task
        self._playable_task = without_call_rules(task)
        self._folder = folder
        self._stack = AsyncExitStack()
        self._shared_episode: RunningEpisode | None = None

    async def aclose(self) -> None:
        await self._stack.aclose()

    async def regrade(self, old: Result) -> RegradedEpisode:
        """Grade a saved result again and save the new one, unless the episode can't be judged."""
        setup_changed = self._task.setup_checksum != old.setup_checksum
        if old.state_hash is None:  # It ended in an error before its state was read.
            return RegradedEpisode(old, old, setup_changed)

        try:
            verdict = await judged_again(self._runtime, self._task, old, await self._grade(old))
            new = self._with_verdict(old, verdict)
            if new != old:
                self._folder.save(new)
        except YardError as error:
            new = old.model_copy()
            new.set_error(f"Not regraded, and left as it was. {error}", retryable=False)
        return RegradedEpisode(old, new, setup_changed)

    async def _grade(self, saved: Result) -> Verdict:
        """Grade the saved changes, calls and reply. Calls are played again only for SQL to see the state."""
        if _reads_masked_part(self._task, saved):
            raise YardError(MASKED)
        if self._task.answer is not None and not saved.prompt.endswith(self._task.answer.instruction):
            raise YardError("The task now asks for its answer in a form that this agent was not told of.")

        # One episode serves all results that need no state, because a foreign server is slow to start.
        if self._shared_episode is None:
            episode = self._runtime.episode(self._playable_task)
            self._shared_episode = await self._stack.enter_async_context(episode)
        if self._shared_episode.state.seed_hash != saved.seed_hash:
            raise YardError("The task's seed has changed, so this episode is not an attempt at it.")

        evidence = Evidence(saved.changes, saved.calls, saved.reply, transcript=saved.transcript)
        if not self._task.queries:
            return await self._shared_episode.grade(evidence)

        async with self._runtime.episode(self._playable_task) as episode:
            await _restore_state(episode, saved)
            return await episode.grade(replace(evidence, turn_queries=episode.dialogue.progress.turn_queries))

    def _with_verdict(self, saved: Result, verdict: Verdict) -> Result:
        checksum = self._task.checksum
        if self._task.setup_checksum != saved.setup_checksum:
            # The episode must not pass for an attempt at the task as it is now.
            checksum = hashlib.sha256(f"{checksum}{saved.setup_checksum}".encode()).hexdigest()

        update = {"task_checksum": checksum, "task_source": source_of(self._task), "retryable": False}
        result = saved.model_copy(update=update)
        result.set_verdict(verdict)
        return result


async def _restore_state(episode: RunningEpisode, saved: Result) -> None:
    """Bring a fresh episode to the state in which a saved one ended."""
    if episode.task.is_conversation:
        await repeat_agent(episode, saved)
        await episode.dialogue.close(AgentAnswer(ending="stopped"))
    else:
        for call in executed_calls(saved):
            await episode.call(call.tool, call.arguments)
    final = await episode.state.finish()
    if state_hash(episode.state.seed_hash, final.changes) != saved.state_hash:
        raise StateNotRestored


def _reads_masked_part(task: Task, saved: Result) -> bool:
    """Return whether grading would depend on a part of the record in which a secret was masked."""
    if saved.masked and (task.python or task.is_conversation or task.is_benchmark):
        return True
    if "calls" in saved.masked and (task.calls or task.evidence or task.queries):
        return True
    if "reply" in saved.masked and task.checks_reply:
        return True
    return "changes" in saved.masked
