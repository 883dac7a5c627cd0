"""The course of a conversation: turns, the user and events. Every kind of episode runs this one copy."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta
from functools import partial
from typing import Any

from mcpyard.calls import Actor, Call, Reply
from mcpyard.conversation_keys import Move
from mcpyard.env_server.users import EpisodeAccess, Scene, choose_user
from mcpyard.errors import PermanentError, ScriptError, YardError
from mcpyard.script import Script, Step, play_sync
from mcpyard.task import Task
from mcpyard.transcript import (
    CLOCK_TOOL,
    END,
    MAX_WAIT_SECONDS,
    MESSAGE_TOOL,
    WAIT_LISTING,
    WAIT_TOOL,
    Entry,
)
from mcpyard.verdict import Evidence, Finding

MAX_SILENT_MOVES = 50
"""A user who makes calls so many times in a row, and says nothing, has failed."""


@dataclass
class Progress:
    """How far a conversation has come. It is plain data, so an episode can be copied at any point."""

    transcript: list[Entry] = field(default_factory=list)
    unsaid: list[tuple[str, str]] = field(default_factory=list)
    """The cause and the text of what events have left for the user to say."""
    turn_queries: list[dict[str, Finding]] = field(default_factory=list)
    """What each finished turn's queries gave at its end."""
    skipped: int = 0
    """The seconds by which the episode's owner has moved the clock on."""
    is_over: bool = False
    failure: YardError | None = None
    is_rehearsal: bool = False
    """Whether the user's facts and rules stand in for its model."""
    saved: Sequence[Entry] | None = None
    """An earlier transcript, which answers in place of the user's model or function."""

    def copy(self) -> "Progress":
        """Return an independent copy. What the lists hold never changes."""
        return replace(
            self,
            transcript=list(self.transcript),
            unsaid=list(self.unsaid),
            turn_queries=list(self.turn_queries),
        )

    def added_to(self, evidence: Evidence) -> Evidence:
        """Return the evidence with the conversation's part."""
        if not self.transcript:
            return evidence
        return replace(evidence, transcript=self.transcript, turn_queries=self.turn_queries)


class Dialogue:
    """Moves a conversation on. Its methods block, and may be used only between the agent's calls.

    A user or an event that fails raises `YardError`, then and from then on.
    """

    def __init__(self, task: Task, episode: EpisodeAccess, progress: Progress) -> None:
        self.progress = progress
        self._task = task
        self._episode = episode
        self._scene = Scene(task, episode, progress.transcript)

    def open(self) -> None:
        """Record the prompt, and give the agent the tools of the first turn."""
        self._add("user", "prompt", text=self._task.full_prompt)
        self._set_tools()
        if self._task.wait:
            self._episode.rules.added_tools = (WAIT_LISTING,)

    def catch_up(self) -> None:
        """Fire the events that are due, in the task's order. One may make an earlier one due."""
        with self._remembering_failure():
            while not self.progress.is_over and self._fire_next_event():
                pass

    def respond(self, text: str) -> str | None:
        """Give the user the agent's message. Return their answer, or None if the conversation is over."""
        self.catch_up()
        if self.progress.is_over:
            return None
        if self._episode.rules.is_exhausted:
            self.stop()
            return None

        with self._remembering_failure():
            self._add("agent", "", text=text)
            said = self._hear_user() or self._next_turn()
        if not said:
            self._add("user", END)
            self.stop()
            return None
        self.catch_up()
        return "\n\n".join(said)

    def stop(self) -> None:
        """End the conversation, whether or not the user has finished. Later calls are refused."""
        self.progress.is_over = True
        self._episode.rules.is_over = True

    # The conversation's own tools

    def message_user(self, arguments: Any) -> Reply:
        """Do what `respond` does, as a tool. Unless its arguments are wrong, that costs no call."""
        match arguments:
            case {"message": str(text)} if len(arguments) == 1:
                tools_before = self._episode.rules.tools
                answer: dict[str, Any] = {"message": self.respond(text)}
                if self._episode.rules.tools != tools_before:
                    answer["tools_changed"] = True
                return Reply(json.dumps(answer, ensure_ascii=False), answer)
        self._episode.rules.charge(MESSAGE_TOOL)
        return Reply("Give one argument, `message`, as text.", outcome="tool_error")

    def wait(self, arguments: Any) -> Reply:
        """Jump the clock by some seconds, or to the next event's time if that comes first."""
        seconds = arguments.get("seconds") if isinstance(arguments, dict) else None
        if type(seconds) is not int or not 1 <= seconds <= MAX_WAIT_SECONDS or len(arguments) != 1:
            return Reply(f"Give one argument, `seconds`, from 1 to {MAX_WAIT_SECONDS}.", outcome="tool_error")

        elapsed = self._elapsed()
        for event in self._task.event:
            due = event.due(self._task.clock)
            if due is not None and due > elapsed:
                seconds = min(seconds, math.ceil(due - elapsed))
        try:
            now = self._task.clock.astimezone(UTC) + timedelta(seconds=elapsed + seconds)
        except OverflowError:
            return Reply("The clock goes no further.", outcome="tool_error")

        with self._remembering_failure():
            self._call("world", "wait", CLOCK_TOOL, {"seconds": seconds})
        answer = {"waited": seconds, "now": now.isoformat()}
        return Reply(json.dumps(answer), answer)

    def tools(self) -> list[dict[str, Any]]:
        """Return the tools that the agent has in this turn, as `tools/list` describes them."""
        rules = self._episode.rules
        listed = [tool for name, tool in self._episode.catalog.tools.items() if rules.allows(name)]
        return [*listed, *rules.added_tools]

    # The user

    def _hear_user(self) -> list[str]:
        """Let the user act until they speak, and return their words: none if they have nothing to add."""
        if self._user_is_leaving():
            return []

        progress = self.progress
        user = choose_user(self._task, is_rehearsal=progress.is_rehearsal, saved=progress.saved)
        for _ in range(MAX_SILENT_MOVES):
            moves = [(cause, Move(say=text)) for cause, text in progress.unsaid]
            progress.unsaid.clear()
            moves += user.moves(self._scene, is_speaking=bool(moves))
            for cause, move in moves:
                self._make_move(cause, move)

            said = [move.say for _, move in moves if move.say is not None]
            if said or not moves or self._user_is_leaving():
                return said
            self.catch_up()
        raise YardError(f"The user made calls {MAX_SILENT_MOVES} times in a row, and said nothing.")

    def _make_move(self, cause: str, move: Move) -> None:
        self._play("user", cause, move.do)
        if move.say is not None or move.end:
            self._add("user", cause, text=move.say, last=move.end or self._is_last_allowed(cause))

    def _user_is_leaving(self) -> bool:
        return any(entry.last for entry in self.progress.transcript)

    def _is_last_allowed(self, cause: str) -> bool:
        """Return whether the next message of a function or a model must be its last.

        A user who never leaves is not the agent's fault, so the episode is graded as it then stands.
        """
        if self._task.user is None or cause not in ("function", "model"):
            return False
        said = [
            entry for entry in self.progress.transcript if entry.cause == cause and entry.text is not None
        ]
        return len(said) + 1 >= self._task.user.max_messages

    def _next_turn(self) -> list[str]:
        """End this turn and return the message that opens the next, if there is one."""
        number = self._scene.turn
        if number == len(self._task.turn) or self._user_is_leaving():
            return []

        queries = self._task.turn_rules[number].queries
        self.progress.turn_queries.append({sql: self._episode.inspector.query(sql) for _, sql in queries})
        say = self._task.turn[number].say
        self.progress.transcript.append(
            Entry("user", number + 1, len(self._episode.calls), say, cause="turn")
        )
        self._set_tools()
        return [say]

    def _set_tools(self) -> None:
        task = self._task
        rules = self._episode.rules
        rules.tools = task.tools_in_turn(self._scene.turn, self._episode.catalog.tools)
        if task.wait:
            rules.tools.append(WAIT_TOOL)

    # The world

    def _fire_next_event(self) -> bool:
        """Fire the first event that is due, and return whether there was one."""
        fired = {entry.cause for entry in self.progress.transcript}
        for event in self._task.event:
            cause = f"event {event.name}"
            due = event.due(self._task.clock)
            if cause in fired or (due is not None and due > self._elapsed()):
                continue
            if self._scene.holds(event):
                self._add("world", cause)
                self._play("world", cause, event.do)
                if event.say is not None:
                    self.progress.unsaid.append((cause, event.say))
                return True
        return False

    def _elapsed(self) -> int:
        """Return the seconds on the episode's clock, which ticks with each write and jumps with each wait."""
        seconds = self.progress.skipped + sum(1 for call in self._episode.calls if call.changes)
        for entry in self.progress.transcript:
            if entry.call is not None and entry.cause == "wait":
                seconds += entry.call.arguments["seconds"]
            elif entry.call is not None and entry.call.changes:
                seconds += 1
        return seconds

    # The record

    def _play(self, by: Actor, cause: str, steps: list[Step]) -> None:
        try:
            play_sync(Script(calls=steps), self._task.prompt, partial(self._call, by, cause))
        except ScriptError as error:
            raise PermanentError(f"The {by}'s calls failed, in {cause}: {error}") from None

    def _call(self, by: Actor, cause: str, tool: str, arguments: dict[str, Any]) -> Reply:
        """Make and record a call of the user or the world."""
        number = 1 + sum(1 for entry in self.progress.transcript if entry.call is not None)
        call = Call(number, tool, arguments, by=by)
        if by == "user" and tool not in self._task.user_tools:
            reply = Reply(f"Unknown tool: {tool:.200}", outcome="refused")
        else:
            copied = json.loads(json.dumps(arguments))  # A tool may change them.
            reply = self._episode.call_aside(tool, copied)
            call.step = number
        call.outcome = reply.outcome
        call.result = reply.as_result()
        call.changes = reply.changes
        call.bug = reply.bug
        self._add(by, cause, call=call)
        if reply.bug:
            raise PermanentError(f"The {by}'s call of {tool} crashed, in {cause}:\n{reply.bug}")
        return reply

    def _add(self, by: Actor, cause: str, **content: Any) -> None:
        entry = Entry(by, self._scene.turn, len(self._episode.calls), cause=cause, **content)
        self.progress.transcript.append(entry)

    @contextmanager
    def _remembering_failure(self) -> Iterator[None]:
        """Keep a failure, so that no caller can catch it and go on to a score."""
        if self.progress.failure is not None:
            raise self.progress.failure
        try:
            yield
        except YardError as error:
            self.progress.failure = error
            self.stop()
            raise
