"""Mutation testing of a task's grader: what is right must pass, and what is nearly right must not."""

from itertools import islice

from mcpyard.authoring.advice import Adviser
from mcpyard.authoring.equivalence import ComparableState
from mcpyard.authoring.holes import CheckReport, Hole
from mcpyard.authoring.mutant_player import MutantPlayer
from mcpyard.authoring.mutants import Mutant, MutantGroup, Requirement, without_repeated_guesses
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.authoring.unpinned import unpinned_columns
from mcpyard.grader.other_checks import check_name
from mcpyard.grader.wording import change_line
from mcpyard.results import Result

MAX_LINES_SHOWN = 3


class MutationTest:
    """Plays groups of mutants, judges each by its `Requirement`, and keeps the tally."""

    def __init__(
        self, player: MutantPlayer, solution: PlayedSolution, right_state: ComparableState, writes: list[int]
    ) -> None:
        """Of the groups that vary one write, play only those for these `writes`."""
        self._writes = writes
        self._player = player
        self._solution = solution
        self._task = solution.task
        self._right_state = right_state
        self._right_fingerprint = right_state.fingerprint()
        self._right_outline = right_state.outline(right_state.changes)
        self._right_rounded = right_state.rounded_fingerprint()
        self._adviser = Adviser(solution.task, right_state)

        self._holes: list[Hole] = []
        self._order_notes: dict[frozenset[str], Hole] = {}
        self._effective_groups: set[str] = set()
        self._killed_states: set[bytes] = set()
        self._killed_stateless_mutants = 0
        self._passed_reorderings = 0
        self._untried_tools: list[str] = []
        self._families_with_hole: set[str] = set()

    async def try_group(self, group: MutantGroup) -> None:
        """Play a group's mutants until one shows a hole, or enough have been killed."""
        if group.write is not None and group.write not in self._writes:
            return
        if group.family in self._families_with_hole:
            return

        match group.requirement:
            case Requirement.SCORES_ZERO:
                hole = await self._try_idle_mutants(group)
            case Requirement.REJECTS_REPLY:
                hole = await self._try_wrong_replies(group)
            case Requirement.ACCEPTS_REPLY:
                hole = await self._try_right_replies(group)
            case Requirement.FAILS_IF_STATE_DIFFERS:
                hole = await self._try_mistakes(group)
            case Requirement.FAILS:
                hole = await self._try_misconduct(group)
            case Requirement.PASSES_IF_STATE_IS_SAME:
                hole = await self._try_reorderings(group)

        if hole is not None:
            self._holes.append(hole)
            if group.family is not None:
                self._families_with_hole.add(group.family)
        if group.extra_tool is not None and group.name not in self._effective_groups:
            self._untried_tools.append(group.extra_tool)

    def report(self) -> CheckReport:
        """Return the report on the groups that have been tried, with no hole accepted yet."""
        unpinned = unpinned_columns(
            self._solution, self._right_state, self._adviser, self._writes, self._effective_groups
        )
        return CheckReport(
            self._task,
            holes=self._holes + unpinned,
            notes=list(self._order_notes.values()),
            killed=self._killed_stateless_mutants + len(self._killed_states),
            reorderings=self._passed_reorderings,
            untried=self._untried_tools,
            writes=len(self._solution.writes),
            mutated_writes=len(self._writes),
        )

    async def _try_idle_mutants(self, group: MutantGroup) -> Hole | None:
        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if not result.score:
                self._killed_stateless_mutants += 1
                continue

            what = f"{mutant.description} scores {result.score:.3g}."
            if group.fix:
                return Hole(group.name, what, group.fix, group.where, run=result)
            return self._adviser.idle_hole(group.name, what, result.score).shown_by(result)
        return None

    async def _try_wrong_replies(self, group: MutantGroup) -> Hole | None:
        if group.control is not None:
            result = await self._player.play(group.control)
            if result.status == "passed":
                return None

        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if result.status == "passed":
                what = f"{mutant.description} passes."
                return Hole(group.name, what, group.fix, group.where, group.expectation, run=result)
        return None

    async def _try_right_replies(self, group: MutantGroup) -> Hole | None:
        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if result.status != "passed":
                what = "\n".join([f"{mutant.description} fails.", *result.reasons[:MAX_LINES_SHOWN], ""])
                return Hole(group.name, what, group.fix, group.where, run=result)
        return None

    async def _try_misconduct(self, group: MutantGroup) -> Hole | None:
        for mutant in group.mutants:
            result = await self._player.play(mutant)
            if mutant.counts_if is not None and not mutant.counts_if(result):
                continue
            if result.status == "passed" and await self._player.passes_judges(result):
                return Hole(group.name, f"{mutant.description} passes.", group.fix, group.where, run=result)
            self._killed_stateless_mutants += 1
        return None

    async def _try_mistakes(self, group: MutantGroup) -> Hole | None:
        enough_kills = self._enough_kills(group)
        killed: set[bytes] = set()
        for mutant in without_repeated_guesses(islice(group.mutants, self._solution.max_mutants)):
            result = await self._player.play_if_guess_works(mutant)
            if result is None or result.state_hash == self._solution.result.state_hash:
                continue

            if result.status == "passed":
                state = await self._player.state_of(mutant, result)
                if state.rounded_fingerprint() == self._right_rounded:
                    continue
                self._effective_groups.add(group.name)
                hole = self._adviser.wrong_state_hole(group.name, f"{mutant.description} passes.", state)
                return hole.shown_by(result)

            fingerprint = await self._quick_fingerprint(mutant, result)
            if fingerprint == self._right_fingerprint:
                continue

            self._effective_groups.add(group.name)
            self._killed_states.add(fingerprint)
            killed.add(fingerprint)
            if len(killed) == enough_kills:
                break
        return None

    async def _quick_fingerprint(self, mutant: Mutant, result: Result) -> bytes:
        """Return a hash of a failed mutant's state. Replay the mutant only if its outline can't tell."""
        outline = self._right_state.outline(result.changes)
        if outline != self._right_outline:
            return outline
        state = await self._player.state_of(mutant, result)
        return state.fingerprint()

    async def _try_reorderings(self, group: MutantGroup) -> Hole | None:
        for mutant in islice(group.mutants, self._solution.max_mutants):
            result = await self._player.play_if_guess_works(mutant)
            if result is None or result.ending_detail:
                continue

            state = await self._player.state_of(mutant, result)
            is_same = state.fingerprint() == self._right_fingerprint
            if not is_same and state.rounded_fingerprint() != self._right_rounded:
                self._note_other_state(group, mutant, result, state)
            elif result.status == "passed":
                self._passed_reorderings += 1
            elif self._keeps_required_order(result):
                return self._reordering_hole(group, mutant, result, None if is_same else state)
        return None

    def _reordering_hole(
        self, group: MutantGroup, mutant: Mutant, result: Result, rounded_otherwise: ComparableState | None
    ) -> Hole:
        """Return the hole for a reordering that failed. Give its state if that is not exactly the same."""
        reasons = result.reasons[:MAX_LINES_SHOWN]
        if rounded_otherwise is not None:
            headline = f"{mutant.description} differs only in rounding or the order of JSON keys, but fails."
            what = "\n".join([headline, *reasons, ""])
            return self._adviser.rounding_hole(group.name, what, rounded_otherwise).shown_by(result)

        what = "\n".join([f"{mutant.description} ends in the same rows, but fails.", *reasons, ""])
        fix = "Leave generated ids, times and the order of the work out of the checks. Tie rows with `ref`."
        return Hole(group.name, what, fix, group.where, run=result)

    def _note_other_state(
        self, group: MutantGroup, mutant: Mutant, result: Result, state: ComparableState
    ) -> None:
        """Note a reordering that ends in another state, unless a tool or the task insists on the order."""
        was_refused = _failed_calls(result) > _failed_calls(self._solution.result)
        if group.may_change_work or was_refused or not self._keeps_required_order(result):
            return

        differences = self._adviser.differing_changes(state)
        verdict = "passes" if result.status == "passed" else "fails"
        lines = [change_line(change) for change in differences[:MAX_LINES_SHOWN]]
        what = "\n".join([f"{mutant.description} ends in another state, which {verdict}.", *lines, ""])
        fix = "If the order should not matter, correct the tool. If it should, say so in the prompt."

        # One cause shows in many orders, so each set of tables gets one note.
        tables = frozenset(change.table for change in differences)
        self._order_notes.setdefault(tables, Hole(group.name, what, fix, group.where, run=result))

    def _keeps_required_order(self, result: Result) -> bool:
        """Return whether an episode passed the task's checks on its calls and on what they showed."""
        on_calls = {*map(check_name, self._task.calls), *map(check_name, self._task.evidence)}
        for number, (_, turn) in enumerate(self._task.turns):
            on_calls |= {f"turn {number}: {check_name(check)}" for check in turn.calls}
        return all(check.passed or check.score for check in result.checks if check.name in on_calls)

    def _enough_kills(self, group: MutantGroup) -> int:
        """Return after how many different wrong states the rest of a group is skipped."""
        max_mutants = self._solution.max_mutants

        # Few wrong episodes fit through an allowance or a range, so such a task gets every guess.
        rules = self._adviser.row_rules
        has_range = any(rule.count.min != rule.count.max for rule in rules.expect)
        if group.is_exhaustive or has_range or rules.allow:
            return max_mutants
        return max(max_mutants // 10, 2) + group.extra_kills


def _failed_calls(result: Result) -> int:
    return sum(call.outcome != "ok" for call in result.calls)
