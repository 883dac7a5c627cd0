"""What the grader is given, and what it decides."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.judges import Judgement
from mcpyard.transcript import Entry

AnswerStatus = Literal["right", "wrong", "missing", "malformed"]


@dataclass(frozen=True, slots=True)
class Finding:
    """The value that a query or a Python check returned, or else why it crashed."""

    value: Any = None
    crash: str | None = None


@dataclass(frozen=True, slots=True)
class Evidence:
    """Everything about an episode that a score can depend on."""

    changes: Sequence[Change]
    calls: Sequence[Call] = ()
    reply: str = ""
    queries: Mapping[str, Finding] = field(default_factory=dict)
    """The rows that each of the task's queries gave on the final state."""
    functions: Sequence[Finding] = ()
    """What each of the task's Python checks returned."""
    counterfactuals: Mapping[str, Finding] = field(default_factory=dict)
    """For each `otherwise` statement, the number of the first call that showed its fact, or None."""
    transcript: Sequence[Entry] = ()
    """The messages, and the calls of the user and the world. It is empty without a conversation."""
    turn_queries: Sequence[Mapping[str, Finding]] = ()
    """The rows that a turn's queries gave at its end, for each turn that another followed."""

    def as_json(self) -> str:
        """Return the evidence as JSON, for a check in another process."""
        return json.dumps(asdict(self), default=str)


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that the task asks for, and whether it held."""

    name: str
    passed: bool
    reason: str = ""
    weight: float = 0
    """Its share under partial credit. A check with no weight must pass for any score."""
    crashed: bool = False
    answer: AnswerStatus | None = None
    """For the check of a typed answer, what the reply's answer came to."""
    score: str | None = None
    """The named score that it counts for, in place of the main one."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """An episode's score, with the checks that it rests on."""

    score: float
    checks: list[Check]
    write_diff: Callable[[], list[str]] = field(default=list, repr=False, compare=False)
    score_checks: list[Check] = field(default_factory=list)
    """The checks of named scores. They are not among `checks`, and can't fail the episode."""
    judgements: Sequence[Judgement] = ()
    """What the task's judges answered."""

    @property
    def scores(self) -> dict[str, float]:
        """Each named score: 1 if all of its checks passed, and otherwise 0."""
        scores: dict[str, float] = {}
        for check in self.score_checks:
            name = str(check.score)
            scores[name] = min(scores.get(name, 1.0), float(check.passed))
        return scores

    @property
    def answer(self) -> AnswerStatus | None:
        """What the reply's answer came to, or None if the task has no typed answer."""
        for check in [*self.checks, *self.score_checks]:
            if check.answer is not None:
                return check.answer
        return None

    @property
    def diff(self) -> list[str]:
        """The episode's changes as text. It is written on demand, as a trainer never reads it."""
        return self.write_diff()

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def reasons(self) -> list[str]:
        """Why each failed check failed."""
        return [check.reason for check in self.checks if not check.passed]

    @property
    def crashes(self) -> list[str]:
        """Why each crashed check crashed."""
        return [check.reason for check in [*self.checks, *self.score_checks] if check.crashed]
