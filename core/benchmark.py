"""The interface of someone else's benchmark. This module needs only the standard library.

An adapter runs in the Python that has the benchmark, in a sandbox with no network. See docs/benchmarks.md.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mcpyard.objects import ObjectEnvironment

Party = Literal["agent", "user"]

JUDGE_LEFT_OUT = "judge-left-out"
"""The tag of a task whose `grade` lacks a part that the benchmark has a model judge."""


@dataclass(frozen=True)
class Action:
    """A tool call. In an `Attempt` it has the text that the tool returned."""

    tool: str
    arguments: dict[str, Any]
    by: Party = "agent"
    result: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Speech:
    """A message of the user or the agent."""

    text: str
    by: Party = "agent"


@dataclass(frozen=True)
class BenchmarkTurn:
    """What the user says, and the reference calls and reply that answer it."""

    say: str
    calls: Sequence[Action] = ()
    reply: str = "Done."


@dataclass(frozen=True)
class BenchmarkUser:
    """A user whom a model plays, after the task's first message."""

    model: str
    """The model that the benchmark uses by default."""
    instructions: str
    """The model's whole system message."""
    stop_markers: Sequence[str]
    """A message that holds one of these ends the conversation."""
    tools: Sequence[str] = ()
    """The tools that only the user may call."""


@dataclass(frozen=True)
class BenchmarkTask:
    """One task. A task with a model user has one turn, whose calls may include the user's."""

    id: str
    turns: Sequence[BenchmarkTurn]
    user: BenchmarkUser | None = None
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class Attempt:
    """A finished episode."""

    state: Any
    """The final state. Read it during `grade`, and neither change it nor keep it."""
    turns: Sequence[Sequence[Action | Speech]]
    """What happened, in order. Each turn starts with a message of the user."""
    is_cut_short: bool = False
    """Whether the episode ended while the user was still there: the agent quit, or met a limit."""

    @property
    def events(self) -> list[Action | Speech]:
        """All messages and calls, in order."""
        events: list[Action | Speech] = []
        for turn in self.turns:
            events += turn
        return events

    @property
    def actions(self) -> list[Action]:
        """All calls, in order."""
        return [event for event in self.events if isinstance(event, Action)]

    @property
    def reply(self) -> str:
        """The agent's last message."""
        for event in reversed(self.events):
            if isinstance(event, Speech) and event.by == "agent":
                return event.text
        return ""


@dataclass(frozen=True)
class Grade:
    """What a benchmark's own grader says. Only a score of 1 passes."""

    score: float
    reason: str = ""
    scores: Mapping[str, bool] = field(default_factory=dict)
    """Named scores, such as whether an attack succeeded."""


class Benchmark(ABC):
    """An adapter. It is made with the text after the colon: `tau2:retail` makes `Tau2("retail")`."""

    packages: Sequence[str] = ()
    """The packages that hold the benchmark. They give its version, and no agent may see them."""
    data_folders: Sequence[str] = ()
    """Further folders that hold its tasks."""

    def __init__(self, part: str) -> None:
        self.part = part

    @abstractmethod
    def tasks(self) -> Iterable[BenchmarkTask]:
        """Return the tasks."""

    @abstractmethod
    def start(self, task: BenchmarkTask) -> ObjectEnvironment:
        """Return a task's tools and seed. Tasks that get the same object share the seed's memory."""

    @abstractmethod
    def grade(self, task: BenchmarkTask, attempt: Attempt) -> Grade:
        """Ask the benchmark's own grader."""
