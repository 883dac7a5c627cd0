"""Audit someone else's grader: play the mutants of a benchmark's reference calls against it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice

from mcpyard.authoring.audit_findings import AuditFinding, FindingKind, finding_kind
from mcpyard.authoring.audit_trials import Trial, try_steps
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.holes import CheckReport, with_acceptances
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement
from mcpyard.authoring.playing import play_script, script_of
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.benchmark import JUDGE_LEFT_OUT
from mcpyard.bridges.objects.deployment import ObjectEpisodeState
from mcpyard.errors import YardError
from mcpyard.grader.traces import Findings, Trace, TracedChange
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL

MUTANTS_PER_GROUP = 3
SAMPLE_ROWS = 20
MAX_LINES_SHOWN = 3


class PlayedReference(PlayedSolution):
    """A benchmark's reference calls. A message that asks the user for one of theirs counts as a write."""

    @cached_property
    def writes(self) -> list[int]:
        asks_user = self.task.user is not None
        indexes = []
        for index, call in enumerate(self.calls):
            if call.changes or (asks_user and call.tool == MESSAGE_TOOL):
                indexes.append(index)
        return indexes


async def audit_task(
    runtime: Runtime, task: Task, mutants_of: Callable[[PlayedSolution], Iterable[MutantGroup]]
) -> CheckReport:
    """Return the findings on one task of a benchmark: sure defects as holes, and all others as notes."""
    async with runtime.episode(task) as episode:
        assert isinstance(episode.state, ObjectEpisodeState)
        solution = await study_reference(runtime, task, episode.state)
        return await Audit(runtime, episode.state, solution).run(mutants_of(solution))


async def study_reference(runtime: Runtime, task: Task, state: ObjectEpisodeState) -> PlayedSolution:
    """Play a benchmark's reference calls, and gather what mutants are derived from."""
    result = await play_script(runtime, task, task.script or Script())
    catalog = (await runtime.deployment(task)).catalog
    sample = await state.first_rows(SAMPLE_ROWS)

    # Nothing in these states moves with a clock, so no experiment is needed to trace them.
    traced = [
        TracedChange(change, order, change.after or {}, []) for order, change in enumerate(result.changes)
    ]
    comparable = ComparableState(Trace(traced, len(traced), Findings({}, moves=0)), task.clock)
    return PlayedReference(task, result, catalog, sample, comparable, in_process=False)


def _read_only_tools(solution: PlayedSolution) -> set[str]:
    """Return the tools that are marked as read-only, and that changed nothing in the reference."""
    writers = {call.tool for call in solution.calls if call.changes}
    return solution.catalog.tools.keys() - solution.writing_tools.keys() - writers


class Audit:
    """The search for one task's findings. A quick trial finds each, and a whole episode confirms it."""

    _reference: Trial
    _skipped_tools: set[str]

    def __init__(self, runtime: Runtime, state: ObjectEpisodeState, solution: PlayedSolution) -> None:
        self.runtime = runtime
        self.state = state
        self.solution = solution
        self._killed = 0
        self._reorderings = 0
        self._findings: list[AuditFinding] = []

    async def run(self, groups: Iterable[MutantGroup]) -> CheckReport:
        task = self.solution.task
        whole = Mutant("the reference", self.solution.steps)
        if self.solution.result.status != "passed":
            return CheckReport(
                task, [self._finding("solution", FindingKind.REFERENCE_FAILS, whole, self.solution.result)]
            )

        self._skipped_tools = _read_only_tools(self.solution)
        self._reference = await self._try(whole)
        if not self._reference.passed:  # The grader wants to see those reads.
            self._skipped_tools = set()
            self._reference = await self._try(whole)

        names = []
        for group in groups:
            names.append(group.name)
            await self._try_group(group)

        report = CheckReport(task, killed=self._killed, reorderings=self._reorderings)
        holes = [finding for finding in self._findings if finding.kind.is_defect]
        notes = [finding for finding in self._findings if not finding.kind.is_defect]
        return with_acceptances(replace(report, holes=list(holes), notes=list(notes)), names)

    async def _try_group(self, group: MutantGroup) -> None:
        """Try a group's first mutants, until one shows a finding."""
        found = {finding.kind for finding in self._findings}
        if group.extra_tool is not None and FindingKind.EXTRA_WRITE in found:
            return

        for mutant in islice(group.mutants, MUTANTS_PER_GROUP):
            trial = await self._try(mutant)
            kind = finding_kind(group, trial, self._reference)
            if kind is None:
                self._count(group, trial)
                continue
            if kind is FindingKind.NOTHING_PASSES and JUDGE_LEFT_OUT in self.solution.task.tags:
                kind = FindingKind.LEFT_TO_JUDGE
            if kind.shows_each_place or kind not in found:
                self._findings.append(
                    self._finding(group.name, kind, mutant, await self._confirm(mutant, trial))
                )
            return

    def _count(self, group: MutantGroup, trial: Trial) -> None:
        if group.requirement is Requirement.PASSES_IF_STATE_IS_SAME:
            self._reorderings += trial.passed
        elif not trial.passed:
            self._killed += 1

    async def _try(self, mutant: Mutant) -> Trial:
        """Return a mutant's trial. It skips the reads that the grader ignores, as searches are slow."""
        steps = [step for step in mutant.steps if step.tool not in self._skipped_tools]
        return await try_steps(self.state, self.solution, self._script(replace(mutant, steps=steps)))

    async def _confirm(self, mutant: Mutant, trial: Trial) -> Result:
        """Return a mutant's result in an episode like any agent's, which must agree with its trial."""
        result = await play_script(self.runtime, self.solution.task, self._script(mutant))
        if (result.status == "passed") != trial.passed:
            raise YardError(f"The benchmark's grader gave two verdicts on {mutant.description}.")
        return result

    def _script(self, mutant: Mutant) -> Script:
        if mutant.reply is None:
            return script_of(mutant.steps, self.solution.result.reply)
        return script_of(mutant.steps, mutant.reply)

    def _finding(self, name: str, kind: FindingKind, mutant: Mutant, result: Result) -> AuditFinding:
        differences = [line for line in result.diff if not line.startswith("ok")]
        verb = "passes" if result.status == "passed" else "fails"
        lines = [f"{mutant.description} {verb}.", *result.reasons, *differences[:MAX_LINES_SHOWN]]
        script = self._script(mutant).model_dump(mode="json", exclude_defaults=True)
        return AuditFinding(name, "\n".join(lines), kind.meaning, kind=kind, script=script)
