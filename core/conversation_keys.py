"""What a task may say about its conversation: turns, the user, and events."""

import re
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from mcpyard.checks import Allowance, CallCheck, Expectation, PythonCheck, ReplyCheck, Scored, SqlCheck
from mcpyard.documents import StrictModel
from mcpyard.script import Step

MAX_MESSAGE_LENGTH = 30_000
MAX_ENTRIES = 200
"""The most turns, events, facts or rules that a task may have."""

Speech = Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE_LENGTH, pattern=r"^[^\x00]*$")]


def _checked_label(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        fix = "Start it with a letter or a digit, and use at most 64 of those, spaces, dots and dashes."
        raise ValueError(f"{name!r:.80} won't do as a name. {fix}")
    return name


Label = Annotated[str, AfterValidator(_checked_label)]


def parse_time(value: Any) -> Any:
    """Accept a time in ISO 8601, since JSON has no type for one."""
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        raise ValueError(f"{value!r:.60} is not a time. Write it like 2026-01-01T09:00:00Z.") from None


def _call_check(value: Any) -> Any:
    """Read a tool's name as the check that it has been called."""
    if isinstance(value, str):
        return {"tool": value}
    return value


class TurnChecks(StrictModel):
    """The tools of one turn, and the checks on what the agent did in it."""

    tools: list[str] | None = Field(default=None, description="In place of the task's `tools`.")
    expect: list[Expectation] | None = None
    allow: list[Allowance] | None = None
    reply: list[ReplyCheck] = []
    said: list[ReplyCheck] = []
    calls: list[CallCheck] = []
    sql: list[SqlCheck] = []
    python: list[PythonCheck] = []

    @property
    def grades_rows(self) -> bool:
        """Whether the turn's changes are graded by its own rules, and not by the task's."""
        return self.expect is not None or self.allow is not None


class Turn(TurnChecks):
    """A further message from the user, with the checks and the solution for what follows it."""

    say: Speech
    solution: list[Step] = []
    solution_reply: JsonValue = None


class Move(StrictModel):
    """What a user does next: some calls, then perhaps a message."""

    do: list[Step] = []
    say: Speech | None = None
    end: bool = Field(default=False, description="The user leaves once the agent has answered.")


class Trigger(StrictModel):
    """Something that happens when all of its conditions hold."""

    name: Label
    turn: int | None = Field(default=None, ge=0, description="Only in this turn. The prompt opens turn 0.")
    after: Annotated[
        CallCheck | None, BeforeValidator(_call_check, json_schema_input_type=str | CallCheck)
    ] = Field(default=None, description="A check that the agent's calls so far must pass.")
    when: str | None = Field(default=None, min_length=1, description="A query whose first value is true.")
    do: list[Step] = []
    say: Speech | None = None

    @field_validator("after")
    @classmethod
    def _is_not_scored(cls, check: CallCheck | None) -> CallCheck | None:
        if check is not None and check.model_fields_set & Scored.model_fields.keys():
            raise ValueError("a condition has no name, weight or score. Remove that key.")
        return check


class UserRule(Trigger):
    """What the user does, when the agent replies, if some conditions hold."""

    end: bool = Field(default=False, description="The user leaves once the agent has answered.")
    times: int = Field(default=1, ge=1, le=20, description="How often it may apply.")

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.say is None and not self.do and not self.end:
            raise ValueError("it does nothing. Give `say`, `do` or `end`.")
        return self


class UserFact(Trigger):
    """What the user says once, when the agent turns to them and some conditions hold."""

    say: Speech
    asked: list[Annotated[str, Field(pattern=r"\S")]] | None = Field(
        default=None,
        min_length=1,
        description="Words of which the message must hold one. By default, its wording doesn't matter.",
    )


class Event(Trigger):
    """Calls of the world, or words of the user, that come once some conditions hold."""

    at: int | AwareDatetime | None = Field(
        default=None, description="A time on the episode's clock, or seconds after its start."
    )

    @field_validator("at", mode="before")
    @classmethod
    def _is_a_time(cls, value: Any) -> Any:
        value = parse_time(value)
        is_aware = isinstance(value, datetime) and value.tzinfo is not None
        if value is not None and type(value) is not int and not is_aware:
            raise ValueError("not a time. Give whole seconds, or a time like 2026-01-01T09:00:00Z.")
        return value

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.turn is None and self.after is None and self.when is None and self.at is None:
            raise ValueError("it has no condition. Give `after`, `when`, `at` or `turn`.")
        if self.say is None and not self.do:
            raise ValueError("it does nothing. Give `do` or `say`.")
        return self

    def due(self, start: datetime) -> float | None:
        """Return `at` in seconds after the clock's start."""
        if isinstance(self.at, datetime):
            return (self.at - start).total_seconds()
        return self.at


class UserFunction(PythonCheck):
    """A function that plays the user. It is run as a check is, but returns the user's next move."""


class UserKeys(StrictModel):
    """Who the agent talks to: a script of facts and rules, a Python function, or a model."""

    tools: list[str] = Field(default=[], description="The user's own tools, which the agent can't see.")
    fact: list[UserFact] = Field(default=[], max_length=MAX_ENTRIES)
    rule: list[UserRule] = Field(default=[], max_length=MAX_ENTRIES)
    file: str | None = Field(default=None, pattern=r"\.py$", description="Beside the task.")
    function: str | None = None
    query: str | None = Field(default=None, description="Its rows are the function's second argument.")
    model: str | None = Field(default=None, min_length=1, description="The model that plays the user.")
    brief: Speech | None = Field(default=None, description="What only that model is told.")
    stop: list[Speech] | None = Field(
        default=None,
        min_length=1,
        description="The model's own end markers. `brief` is then all its instructions.",
    )
    max_messages: int = Field(
        default=30, ge=1, le=1000, description="How often a function or a model may answer the agent."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.file is None) != (self.function is None):
            raise ValueError("give `file` and `function` together.")
        if (self.model is None) != (self.brief is None):
            raise ValueError("give `model` and `brief` together.")
        if self.stop is not None and self.model is None:
            raise ValueError("`stop` is for a model. Give `model` and `brief`, or remove it.")
        if self.query is not None and self.file is None:
            raise ValueError("`query` is for a function. Give `file` and `function`, or remove it.")
        if self.file is not None and (self.model is not None or self.fact or self.rule):
            raise ValueError("a function is the whole user. Remove it, or the model, facts and rules.")
        return self

    @property
    def program(self) -> UserFunction | None:
        """The function that plays the user, if one does."""
        if self.file is None or self.function is None:
            return None
        return UserFunction(file=self.file, function=self.function, query=self.query)
