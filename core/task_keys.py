"""The keys of a task, with their types and defaults. Nothing here reads a file."""

import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, Field, JsonValue
from pydantic.json_schema import SkipJsonSchema

from mcpyard.answers import AnswerCheck
from mcpyard.checks import (
    Acceptance,
    Allowance,
    CallCheck,
    EvidenceCheck,
    Expectation,
    PythonCheck,
    ReplyCheck,
    Scored,
    SqlCheck,
)
from mcpyard.conversation_keys import MAX_ENTRIES, Event, Trigger, Turn, TurnChecks, UserKeys, parse_time
from mcpyard.documents import StrictModel
from mcpyard.errors import Where
from mcpyard.faults import Fault
from mcpyard.judges import MAX_JUDGES, JudgeCheck
from mcpyard.object_sources import BenchmarkSource, ObjectSource
from mcpyard.script import Script, Step
from mcpyard.sources import Source
from mcpyard.transcript import MESSAGE_TOOL, MESSAGE_TOOL_NOTE

DEFAULT_NAME = "task"
DEFAULT_CLOCK = datetime(2026, 1, 1, 9, tzinfo=UTC)
MAX_NAME_BYTES = 255
MAX_PROMPT_LENGTH = 30_000
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
"""The Unicode categories of control characters, surrogates, and line and paragraph separators."""


def _check_name(name: str) -> str:
    """Refuse a name that can't be one folder of a run, or one line of its output."""
    if name in ("", ".", "..") or "/" in name:
        raise ValueError(f"{name!r} can't be a folder's name, as a task's must. Rename the task.")
    if any(unicodedata.category(character) in _UNPRINTABLE for character in name):
        raise ValueError(f"{name!r} holds a control character. Rename the task.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"longer than {MAX_NAME_BYTES} bytes. Rename the task.")
    return name


class Limits(StrictModel):
    """What the agent, its calls and the checks may use."""

    seconds: float = Field(default=300, gt=0, le=86_400, description="The agent is stopped after this long.")
    calls: int = Field(default=200, ge=0, description="Tool calls, refused ones included.")
    request_bytes: int = Field(default=2**20, ge=1024, le=4 * 2**20)
    result_bytes: int = Field(default=8 * 2**20, ge=1024, le=64 * 2**20)
    call_seconds: float = Field(default=5, gt=0, le=600, description="CPU time for one call of a tool.")
    check_seconds: float = Field(default=5, gt=0, le=600, description="CPU time for one SQL or Python check.")

    @property
    def budget_refusal(self) -> str:
        """What the agent is told when it has no calls left."""
        return f"The budget of {self.calls} tool calls is used up."


class Generation(StrictModel):
    """What to ask of the environment's generator."""

    size: int = Field(ge=1, le=10**7)
    seed: int = Field(default=0, description="The same number gives the same rows.")


class TaskKeys(StrictModel):
    """What a task says. `Task` adds where it came from, its seed, its files and its checksums."""

    # The schema is for task files, whose name is the file's stem.
    name: SkipJsonSchema[Annotated[str, AfterValidator(_check_name)]] = DEFAULT_NAME
    format: Literal[1] = 1
    prompt: str = Field(min_length=1, max_length=MAX_PROMPT_LENGTH, pattern=r"^[^\x00]*$")
    environment: Source = Field(description="A bundled name, a Python file, a server, or a list of them.")
    seed: Any = Field(default={}, description="Each table's rows, or the file or folder that holds them.")
    generate: Generation | None = Field(default=None, description="Generated rows, to which `seed` adds.")
    seed_hash: str | None = Field(
        default=None, pattern=r"^[0-9a-f]{12,64}$", description="How the compiled seed's hash must start."
    )
    clock: Annotated[AwareDatetime, BeforeValidator(parse_time)] = Field(
        default=DEFAULT_CLOCK, description="The time at which an episode starts."
    )
    tags: list[str] = []
    family: Annotated[str, AfterValidator(_check_name)] | None = Field(
        default=None, description="Tasks of one family are alike, so splits and intervals treat them as one."
    )
    tools: list[str] | None = Field(
        default=None, description="The only tools that the agent may see and call."
    )
    limits: Limits = Limits()
    faults: list[Fault] = Field(default=[], description="What the gateway does to disturb calls.")
    expect: list[Expectation] = []
    expect_solution: bool = Field(
        default=False, description="In place of `expect`: the state must end as the solution's does."
    )
    allow: list[Allowance] = []
    answer: AnswerCheck | None = Field(default=None, description="The value that the reply must give.")
    evidence: list[EvidenceCheck] = Field(
        default=[], description="Facts that tools must have shown the agent."
    )
    reply: list[ReplyCheck] = []
    said: list[ReplyCheck] = Field(default=[], description="Checks on all of the agent's messages, joined.")
    calls: list[CallCheck] = []
    sql: list[SqlCheck] = []
    python: list[PythonCheck] = []
    judge: list[JudgeCheck] = Field(
        default=[], max_length=MAX_JUDGES, description="Questions that a model answers about the transcript."
    )
    partial_credit: bool = Field(default=False, description="Score the share of checks that pass, by weight.")
    accept: list[Acceptance] = []
    solution: list[Step] | None = None
    solution_reply: JsonValue = None
    opening: TurnChecks | None = Field(default=None, description="The tools and checks of the prompt's turn.")
    turn: list[Turn] = Field(default=[], max_length=MAX_ENTRIES)
    user: UserKeys | None = None
    event: list[Event] = Field(default=[], max_length=MAX_ENTRIES)
    wait: bool = Field(default=False, description="Give the agent the tool `wait`, which jumps the clock.")

    @classmethod
    def _known_keys(cls) -> list[str]:
        return [key for key in super()._known_keys() if key != "name"]  # A task file may not have one.

    @property
    def environment_kind(self) -> str:
        """Which kind of deployment starts the environment: "own", "server", "objects" or "composite"."""
        if isinstance(self.environment, str):
            return "own"
        if isinstance(self.environment, list):
            return "composite"
        if isinstance(self.environment, ObjectSource):
            return "objects"
        return "server"

    @property
    def is_benchmark(self) -> bool:
        """Whether the task is one of someone else's benchmark, whose own grader gives the score."""
        return isinstance(self.environment, BenchmarkSource)

    @property
    def full_prompt(self) -> str:
        """The message that every kind of agent gets: the prompt, and how to give a typed answer."""
        if self.answer is None:
            return self.prompt
        return f"{self.prompt.rstrip()}\n\n{self.answer.instruction}"

    @property
    def one_shot_prompt(self) -> str:
        """The message for an agent that gets only one, and so must reach the user through a tool."""
        if not self.has_user:
            return self.full_prompt
        return f"{self.full_prompt.rstrip()}\n\n{MESSAGE_TOOL_NOTE}"

    @property
    def checks_reply(self) -> bool:
        """Whether the task has a typed answer or a reply check. A Python check may read the reply too."""
        return self.answer is not None or bool(self.reply or self.said)

    @property
    def placed_checks(self) -> list[tuple[Where, Scored]]:
        """Each check of any kind, with its place in the task."""
        found: list[tuple[Where, Scored]] = []
        if self.answer is not None:
            found.append((("answer",), self.answer))
        for key in ("expect", "evidence", "reply", "said", "calls", "sql", "python", "judge"):
            for index, check in enumerate(getattr(self, key)):
                found.append(((key, index), check))
        return found

    @property
    def script(self) -> Script | None:
        """The reference solution, if there is one. By default it replies with the typed answer.

        It covers every turn. A step of `message_user` ends each but the last.
        """
        if self.solution is None:
            return None

        *earlier_turns, (_, last_steps, last_reply) = self.solution_parts
        calls: list[Step] = []
        for _, steps, reply in earlier_turns:
            message = "Done." if reply is None else reply
            if not isinstance(message, str):
                message = {"$join": [message]}  # This makes text of any value.
            calls += [*steps, Step(tool=MESSAGE_TOOL, arguments={"message": message})]
        if last_reply is None and self.answer is not None:
            last_reply = self.answer.line
        return Script(calls=[*calls, *last_steps], reply=last_reply)

    @property
    def solution_parts(self) -> list[tuple[Where, list[Step], JsonValue]]:
        """The place, the steps and the reply of each turn's solution."""
        parts: list[tuple[Where, list[Step], JsonValue]] = [((), self.solution or [], self.solution_reply)]
        for index, turn in enumerate(self.turn):
            parts.append((("turn", index), turn.solution, turn.solution_reply))
        return parts

    @property
    def queries(self) -> list[tuple[Where, str]]:
        """Each SQL query, with its place in the task."""
        found: list[tuple[Where, str]] = []
        for index, sql_check in enumerate(self.sql):
            found.append((("sql", index, "query"), sql_check.query))
        for index, python_check in enumerate(self.python):
            if python_check.query:
                found.append((("python", index, "query"), python_check.query))
        if self.is_conversation:
            found += self._conversation_queries()
        return found

    @property
    def counterfactuals(self) -> list[tuple[Where, str]]:
        """Each SQL statement that makes a fact false, with its place in the task."""
        found: list[tuple[Where, str]] = []
        for index, check in enumerate(self.evidence):
            if check.otherwise is not None:
                found.append((("evidence", index, "otherwise"), check.otherwise))
        return found

    @property
    def programs(self) -> list[tuple[Where, PythonCheck]]:
        """Each Python function that the task names, with its place: the checks, and the user."""
        found: list[tuple[Where, PythonCheck]] = []
        for index, check in enumerate(self.python):
            found.append((("python", index), check))
        for where, turn in self.turns:
            for index, check in enumerate(turn.python):
                found.append(((*where, "python", index), check))
        if self.user is not None and self.user.program is not None:
            found.append((("user",), self.user.program))
        return found

    # The conversation

    @cached_property
    def is_conversation(self) -> bool:
        """Whether an episode is more than a prompt, the agent's calls and one reply."""
        return self.has_user or self.wait or bool(self.event) or self.opening is not None

    @property
    def has_user(self) -> bool:
        """Whether the user may speak again after the prompt."""
        return bool(self.turn) or self.user is not None or any(event.say for event in self.event)

    @property
    def user_tools(self) -> list[str]:
        return [] if self.user is None else self.user.tools

    @cached_property
    def turns(self) -> list[tuple[Where, TurnChecks]]:
        """Each turn of a conversation with its place in the task, starting with the prompt's."""
        if not self.is_conversation:
            return []
        found: list[tuple[Where, TurnChecks]] = [(("opening",), self.opening or TurnChecks())]
        return found + [(("turn", index), turn) for index, turn in enumerate(self.turn)]

    @cached_property
    def turn_rules(self) -> list["TaskKeys"]:
        """Each turn's checks as the keys of a task, so that they are tested and graded as a task's are."""
        found = []
        for _, turn in self.turns:
            keys = {key: getattr(turn, key) or [] for key in TurnChecks.model_fields if key != "tools"}
            found.append(TaskKeys.model_construct(None, partial_credit=self.partial_credit, **keys))
        return found

    @property
    def triggers(self) -> list[tuple[Where, Trigger]]:
        """Each event, fact and rule, with its place in the task."""
        found: list[tuple[Where, Trigger]] = [
            (("event", index), each) for index, each in enumerate(self.event)
        ]
        if self.user is not None:
            found += [(("user", "fact", index), fact) for index, fact in enumerate(self.user.fact)]
            found += [(("user", "rule", index), rule) for index, rule in enumerate(self.user.rule)]
        return found

    def tools_in_turn(self, number: int, known: Iterable[str]) -> list[str]:
        """Return which of an environment's tools the agent has in a turn."""
        allowed = self.tools
        if self.turns and self.turns[number][1].tools is not None:
            allowed = self.turns[number][1].tools
        return [
            name for name in known if name not in self.user_tools and (allowed is None or name in allowed)
        ]

    def _conversation_queries(self) -> list[tuple[Where, str]]:
        found: list[tuple[Where, str]] = []
        for (where, _), rules in zip(self.turns, self.turn_rules, strict=True):
            found += [((*where, *place), sql) for place, sql in rules.queries]
        for where, trigger in self.triggers:
            if trigger.when is not None:
                found.append(((*where, "when"), trigger.when))
        if self.user is not None and self.user.query:
            found.append((("user", "query"), self.user.query))
        return found
