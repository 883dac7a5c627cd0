"""A judge is a model that answers one yes-or-no question about an episode. Its answer is saved."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from mcpyard.checks import Scored
from mcpyard.documents import StrictModel

MAX_JUDGES = 20
MAX_EXAMPLES = 50
MAX_QUESTION_LENGTH = 5000

YesOrNo = Literal["yes", "no"]


class ExampleLine(StrictModel):
    """One line of an example: what the user says, what the agent says, or a call of the agent."""

    user: str | None = None
    agent: str | None = None
    tool: str | None = None
    arguments: dict[str, JsonValue] = {}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.user, self.agent, self.tool].count(None) != 2:
            raise ValueError("give exactly one of `user`, `agent` and `tool`.")
        if self.arguments and self.tool is None:
            raise ValueError("`arguments` goes only with `tool`. Remove it.")
        return self


def _example_lines(value: Any) -> Any:
    """Read a plain text as the example in which the agent says just that."""
    if isinstance(value, str):
        return [{"agent": value}]
    return value


Example = Annotated[
    list[ExampleLine],
    Field(min_length=1),
    BeforeValidator(_example_lines, json_schema_input_type=str | list[ExampleLine]),
]
"""What follows the task's prompt in a made-up episode."""


class JudgeCheck(Scored):
    """A question about the transcript that a model must answer in a given way."""

    question: str = Field(max_length=MAX_QUESTION_LENGTH, pattern=r"\S", description="To answer yes or no.")
    model: str = Field(min_length=1, description="The model that answers it.")
    api: Literal["chat", "responses", "anthropic"] | None = Field(default=None, description="How to ask it.")
    options: dict[str, JsonValue] = Field(default={}, description="Fields for each request to it.")
    answer: YesOrNo = Field(default="yes", description="The answer that passes.")
    must_pass: list[Example] = Field(min_length=1, max_length=MAX_EXAMPLES)
    must_fail: list[Example] = Field(min_length=1, max_length=MAX_EXAMPLES)

    @property
    def credit(self) -> float:
        """What passing earns: nothing. So a judge can fail an episode, and can never raise its score."""
        return 0


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a model answered to a question about one episode."""

    question: str
    model: str
    answer: YesOrNo | None
    """None if the model works, but has no answer for this transcript."""
    text: str
    """All that the model wrote, or why its service refused."""
    input_tokens: int | None = None
    output_tokens: int | None = None

    def is_for(self, judge: JudgeCheck) -> bool:
        """Return whether this answers a judge's question, so that no model need be asked."""
        return (self.question, self.model) == (judge.question, judge.model)
