"""An episode that a chat model plays, with a record of its messages."""

from typing import Any

from mcpyard.calls import MAX_KEPT_BYTES, Reply
from mcpyard.env_server.episode import Episode
from mcpyard.errors import YardError, printable
from mcpyard.model_log import Message, ToolRequest
from mcpyard.results import Result
from mcpyard.task import Task


class Rollout:
    """Takes a model's messages one at a time. A fault of ours ends it, and its result is then an error."""

    def __init__(self, task: Task, agent: str, instructions: str) -> None:
        self.episode = Episode(task)
        self.is_over = False
        self._agent = agent
        self._instructions = instructions
        self._messages: list[Message] = []
        self._offered: dict[str, dict[str, Any]] = {}
        self._reply = ""
        self._failure: str | None = None

    def offer(self, tools: list[dict[str, Any]]) -> None:
        """Note some tools that the model was shown."""
        for tool in tools:
            self._offered[tool["function"]["name"]] = tool

    def call_tools(self, message: Message) -> list[Reply]:
        """Make each call that a message asks for, whether or not there is such a tool."""
        self._record(message)
        replies = [self._call(request) for request in message.requests]
        if self.episode.rules.is_exhausted or self.episode.rules.is_over:
            self.is_over = True
        return replies

    def reply(self, message: Message) -> str | None:
        """Give the user a message without calls. Return their answer, or None if the episode is over."""
        self._record(message)
        self._reply = message.text.strip()
        answer = None
        try:
            answer = self.episode.respond(self._reply)
        except YardError as error:
            self.fail(str(error))
        if answer is None:
            self.is_over = True
        return answer

    def fail(self, reason: str) -> None:
        """End the episode with no score, because of something that is not the model's fault."""
        self._failure = reason
        self.is_over = True

    def result(self) -> Result:
        """Grade the episode as it stands."""
        if not self.is_over:  # The model was cut off, so the user gets no further message.
            self._reply = ""
            if self.episode.task.is_conversation:
                self.episode.dialogue.stop()

        result = self.episode.result(self._reply)
        result.agent = self._agent
        result.instructions = self._instructions
        result.tool_definitions = list(self._offered.values())
        result.messages = self._messages
        if not self.is_over and result.ending == "replied":
            result.ending = "stopped"
        if self._failure is not None:
            result.set_error(printable(self._failure), retryable=False)
            # With no final state, `regrade` can't score an episode that the model could not finish.
            result.state_hash = None
            result.ending = None
        return result

    def _record(self, message: Message) -> None:
        message.text = printable(message.text)
        message.calls_before = len(self.episode.calls)
        self._messages.append(message)

    def _call(self, request: ToolRequest) -> Reply:
        request.tool = printable(request.tool)
        calls_before = len(self.episode.calls)
        try:
            reply = self.episode.call(request.tool, request.arguments)
        except YardError as error:
            self.fail(str(error))
            reply = Reply("The episode is over.", outcome="refused")

        request.answer = reply.text[:MAX_KEPT_BYTES]
        if len(self.episode.calls) > calls_before:
            request.call = len(self.episode.calls)
        return reply
