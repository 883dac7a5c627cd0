"""What is known of a running episode, from which its `Result` is made."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from mcpyard.calls import Call
from mcpyard.changes import Change, state_hash
from mcpyard.errors import Interruption, PermanentError, YardError
from mcpyard.interfaces import AgentAnswer
from mcpyard.model_log import ModelLog, count_tokens
from mcpyard.results import Result
from mcpyard.task import Task
from mcpyard.transcript import Entry, agent_messages
from mcpyard.verdict import Verdict

_HELD_UP = (
    "The agent didn't pass, but a rate limit or an outage of the sandboxes' service kept it waiting, "
    "so its own timeouts may be the cause. Run it again with --resume --retry-errors."
)


class EpisodeRecord:
    """Takes notes as an episode goes on, so that an error at any point keeps what was known by then."""

    def __init__(self, task: Task, agent_name: str, attempt: int) -> None:
        self.answer = AgentAnswer()
        self.model_log = ModelLog()
        self.transcript: list[Entry] = []
        self._task = task
        self._agent_name = agent_name
        self._attempt = attempt
        self._started = datetime.now(UTC)
        self._began = time.monotonic()
        self._sandboxes: dict[str, dict[str, Any]] = {}
        self._seed_hash: str | None = None
        self._calls: list[Call] = []
        self._changes: Sequence[Change] | None = None
        self._went_over_budget = False
        self._listed_tools: bool | None = None

    @property
    def reply(self) -> str:
        """The reply that is graded. In a conversation, it is the last message that the user got."""
        messages = agent_messages(self.transcript)
        return messages[-1] if messages else self.answer.text

    def note_start(self, seed_hash: str, calls: list[Call]) -> None:
        """Note that the state has started. `calls` is the list that grows as the agent works."""
        self._seed_hash = seed_hash
        self._calls = calls

    def note_sandbox(self, role: str, facts: dict[str, Any]) -> None:
        self._sandboxes[role] = facts

    def note_answer(self, answer: AgentAnswer) -> None:
        self.answer = answer

    def note_end(self, changes: Sequence[Change], went_over_budget: bool, listed_tools: bool | None) -> None:
        """Note the final state. It is kept even if grading fails, so that `regrade` can mend the episode."""
        self._changes = changes
        self._went_over_budget = went_over_budget
        self._listed_tools = listed_tools

    def result(self, outcome: Verdict | YardError) -> Result:
        """Return the result of an episode that was graded, or that a fault of ours has ended."""
        if isinstance(outcome, Verdict) and not outcome.passed and self.answer.was_held_up:
            outcome = PermanentError(_HELD_UP)  # A retry of only the failures would raise the score.
            self._changes = None  # Or `regrade` would score them.

        result = Result.begin(self._task, self._agent_name, self._attempt)
        result.started = self._started
        result.seconds = round(time.monotonic() - self._began, 3)
        result.sandboxes = self._sandboxes
        result.seed_hash = self._seed_hash
        result.calls = self._calls
        result.transcript = self.transcript
        result.reply = self.reply
        result.harness_version = self.model_log.harness_version
        result.instructions = self.model_log.instructions
        result.tool_definitions = self.model_log.tools
        result.messages = self.model_log.messages
        result.repeated_tokens = count_tokens(self.model_log.repeats)
        result.service_refusal = self.model_log.service_refusal

        if self._seed_hash is not None and self._changes is not None:
            result.changes = list(self._changes)
            result.state_hash = state_hash(self._seed_hash, self._changes)
            result.listed_tools = self._listed_tools
            last_answer = self._ending()
            result.ending = last_answer.ending
            result.ending_detail = last_answer.detail

        if isinstance(outcome, Verdict):
            result.set_verdict(outcome)
        else:
            result.set_error(str(outcome), retryable=not isinstance(outcome, PermanentError))
            result.interrupted = isinstance(outcome, Interruption)
        return result

    def _ending(self) -> AgentAnswer:
        """Return how the agent ended. Running out of calls says more than whatever it did next."""
        if self._went_over_budget and self.answer.ending != "timed_out":
            detail = f"The agent used up its {self._task.limits.calls} tool calls."
            return AgentAnswer(self.answer.text, "out_of_calls", detail)
        return self.answer
