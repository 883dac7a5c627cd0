"""What a task may ask of an episode: rows, calls, the reply, the final state, or a function's opinion."""

import sys
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mcpyard.changes import Kind
from mcpyard.documents import StrictModel
from mcpyard.matchers import Expected, Matcher, matchers_in

Columns = dict[str, Expected]
ScoreName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
_KEYS_OF_KIND = {"added": ["row"], "changed": ["where", "to"], "removed": ["where"]}


class Span(StrictModel):
    """A range of counts, with both ends included."""

    min: int = Field(default=0, ge=0)
    max: int = Field(default=sys.maxsize, ge=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("`min` is more than `max`. Correct one of them.")
        return self


def _span(value: Any) -> Any:
    """Read a plain number as the range that holds only that number."""
    if isinstance(value, dict | Span):
        return value
    if type(value) is not int or value < 0:
        raise ValueError("not a count. Give a whole number, or a range such as { min = 1, max = 3 }.")
    return Span(min=value, max=value)


Count = Annotated[Span, BeforeValidator(_span, json_schema_input_type=int | Span)]


class Scored(StrictModel):
    """The keys that every kind of check has."""

    name: str | None = Field(default=None, description="What results call it, and what a `ref` starts with.")
    weight: float = Field(
        default=1, ge=1e-6, le=1e6, description="With `partial_credit`: its share of the score."
    )
    required: bool = Field(default=False, description="With `partial_credit`: failing it scores 0.")
    score: ScoreName | None = Field(
        default=None, description="The named score that it counts for, in place of the main one."
    )

    @property
    def credit(self) -> float:
        """What passing earns. A check that earns nothing must pass."""
        return 0 if self.required else self.weight


class Ordered(Scored):
    """The keys of a check on something that must happen before certain calls."""

    before: str | list[str] = Field(default=[], description="These tools may not succeed until then.")

    @property
    def later_tools(self) -> list[str]:
        """`before` as a list."""
        return [self.before] if isinstance(self.before, str) else self.before


class Rows(StrictModel):
    """A description of some added, changed or removed rows of one table."""

    added: str | None = None
    changed: str | None = None
    removed: str | None = None
    row: Columns = Field(default={}, description="With `added`: the new row. Columns not named are free.")
    where: Columns = Field(default={}, description="With `changed` or `removed`: the row as it was.")
    to: Columns = Field(default={}, description="With `changed`: the new values. No other column may change.")
    count: Count = Span(min=1, max=1)

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        """Refuse keys that don't go together."""
        if [self.added, self.changed, self.removed].count(None) != 2:
            raise ValueError("give exactly one of `added`, `changed` and `removed`, with a table's name.")

        keys = _KEYS_OF_KIND[self.kind]
        given = self.model_fields_set & {"row", "where", "to"}
        stray = given - set(keys)
        if stray:
            raise ValueError(f"`{min(stray)}` doesn't go with `{self.kind}`. Use `{'` and `'.join(keys)}`.")
        if self.kind == "changed" and not self.to:
            raise ValueError("`changed` needs `to`, with the new values.")
        return self

    @cached_property
    def kind(self) -> Kind:
        if self.added is not None:
            return "added"
        if self.changed is not None:
            return "changed"
        return "removed"

    @cached_property
    def table(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def columns(self) -> dict[str, Columns]:
        """All that is asked of the columns, by the key that asks it."""
        return {"row": self.row, "where": self.where, "to": self.to}

    @cached_property
    def refers_to(self) -> set[str]:
        """The names of the expectations that a `ref` in these columns refers to."""
        inside = matchers_in(self.columns)
        return {matcher.ref.partition(".")[0] for _, matcher in inside if matcher.ref}


class Expectation(Rows, Scored):
    """Rows that the agent must add, change or remove."""

    @model_validator(mode="after")
    def _asks_for_a_row(self) -> Self:
        if self.count.min < 1:
            raise ValueError("`count` must be at least 1. Other changes fail anyway, unless under [[allow]].")
        return self


class Allowance(Rows):
    """Rows that the agent may add, change or remove. `count` is the most."""

    count: Count = Span()

    @model_validator(mode="after")
    def _asks_for_nothing(self) -> Self:
        if self.count.min not in (0, self.count.max):
            raise ValueError("an allowance has no `min`. Move it to [[expect]].")
        return self


class ReplyCheck(Matcher, Scored):
    """What the agent must say."""

    @property
    def credit(self) -> float:
        """What passing earns. Not saying something earns nothing, or silence would earn a score."""
        return 0 if self.tests.keys() == {"not"} else super().credit


class CallCheck(Ordered):
    """Calls that the agent must make, or with `count = 0` must not try."""

    tool: str | list[str] = Field(default=[], description="One tool or several. By default, any.")
    arguments: Columns = {}
    count: Count = Span(min=1)
    outcome: Literal["ok", "failed", "any"] | None = Field(
        default=None,
        description="Which calls count. By default `ok`, but `any` when `count` has only a `max`.",
    )

    @property
    def tools(self) -> list[str]:
        """`tool` as a list."""
        return [self.tool] if isinstance(self.tool, str) else self.tool

    @property
    def credit(self) -> float:
        """What passing earns. Not making a call earns nothing, or doing nothing would earn a score."""
        return super().credit if self.count.min else 0


class EvidenceCheck(Ordered):
    """A fact that a tool's result must have shown the agent."""

    fact: str = Field(min_length=1, description="The fact in words, for results.")
    otherwise: str | None = Field(
        default=None,
        min_length=1,
        description="SQL that makes the fact false. A result shows the fact if it would then differ.",
    )
    result: Matcher | None = Field(default=None, description="What a result that shows the fact looks like.")

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if (self.otherwise is None) == (self.result is None):
            raise ValueError("give either `otherwise`, with SQL that makes the fact false, or `result`.")
        return self

    @property
    def credit(self) -> float:
        """What passing earns: nothing. So the check must pass, and words earn nothing without it."""
        return 0


class SqlCheck(Scored):
    """A query on the final state."""

    query: str
    returns: Expected | None = Field(default=None, description="Its one value.")
    rows: list[list[Expected]] | None = Field(default=None, description="Its rows, in order.")

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if (self.returns is None) == (self.rows is None):
            raise ValueError("give either `returns`, for one value, or `rows`.")
        return self


class PythonCheck(Scored):
    """A function that is given the evidence, and returns True, False or the reason for failing."""

    file: str = Field(pattern=r"\.py$", description="Beside the task.")
    function: str
    query: str | None = Field(default=None, description="Its rows on the final state are a second argument.")


class Acceptance(StrictModel):
    """A hole that `mcpyard check` finds, and that the author means to leave."""

    hole: str = Field(description="Its name, in which * stands for any text.")
    because: str = Field(min_length=1)
