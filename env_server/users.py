"""The users whom an agent talks to: a script, a Python function, a model, or an earlier transcript."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mcpyard.calls import Call, Reply
from mcpyard.catalog import Catalog
from mcpyard.conversation_keys import Move, Trigger, UserFact, UserFunction, UserKeys
from mcpyard.env_server.model_user import chat_for_user, move_of, tools_for_user
from mcpyard.errors import PermanentError
from mcpyard.grader.other_checks import check_calls
from mcpyard.grader.own_changes import own_changes
from mcpyard.interfaces import Inspector
from mcpyard.model_log import Message
from mcpyard.rules import CallRules
from mcpyard.script import Step
from mcpyard.task import Task
from mcpyard.transcript import Entry, agent_messages, took_effect
from mcpyard.verdict import Evidence

CausedMove = tuple[str, Move]
"""The cause that the transcript gives for a move, and the move."""


class EpisodeAccess(Protocol):
    """What a conversation needs of its episode. Its methods block."""

    @property
    def calls(self) -> list[Call]: ...

    @property
    def rules(self) -> CallRules: ...

    @property
    def catalog(self) -> Catalog: ...

    @property
    def inspector(self) -> Inspector: ...

    def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        """Call any tool, outside the agent's rules and record."""

    def ask_model(self, keys: UserKeys, messages: list[Any], tools: list[Any]) -> Message:
        """Return the answer of the user's model, or raise `YardError`."""


@dataclass(frozen=True)
class Scene:
    """An episode as its user and its events see it."""

    task: Task
    episode: EpisodeAccess
    transcript: list[Entry]

    @property
    def turn(self) -> int:
        return self.transcript[-1].turn if self.transcript else 0

    @property
    def last_message(self) -> str:
        """What the agent has just said."""
        return agent_messages(self.transcript)[-1]

    def holds(self, trigger: Trigger) -> bool:
        """Return whether a trigger's conditions on the turn, the calls and the state all hold."""
        if trigger.turn is not None and trigger.turn != self.turn:
            return False
        if trigger.after is not None:
            calls = [call for call in self.episode.calls if took_effect(call)]
            if not check_calls(trigger.after, calls).passed:
                return False
        if trigger.when is None:
            return True

        finding = self.episode.inspector.query(trigger.when)
        if finding.crash:
            raise PermanentError(f"The query of {trigger.name!r} failed: {finding.crash}")
        return bool(finding.value) and next(iter(finding.value[0].values())) not in (None, 0)


class User(Protocol):
    """The other side of an agent's conversation. All that it remembers is in the transcript."""

    def moves(self, scene: Scene, *, is_speaking: bool) -> list[CausedMove]:
        """Return what the user does now, or nothing to let the next turn come. Raise `YardError`.

        `is_speaking` says that an event has already given the user something to say.
        After moves that say nothing, the user is asked again.
        """


def choose_user(task: Task, *, is_rehearsal: bool, saved: Sequence[Entry] | None) -> User:
    """Return the task's user, or whoever stands in for it."""
    keys = task.user or UserKeys()
    program = keys.program
    is_model = keys.model is not None and not is_rehearsal
    if saved is not None and any(entry.cause in ("model", "function") for entry in saved):
        return SavedUser(saved)
    if saved is None and program is not None:
        return FunctionUser(program)
    if saved is None and is_model:
        return ModelUser(keys)
    return ScriptedUser(keys)


@dataclass(frozen=True)
class ScriptedUser:
    """Gives every fact that the agent asks for, or else follows the first rule that holds."""

    keys: UserKeys

    def moves(self, scene: Scene, *, is_speaking: bool) -> list[CausedMove]:
        uses = _uses(scene.transcript)
        facts = []
        for fact in self.keys.fact:
            cause = f"fact {fact.name}"
            if not uses[cause] and _asks_for(fact, scene.last_message) and scene.holds(fact):
                facts.append((cause, Move(do=fact.do, say=fact.say)))
        if facts or is_speaking:
            return facts

        just_used = _causes_since_message(scene.transcript)
        for rule in self.keys.rule:
            cause = f"rule {rule.name}"
            if uses[cause] < rule.times and cause not in just_used and scene.holds(rule):
                return [(cause, Move(do=rule.do, say=rule.say, end=rule.end))]
        return []


@dataclass(frozen=True)
class FunctionUser:
    """Asks a Python function, which runs where the task's Python checks do."""

    program: UserFunction

    def moves(self, scene: Scene, *, is_speaking: bool) -> list[CausedMove]:
        if is_speaking:
            return []

        inspector = scene.episode.inspector
        calls = scene.episode.calls
        queries = {}
        if self.program.query:
            queries[self.program.query] = inspector.query(self.program.query)
        evidence = Evidence(
            own_changes(calls), calls, scene.last_message, queries, transcript=scene.transcript
        )

        finding = inspector.run_check(self.program, evidence)
        if finding.crash:
            raise PermanentError(f"The user's function failed: {finding.crash}")
        move = Move.model_validate(finding.value)
        return [] if move == Move() else [("function", move)]


@dataclass(frozen=True)
class ModelUser:
    """Asks a model, which sees its brief, the messages and its own calls, but none of the agent's."""

    keys: UserKeys

    def moves(self, scene: Scene, *, is_speaking: bool) -> list[CausedMove]:
        if is_speaking:
            return []
        messages = chat_for_user(self.keys, scene.transcript)
        tools = tools_for_user(self.keys.tools, scene.episode.catalog)
        answer = scene.episode.ask_model(self.keys, messages, tools)
        return [("model", move_of(answer, self.keys.stop or ()))]


@dataclass(frozen=True)
class SavedUser:
    """Does what a model or a function did at the same point of an earlier transcript."""

    saved: Sequence[Entry]

    def moves(self, scene: Scene, *, is_speaking: bool) -> list[CausedMove]:
        if is_speaking:
            return []

        moves = []
        for entry in self.saved[len(scene.transcript) :]:
            if entry.cause not in ("model", "function"):
                break
            if entry.call is None:
                moves.append((entry.cause, Move(say=entry.text, end=entry.last)))
                break
            moves.append((entry.cause, Move(do=[Step.literal(entry.call.tool, entry.call.arguments)])))
        return moves


def _asks_for(fact: UserFact, message: str) -> bool:
    """Return whether a message asks for a fact. Any does, unless the fact lists the words to look for."""
    if fact.asked is None:
        return True
    text = " ".join(message.casefold().split())
    for words in fact.asked:
        pattern = re.escape(" ".join(words.casefold().split()))
        if re.search(rf"(?<![^\W_]){pattern}(?![^\W_])", text):
            return True
    return False


def _uses(transcript: Sequence[Entry]) -> Counter[str]:
    """Return how many of the agent's messages each cause has answered."""
    uses = set()
    messages = 0
    for entry in transcript:
        if entry.by == "agent":
            messages += 1
        uses.add((messages, entry.cause))
    return Counter(cause for _, cause in uses)


def _causes_since_message(transcript: Sequence[Entry]) -> set[str]:
    """Return the causes of all that has happened since the agent last spoke."""
    causes = set()
    for entry in reversed(transcript):
        if entry.by == "agent":
            break
        causes.add(entry.cause)
    return causes
