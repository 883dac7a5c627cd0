"""Mutation testing of a task's grader: what is right must pass, and what is nearly right must not."""

from collections.abc import Iterator
from itertools import islice

from mcpyard.authoring.advice import Adviser
from mcpyard.authoring.argument_mutants import argument_mutants
from mcpyard.authoring.argument_values import ArgumentValues
from mcpyard.authoring.chosen_keys import solution_state
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.holes import CheckReport, Hole, is_accepted, misspelt_acceptances
from mcpyard.authoring.mutant_player import MutantPlayer
from mcpyard.authoring.mutants import MutantGroup, Requirement
from mcpyard.authoring.order_mutants import order_mutants
from mcpyard.authoring.playing import play_script
from mcpyard.authoring.reply_mutants import reply_mutants
from mcpyard.authoring.solution import PlayedSolution, study_solution
from mcpyard.authoring.step_mutants import extra_write_mutants, idle_mutants, step_mutants
from mcpyard.authoring.unpinned import unpinned_columns
from mcpyard.grader.other_checks import check_calls
from mcpyard.grader.wording import change_line
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script
from mcpyard.task import Task


def mutant_groups(solution: PlayedSolution) -> Iterator[MutantGroup]:
    """Yield every group of mutants. A new kind of mutant is a generator that is added here."""
    values = ArgumentValues(solution)
    yield from idle_mutants(solution)
    yield from reply_mutants(solution)
    for index in solution.writes:
        yield from step_mutants(solution, index)
        yield from argument_mutants(solution, index, values)
    yield from extra_write_mutants(solution, values)
    yield from order_mutants(solution)


async def find_holes(runtime: Runtime, task: Task) -> CheckReport:
    """Test a task's grader with its solution and that solution's mutants."""
    script = task.script or Script()
    first = await play_script(runtime, task, script)
    second = await play_script(runtime, task, script)
    if hole := _solution_hole(first, second):
        return CheckReport(task, [hole])

    solution = await study_solution(runtime, task, first)
    player = MutantPlayer(runtime, solution)
    test = MutationTest(player, solution, await solution_state(player, solution))
    for group in mutant_groups(solution):
        await test.try_group(group)
    return test.report()


def _solution_hole(first: Result, second: Result) -> Hole | None:
    """Return what makes the solution unfit to compare mutants with, given two results of it."""
    if first.bugs:
        what = f"a tool crashed:\n{first.bugs[0].rstrip()}\n"
        fix = "Correct the tool."
    elif first.status != "passed" or first.ending_detail:
        reasons = first.reasons or [first.ending_detail]
        what = "\n".join(["the solution fails.", *reasons, ""])
        fix = "Correct it or the checks. `mcpyard check --draft` writes expectations from it."
    elif first.state_hash != second.state_hash or second.status != "passed":
        differences = [change_line(change) for change in second.changes if change not in first.changes]
        reasons = differences[:3] or second.reasons
        what = "\n".join(["the solution ends otherwise the second time.", *reasons, ""])
        fix = "Take time and chance from `ctx`, and keep state in tables."
    else:
        return None
    return Hole("solution", what, fix, ("solution",))


class MutationTest:
    """Plays groups of mutants, judges each by its `Requirement`, and keeps the tally."""

    def __init__(self, player: MutantPlayer, solution: PlayedSolution, right_state: ComparableState) -> None:
        self._player = player
        self._solution = solution
        self._task = solution.task
        self._right_state = right_state
        self._right_fingerprint = right_state.fingerprint()
        self._adviser = Adviser(solution.task, right_state)

        self._holes: list[Hole] = []
        self._group_names: set[str] = set()
        self._effective_groups: set[str] = set()
        self._killed_states: set[bytes] = set()
        self._killed_idle_mutants = 0
        self._passed_reorderings = 0
        self._untried_tools: list[str] = []
        self._has_reply_hole = False

    async def try_group(self, group: MutantGroup) -> None:
        """Play a group's mutants until one shows a hole, or enough have been killed."""
        self._group_names.add(group.name)
        match group.requirement:
            case Requirement.SCORES_ZERO:
                hole = await self._try_idle_mutants(group)
            case Requirement.REJECTS_REPLY:
                hole = await self._try_wrong_replies(group)
            case Requirement.FAILS_IF_STATE_DIFFERS:
                hole = await self._try_mistakes(group)
            case Requirement.PASSES_IF_STATE_IS_SAME:
                hole = await self._try_reorderings(group)

        if hole is not None:
            self._holes.append(hole)
        if group.extra_tool is not None and group.name not in self._effective_groups:
            self._untried_tools.append(group.extra_tool)

    def report(self) -> CheckReport:
        """Return the report on the groups that have been tried."""
        task = self._task
        unpinned = unpinned_columns(self._solution, self._right_state, self._adviser, self._effective_groups)
        found = self._holes + unpinned
        possible_names = self._group_names | {hole.name for hole in found}

        holes = [hole for hole in found if not is_accepted(task, hole)]
        return CheckReport(
            task,
            holes=holes + misspelt_acceptances(task, possible_names),
            accepted=[hole for hole in found if is_accepted(task, hole)],
            killed=self._killed_idle_mutants + len(self._killed_states),
            reorderings=self._passed_reorderings,
            untried=self._untried_tools,
        )

    async def _try_idle_mutants(self, group: MutantGroup) -> Hole | None:
        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if result.score:
                what = f"{mutant.description} scores {result.score:.3g}."
                return self._adviser.idle_hole(group.name, what, result.score)
            self._killed_idle_mutants += 1
        return None

    async def _try_wrong_replies(self, group: MutantGroup) -> Hole | None:
        if self._has_reply_hole:  # One loose check would show in several groups.
            return None
        if group.control is not None:
            result = await self._player.play(group.control)
            if result.status == "passed":
                return None

        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if result.status == "passed":
                self._has_reply_hole = True
                fix = "Match the whole number, with `number` or `contains`."
                return Hole(group.name, f"{mutant.description} passes.", fix, group.where)
        return None

    async def _try_mistakes(self, group: MutantGroup) -> Hole | None:
        enough_kills = self._enough_kills(group)
        killed: set[bytes] = set()
        for mutant in islice(group.mutants, self._solution.max_mutants):
            result = await self._player.play_if_guess_works(mutant)
            if result is None:
                continue

            state = ComparableState(self._right_state.facts, mutant.steps, result)
            fingerprint = state.fingerprint()
            if fingerprint == self._right_fingerprint:
                continue

            self._effective_groups.add(group.name)
            if result.status == "passed":
                return self._adviser.wrong_state_hole(group.name, f"{mutant.description} passes.", state)

            self._killed_states.add(fingerprint)
            killed.add(fingerprint)
            if len(killed) == enough_kills:
                break
        return None

    async def _try_reorderings(self, group: MutantGroup) -> Hole | None:
        for mutant in islice(group.mutants, self._solution.max_mutants):
            result = await self._player.play_if_guess_works(mutant)
            if result is None or result.ending_detail:
                continue

            state = ComparableState(self._right_state.facts, mutant.steps, result)
            if state.fingerprint() != self._right_fingerprint:
                continue

            if result.status == "passed":
                self._passed_reorderings += 1
            elif self._keeps_required_order(result):
                headline = f"{mutant.description} ends in the same rows, but fails."
                what = "\n".join([headline, *result.reasons[:3], ""])
                fix = "Leave generated ids and times out of the checks, and tie rows together with `ref`."
                return Hole(group.name, what, fix, group.where)
        return None

    def _keeps_required_order(self, result: Result) -> bool:
        return all(check_calls(check, result.calls).passed for check in self._task.calls)

    def _enough_kills(self, group: MutantGroup) -> int:
        """Return after how many different wrong states the rest of a group is skipped."""
        max_mutants = self._solution.max_mutants

        # Few wrong episodes fit through an allowance or a range, so such a task gets every guess.
        has_range = any(rule.count.min != rule.count.max for rule in self._task.expect)
        if group.is_exhaustive or has_range or self._task.allow:
            return max_mutants
        return max(max_mutants // 10, 2) + group.extra_kills
