"""Test a task's grader: what is right must pass, and what is nearly right must not."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from mcpyard.authoring.argument_values import Guesses
from mcpyard.authoring.drafting import draft
from mcpyard.authoring.equivalence import Likeness
from mcpyard.authoring.mutants import Family, Mutator, first_calls
from mcpyard.authoring.players import Player
from mcpyard.authoring.reply_mutants import misquotes
from mcpyard.changes import Row
from mcpyard.errors import Where, format_path, suggest
from mcpyard.grader.matching import read_changes
from mcpyard.grader.other_checks import check_calls
from mcpyard.grader.wording import change_line
from mcpyard.results import Result, Status
from mcpyard.script import Script
from mcpyard.task import Task

MAX_DRAFTED = 5


@dataclass(frozen=True)
class Hole:
    name: str
    what: str
    fix: str
    where: Where = ()
    expectation: str = ""
    """TOML that would close it."""


@dataclass
class Report:
    holes: list[Hole] = field(default_factory=list)
    accepted: list[Hole] = field(default_factory=list)
    killed: int = 0
    """Wrong runs that failed, each ending in a state of its own."""
    reorderings: int = 0
    """Right runs that passed."""
    untried: list[str] = field(default_factory=list)
    """Tools for which no guess made an extra write."""
    error: str = ""

    @property
    def status(self) -> Status:
        return "error" if self.error else "failed" if self.holes else "passed"

    def line(self, task: Task) -> dict[str, Any]:
        """What `--json` prints."""
        holes = [
            vars(h) | {"where": format_path(h.where), "line": task.document.line(h.where)} for h in self.holes
        ]
        return {
            "task": task.name,
            "status": self.status,
            "reasons": [self.error] if self.error else [f"{hole.name}: {hole.what}" for hole in self.holes],
            "holes": holes,
            "accepted": [hole.name for hole in self.accepted],
            "killed": self.killed,
            "reorderings": self.reorderings,
            "untried": self.untried,
        }


async def find_holes(player: Player) -> Report:
    task = player.task
    script = task.script or Script()
    solution = await player.play(script)
    if flaw := _flaw(solution, await player.play(script)):
        return Report([flaw])
    sample = await player.sample()
    trial = _Trial(player, sample, await likeness_of_solution(player, sample, solution), solution)
    report = await trial.run()
    found, report.holes = report.holes, []
    for hole in found:
        is_accepted = any(_names(each.hole, hole.name) for each in task.accept)
        (report.accepted if is_accepted else report.holes).append(hole)
    names = {"nothing", *trial.families, *(hole.name for hole in found)}
    for index, each in enumerate(task.accept):
        if not any(_names(each.hole, name) for name in names):
            what, fix = f"no hole can be called {each.hole!r}.", suggest(each.hole, sorted(names))
            report.holes.append(Hole("accept", what, fix, ("accept", index)))
    return report


async def likeness_of_solution(player: Player, sample: dict[str, list[Row]], solution: Result) -> Likeness:
    """A key looks generated, but is chosen if another argument changes it and nothing else."""
    script = player.task.script or Script()
    plain, chosen = Likeness(player, sample, script, solution), set()
    if not (keys := plain.generated_keys()):
        return plain
    ending = plain.ending()
    mutator = Mutator(player.task, player.catalog, solution, Guesses(sample, solution, player.task), 0)
    for family in mutator.families():
        if not family.name.startswith("argument:") or family.step is None:
            continue
        for _, steps in islice(family.mutants, 3):
            if await player.is_worth_playing(steps[: family.step + 1]):
                mutant = Script.model_construct(calls=steps, reply=solution.reply)
                other = Likeness(player, sample, mutant, await player.play(mutant))
                if other.ending() == ending:
                    chosen |= {
                        table for table, found in other.generated_keys().items() if found != keys[table]
                    }
                if len(other.changes) == len(plain.changes) and other.made == plain.made:
                    break
    return Likeness(player, sample, script, solution, chosen)


def _names(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _flaw(first: Result, second: Result) -> Hole | None:
    """What makes the solution unfit to measure anything against."""
    where = ("solution",)
    if first.bugs:
        return Hole("solution", f"a tool crashed:\n{first.bugs[0].rstrip()}\n", "Correct the tool.", where)
    if first.status != "passed" or first.ending_detail:
        reasons = "\n".join(first.reasons or [first.ending_detail])
        fix = "Correct it or the checks. `mcpyard check --draft` writes expectations from it."
        return Hole("solution", f"the solution fails.\n{reasons}\n", fix, where)
    if first.state_hash != second.state_hash or second.status != "passed":
        lines = [change_line(change) for change in second.changes if change not in first.changes][:3]
        what = "\n".join(["the solution ends otherwise the second time.", *(lines or second.reasons), ""])
        return Hole("solution", what, "Take time and chance from `ctx`, and keep state in tables.", where)
    return None


class _Trial:
    def __init__(
        self, player: Player, sample: dict[str, list[Row]], right: Likeness, solution: Result
    ) -> None:
        self._player, self._task, self._sample, self._solution = player, player.task, sample, solution
        self._right = right
        self._guesses = Guesses(sample, solution, self._task)
        self._right_ending = self._right.ending()
        self._takers = read_changes(self._task, solution.changes).takers
        self._seen = {self._right_ending}
        self._varied: set[str] = set()
        self._report = Report()
        self.families: list[str] = []

    async def run(self) -> Report:
        await self._try_nothing()
        if self._task.reply or self._task.python:
            await self._try_misquotes()
        mutator = Mutator(self._task, self._player.catalog, self._solution, self._guesses, self._player.tries)
        for family in mutator.families():
            self.families.append(family.name)
            await self._try(family)
        self._report.holes += {hole.name: hole for hole in self._unpinned()}.values()
        return self._report

    async def _try_nothing(self) -> None:
        replies = {"": "doing nothing"}
        if self._task.reply or self._task.python:
            replies |= {"Done.": 'only saying "Done."', self._task.prompt: "only repeating the prompt"}
        for reply, what in replies.items():
            if score := (await self._player.play(Script(reply=reply))).score:
                if self._solution.changes and score == 1:
                    fix, drafted = "Expect what the solution changes:", self._draft(range(len(self._takers)))
                elif score == 1:
                    fix, drafted = "Add a [[reply]] or [[calls]] check that only the real work can pass.", ""
                else:
                    fix, drafted = "Give `required = true` to each check that holds from the start.", ""
                self._report.holes.append(Hole("nothing", f"{what} scores {score:.3g}.", fix, (), drafted))
                return
            self._report.killed += 1

    async def _try_misquotes(self) -> None:
        """A check that asks for a number must ask for the right one."""

        async def passes(reply: str) -> bool:
            script = Script.model_construct(calls=self._task.solution or [], reply=reply)
            return (await self._player.play(script)).status == "passed"

        for misquote in misquotes(self._solution.reply):
            self.families.append(misquote.name)
            if await passes(misquote.vague):
                continue
            for slip, reply in misquote.wrong:
                if await passes(reply):
                    what = f"a reply with {slip} passes."
                    fix = "Match the whole number, with `number` or `contains`."
                    where = ("reply",) if self._task.reply else ("python",)
                    self._report.holes.append(Hole(misquote.name, what, fix, where))
                    return

    async def _try(self, family: Family) -> None:
        tries, endings = self._player.tries, set[bytes]()
        # Where a task leaves room, few wrong runs fit through it, so every guess is played.
        has_room = self._task.allow or any(rule.count.min != rule.count.max for rule in self._task.expect)
        may_hit_a_twin = self._guesses.twins and family.name.startswith("argument:")
        enough = tries if has_room or may_hit_a_twin else max(tries // 10, 2) + family.aimed
        where = () if family.step is None else ("solution", family.step)
        for what, steps in islice(family.mutants, tries):
            guessed = [] if family.must_work is None else steps[: family.must_work + 1]
            if guessed and not await self._player.is_worth_playing(guessed):
                continue
            # It claims the solution's success, so that only what it did can give it away.
            script = Script.model_construct(calls=steps, reply=self._solution.reply)
            result = await self._player.play(script)
            if family.must_work is not None:
                calls = first_calls(steps, result.calls)[family.must_work :]
                if not calls or not calls[0].changes:
                    continue
            likeness = Likeness(self._player, self._sample, script, result, self._right.chosen)
            if family.reorders:
                self._judge_reordering(family, what, result, likeness, where)
            elif (ending := likeness.ending()) != self._right_ending:
                self._varied.add(family.name)
                if result.status == "passed":
                    self._report.holes.append(Hole(family.name, f"{what} passes.", *self._advice(likeness)))
                    return
                self._report.killed += ending not in self._seen
                self._seen.add(ending)
                endings.add(ending)
                if len(endings) == enough:
                    return
        if not endings and family.name.startswith("extra:"):
            self._report.untried.append(family.name.removeprefix("extra:"))

    def _judge_reordering(
        self, family: Family, what: str, result: Result, likeness: Likeness, where: Where
    ) -> None:
        if likeness.ending() != self._right_ending or result.ending_detail:
            return
        if result.status == "passed":
            self._report.reorderings += 1
        elif all(check_calls(check, result.calls).passed for check in self._task.calls):
            what = "\n".join([f"{what} ends in the same rows, but fails.", *result.reasons[:3], ""])
            fix = "Leave generated ids and times out of the checks, and tie rows together with `ref`."
            self._report.holes.append(Hole(family.name, what, fix, where))

    def _advice(self, wrong: Likeness) -> tuple[str, Where, str]:
        """What the solution has and the mutant lacks is what to expect. Failing that, a rule is too wide."""
        for rounds in (0, 4):
            right, other = self._right.signatures(rounds), wrong.signatures(rounds)
            if Counter(right) != Counter(other):
                break
        lacking, surplus = Counter(right) - Counter(other), Counter(other) - Counter(right)
        if missing := [index for index, signature in enumerate(right) if signature in lacking]:
            return self._replace(self._takers[missing[0]] or 0)
        extra = next(index for index, signature in enumerate(other) if signature in surplus)
        if (rule := read_changes(self._task, wrong.changes).takers[extra] or 0) in self._takers:
            return self._replace(rule)
        place, line = self._place(rule), change_line(wrong.changes[extra])
        return f"Narrow or remove {format_path(place)}, which lets through {line}", place, ""

    def _replace(self, rule: int) -> tuple[str, Where, str]:
        place, taken = self._place(rule), [at for at, taker in enumerate(self._takers) if taker == rule]
        return f"In place of {format_path(place)}, this would catch it:", place, self._draft(taken)

    def _unpinned(self) -> Iterator[Hole]:
        """Where a tool took no other value, a column that copies the argument is a hole all the same."""
        task = self._task
        for at, call in enumerate(first_calls(task.solution or [], self._solution.calls)):
            written = [(change.table, change.key) for change in call.changes]
            fixed = (name for name in call.arguments if f"argument:{at + 1}.{name}" not in self._varied)
            given = [value for name in fixed if isinstance(value := call.arguments[name], str)]
            for change, taker in zip(self._solution.changes, self._takers, strict=True):
                if change.kind != "added" or (change.table, change.key) not in written or taker is None:
                    continue
                for column, value in (change.after or {}).items():
                    is_free = column not in [*task.expect, *task.allow][taker].row
                    if is_free and value in given and self._right.maker(change, column) is None:
                        what = f"call {at + 1} ({call.tool}) sets {column}, and no expectation pins it."
                        yield Hole(f"unpinned:{change.table}.{column}", what, *self._replace(taker))

    def _place(self, rule: int) -> Where:
        expected = len(self._task.expect)
        return ("expect", rule) if rule < expected else ("allow", rule - expected)

    def _draft(self, changes: Iterable[int]) -> str:
        entries = draft(self._right, changes).split("\n\n")
        more = [f"# … and {len(entries) - MAX_DRAFTED} more: see `mcpyard check --draft`.\n"]
        return "\n\n".join(entries[:MAX_DRAFTED] + more * (len(entries) > MAX_DRAFTED))
