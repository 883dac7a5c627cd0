"""What `check` reports about a task, and how the task's `[[accept]]` entries apply to that."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from mcpyard.errors import Where, format_path, suggest
from mcpyard.results import Result, Status
from mcpyard.task import Task


@dataclass(frozen=True)
class Hole:
    """A wrong episode that the grader passes, or a right one that it fails. A note has the same form."""

    name: str
    """What `[[accept]]` calls it, such as "argument:1.item"."""
    what: str
    """What went wrong, in a sentence."""
    fix: str
    where: Where = ()
    """The key of the task to point at."""
    expectation: str = ""
    """TOML that would close the hole."""
    run: Result | None = field(default=None, compare=False, repr=False, kw_only=True)
    """The episode that shows the hole, if one does."""

    def shown_by(self, run: Result) -> "Hole":
        return replace(self, run=run)


@dataclass(frozen=True)
class CheckReport:
    """The outcome of `check` for one task."""

    task: Task
    holes: list[Hole] = field(default_factory=list)
    accepted: list[Hole] = field(default_factory=list)
    killed: int = 0
    """How many wrong episodes failed, counting each final state once."""
    reorderings: int = 0
    """How many right episodes in another order passed."""
    untried: list[str] = field(default_factory=list)
    """The tools that were never tried as an extra write, because no guessed arguments changed the state."""
    error: str = ""
    """Why the task could not be checked, if it couldn't."""
    notes: list[Hole] = field(default_factory=list)
    """What is worth a look, but may be meant. Notes don't affect the status."""
    writes: int = 0
    """How many of the solution's calls changed the state."""
    mutated_writes: int = 0
    """How many of those calls had mutants. In a long solution, only a sample does."""

    @property
    def is_sampled(self) -> bool:
        return self.mutated_writes < self.writes

    @property
    def status(self) -> Status:
        if self.error:
            return "error"
        if self.holes:
            return "failed"
        return "passed"

    def place_of(self, hole: Hole) -> str:
        """Return the file and line that a hole or a note is about."""
        document = self.task.origin.document
        if document is None:
            return self.task.location
        return f"{document.path}:{self.task.line(hole.where)}"

    def line(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        reasons = [f"{hole.name}: {hole.what}" for hole in self.holes]
        if self.error:
            reasons = [self.error]

        sampled = None
        if self.is_sampled:
            sampled = {"writes": self.mutated_writes, "of": self.writes}

        return {
            "task": self.task.name,
            "status": self.status,
            "reasons": reasons,
            "holes": [self._hole_as_json(hole) for hole in self.holes],
            "accepted": [hole.name for hole in self.accepted],
            "killed": self.killed,
            "reorderings": self.reorderings,
            "untried": self.untried,
            "notes": [self._hole_as_json(note) for note in self.notes],
            "sampled": sampled,
        }

    def _hole_as_json(self, hole: Hole) -> dict[str, Any]:
        fields = asdict(replace(hole, run=None))
        del fields["run"]
        return fields | {"where": format_path(hole.where), "line": self.task.line(hole.where)}


def with_acceptances(report: CheckReport, possible_names: Collection[str]) -> CheckReport:
    """Return a report with its task's `[[accept]]` entries applied to the holes and the notes.

    `possible_names` names every hole that `check` looked for. An entry that matches none of them is
    misspelt, and becomes a hole itself.
    """
    task = report.task
    found = [*report.holes, *report.notes]
    found_names = {hole.name for hole in found}
    misspelt = _misspelt_acceptances(task, found_names.union(possible_names))
    return replace(
        report,
        holes=[hole for hole in report.holes if not is_accepted(task, hole)] + misspelt,
        notes=[note for note in report.notes if not is_accepted(task, note)],
        accepted=[hole for hole in found if is_accepted(task, hole)],
    )


def is_accepted(task: Task, hole: Hole) -> bool:
    """Return whether one of the task's `[[accept]]` entries names the hole."""
    return any(_matches(entry.hole, hole.name) for entry in task.accept)


def _misspelt_acceptances(task: Task, possible_names: Collection[str]) -> list[Hole]:
    """Return a hole for each `[[accept]]` entry that matches no name that a hole could have."""
    holes = []
    for index, entry in enumerate(task.accept):
        if not any(_matches(entry.hole, name) for name in possible_names):
            fix = suggest(entry.hole, sorted(possible_names))
            holes.append(Hole("accept", f"no hole can be called {entry.hole!r}.", fix, ("accept", index)))
    return holes


def _matches(pattern: str, name: str) -> bool:
    """Match a glob in which `[` is literal, because names such as `argument:1.lines[2]` contain it."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))
