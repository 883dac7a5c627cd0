"""The versioned record of an episode."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field

from mcpyard import __version__
from mcpyard.calls import Call
from mcpyard.changes import Change
from mcpyard.checks import ScoreName
from mcpyard.errors import InputError
from mcpyard.judges import Judgement
from mcpyard.masking import Mask
from mcpyard.model_log import Message, SavedCount, count_tokens
from mcpyard.task import Task
from mcpyard.task_sources import BUNDLED_TASKS, Entry
from mcpyard.transcript import Entry as TranscriptEntry
from mcpyard.verdict import AnswerStatus, Check, Verdict

Status = Literal["passed", "failed", "error"]
Ending = Literal[
    "replied", "crashed", "timed_out", "out_of_calls", "out_of_turns", "out_of_tokens", "flooded", "stopped"
]

PROMPT_CUT = (
    "The model's service seems to have cut the prompt: it counted no more tokens for a longer conversation. "
    "Give the model a larger context, as OLLAMA_CONTEXT_LENGTH does for Ollama."
)


class Result(BaseModel):
    """An episode's status, score and reasons, with all that they rest on."""

    format: Literal[1] = 1
    task: str
    family: str | None = None
    attempt: int = 1
    status: Status = "error"
    score: float | None = Field(default=None, ge=0, le=1)
    reasons: list[str] = Field(default_factory=list)
    scores: dict[ScoreName, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """The task's named scores, which have no part in `score` or `status`."""
    answer: AnswerStatus | None = None
    """What the reply's answer came to, if the task has a typed one."""
    reply: str = ""
    state_hash: str | None = None
    ending: Ending | None = None
    ending_detail: str = ""
    listed_tools: bool | None = None
    """Whether the agent asked the gateway for the list of tools. None if that is not known."""
    prompt: str = ""
    agent: str = ""
    harness_version: str = ""
    """What the agent's harness, such as Claude Code, gives as its version."""
    sandboxes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    task_source: str = ""
    """What `load_task` takes: an absolute path, PATH:NAME or a bundled name. Empty if no file holds it."""
    task_checksum: str = ""
    setup_checksum: str = ""
    masked: list[str] = Field(default_factory=list)
    """Which of `changes`, `calls`, `reply` and `transcript` masking has altered since they were graded."""
    seed_hash: str | None = None
    mcpyard_version: str = __version__
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    seconds: float = Field(default=0.0, gt=-1e12, lt=1e12)
    checks: list[Check] = Field(default_factory=list)
    score_checks: list[Check] = Field(default_factory=list)
    judgements: list[Judgement] = Field(default_factory=list)
    """What judges have answered, so that `regrade` need not ask again."""
    diff: list[str] = Field(default_factory=list)
    changes: list[Change] = Field(default_factory=list)
    calls: list[Call] = Field(default_factory=list)
    transcript: list[TranscriptEntry] = Field(default_factory=list)
    """The messages, and the calls of the user and the world. It is empty without a conversation."""
    instructions: str = ""
    """A model's system message."""
    tool_definitions: list[dict[str, Any]] = Field(default_factory=list)
    """The tools that a model was offered."""
    messages: list[Message] = Field(default_factory=list)
    repeated_tokens: dict[str, SavedCount] | None = None
    """What it cost on top of `tokens` to retry requests, and to find whose fault a failure was."""
    service_refusal: str = ""
    """The words of a model's service that worked, but kept refusing this conversation."""
    retryable: bool = False
    """Whether this is an error that another try might cure."""
    interrupted: bool = Field(default=False, exclude=True)
    """Whether another episode caused the error, so that the next try doesn't count as a retry."""
    retried: list[str] = Field(default_factory=list)
    """The errors of the tries before this one."""

    @classmethod
    def begin(cls, task: Task, agent: str, attempt: int) -> Self:
        """Return the result of an episode that is about to start. It is an error until it gets a verdict."""
        return cls(
            task=task.name,
            family=task.family,
            attempt=attempt,
            prompt=task.full_prompt,
            agent=agent,
            task_source=source_of(task),
            task_checksum=task.checksum,
            setup_checksum=task.setup_checksum,
        )

    @classmethod
    def of_wrong_task(cls, entry: Entry, agent: str, attempt: int, error: InputError) -> Self:
        """Return the error of an episode whose task could not be made, or doesn't fit its environment."""
        if isinstance(entry, Task):
            result = cls.begin(entry, agent, attempt)
        else:
            result = cls(task=entry.name, family=entry.family, attempt=attempt, agent=agent)
            first = entry.maker.first
            result.task_source = source_of(first).removesuffix(first.name) + entry.name
        result.set_error(str(error), retryable=False)
        return result

    def set_verdict(self, verdict: Verdict) -> None:
        """Take the status, score and reasons from a verdict."""
        self.status = "passed" if verdict.passed else "failed"
        self.score = verdict.score
        self.scores = verdict.scores
        self.answer = verdict.answer
        self.checks = verdict.checks
        self.score_checks = verdict.score_checks
        self.judgements = list(verdict.judgements)
        self.diff = verdict.diff
        self.reasons = verdict.reasons
        if self.ending_detail and not verdict.passed:
            self.reasons.append(self.ending_detail)
        if self.prompt_cut and not verdict.passed:
            self.reasons.append(PROMPT_CUT)

    def set_error(self, reason: str, *, retryable: bool) -> None:
        """Make this the result of a fault of ours, which has no score."""
        self.status = "error"
        self.score = None
        self.scores = {}
        self.answer = None
        self.reasons = [reason]
        self.retryable = retryable

    def masked_by(self, mask: Mask) -> Self:
        """Return the result without secrets, with a note of which graded parts that has altered."""
        shown = mask(self)
        graded_parts = ("changes", "calls", "reply", "transcript")
        shown.masked = [part for part in graded_parts if getattr(shown, part) != getattr(self, part)]
        return shown

    @property
    def tokens(self) -> dict[str, int] | None:
        """The tokens that a model read and wrote, or None if none were counted."""
        return count_tokens(self.messages)

    @property
    def prompt_cut(self) -> bool:
        """Whether a model's service seems to have dropped a part of the conversation without saying so."""
        return any(message.prompt_cut for message in self.messages)

    @property
    def bugs(self) -> list[str]:
        """The tracebacks of tools that crashed, each once."""
        return list(dict.fromkeys(call.bug for call in self.calls if call.bug))

    def line(self) -> dict[str, Any]:
        """Return what `--json` prints for the episode."""
        shown = {"task", "attempt", "status", "score", "reasons", "reply", "state_hash", "ending", "seconds"}
        counted = {"calls": len(self.calls), "tokens": self.tokens, "bugs": self.bugs}
        if self.prompt_cut:
            counted["prompt_cut"] = True
        shown |= {"retried", "scores", "answer", "listed_tools"}
        return self.model_dump(mode="json", include=shown) | counted


def source_of(task: Task) -> str:
    """Return what `load_task` takes to find a task from any working folder, or "" if no file holds it.

    A changed copy has no source, or it would be regraded by the original's checks. Added faults are the
    exception: `serve --fault` adds them, and they change no grading.
    """
    path = task.origin.file
    if path is None or task.origin.changed_keys - {"faults"}:
        return ""
    if path.is_relative_to(BUNDLED_TASKS):
        return task.name
    if task.origin.part is not None:
        return f"{task.origin.resolved_file}:{task.name}"
    return str(task.origin.resolved_file)


def episode_name(task: str, attempt: int) -> str:
    """Return what messages call an episode."""
    return task if attempt == 1 else f"{task}, attempt {attempt}"
