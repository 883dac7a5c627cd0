"""All that a person has done in the console. The page keeps it, and sends it whole with each request."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from mcpyard.answers import AnswerCheck
from mcpyard.checks import Acceptance, EvidenceCheck
from mcpyard.conversation_keys import MAX_MESSAGE_LENGTH, Speech
from mcpyard.documents import StrictModel

MAX_MOVES = 500


class CallMove(StrictModel):
    """The agent calls a tool."""

    kind: Literal["call"]
    tool: str
    arguments: dict[str, JsonValue] = {}


class ReplyMove(StrictModel):
    """The agent says something to the user, perhaps with a typed answer."""

    kind: Literal["reply"]
    text: str = Field(default="", max_length=MAX_MESSAGE_LENGTH)
    answer: AnswerCheck | None = None

    @property
    def message(self) -> str:
        if self.answer is None:
            return self.text
        return f"{self.text}\n\n{self.answer.line}".lstrip()


class TurnMove(StrictModel):
    """The user, who had nothing more to say, opens a further turn."""

    kind: Literal["turn"]
    say: Speech


class Loosening(StrictModel):
    """Words that are enough, in place of a text that the solution wrote."""

    text: str
    contains: str = Field(pattern=r"\S")


class Playthrough(StrictModel):
    """The moves that were played, the choices for the new task, and the rows to show."""

    prompt: str = ""
    moves: list[Annotated[CallMove | ReplyMove | TurnMove, Field(discriminator="kind")]] = Field(
        default=[], max_length=MAX_MOVES
    )
    name: str = ""
    evidence: list[EvidenceCheck] = []
    accept: list[Acceptance] = []
    loosened: list[Loosening] = []
    table: str = ""
    search: str = Field(default="", max_length=200)

    @property
    def added_turns(self) -> list[dict[str, JsonValue]]:
        return [{"say": move.say} for move in self.moves if isinstance(move, TurnMove)]
