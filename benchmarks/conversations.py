"""The load test's conversations, in which the client works out all that the result must hold."""

import json
import secrets
from pathlib import Path
from typing import Any, NamedTuple

from client import BenchmarkClient

from mcpyard import Task
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.transcript import Entry

TURNS = 3
WRITES_A_TURN = 2


def conversation_task(name: str, user: dict[str, Any]) -> Task:
    """Return a task in each turn of which the world adds an item, after the agent's first."""
    events = []
    for turn in range(TURNS):
        after = {"tool": "items_add_item", "count": turn * WRITES_A_TURN + 1}
        delivery = {"tool": "items_add_item", "arguments": {"item": f"delivery {turn}"}}
        events.append({"name": str(turn), "after": after, "do": [delivery]})
    return Task(
        name=name,
        prompt="Turn 0.",
        environment="items",
        turn=[{"say": f"Turn {turn}."} for turn in range(1, TURNS)],
        user={"tools": ["list_items"], **user},
        event=events,
        expect=[{"added": "items", "count": TURNS * WRITES_A_TURN}],
    )


def conversation_tasks() -> list[Task]:
    """Return a task with a scripted user and one with a Python user. Both list the items once a turn."""
    rules = []
    for turn in range(TURNS):
        rules.append({"name": str(turn), "turn": turn, "do": [{"tool": "list_items"}], "say": "Noted."})
    function = {
        "file": str(Path(__file__).with_name("subjects") / "echoing_user.py"),
        "function": "speak",
        "query": "SELECT name FROM items ORDER BY id",
    }
    return [conversation_task("scripted", {"rule": rules}), conversation_task("python", function)]


class TranscriptLine(NamedTuple):
    """An entry of a transcript, with a call cut down to its answer."""

    by: str
    turn: int
    after: int
    cause: str
    content: Any


def line_of(entry: Entry) -> TranscriptLine:
    content = entry.text
    if entry.call is not None:
        content = json.loads(entry.call.result["content"][0]["text"])
    return TranscriptLine(entry.by, entry.turn, entry.after, entry.cause, content)


class CheckedConversation:
    """One client's side of a conversation. Its items and messages are in no other episode."""

    def __init__(self, episode: RunningEpisode, client: BenchmarkClient, speaks_by_tool: bool) -> None:
        self._episode = episode
        self._client = client
        self._speaks_by_tool = speaks_by_tool
        self._turn = 0
        self._own_items: list[str] = []
        self._all_items: list[str] = []
        self._transcript: list[TranscriptLine] = []
        self._expect("user", "prompt", "Turn 0.")

    async def play_turn(self) -> None:
        await self._add_item()
        self._expect_delivery()
        for _ in range(WRITES_A_TURN - 1):
            await self._add_item()
        await self._ask_user()
        await self._end_turn()

    def check(self, result: Result) -> None:
        assert result.score == 1, result.reasons
        assert [change.after["name"] for change in result.changes] == self._all_items, "a crossed write"
        for call, name in zip(result.calls, self._own_items, strict=True):
            assert call.arguments == {"item": name}, "another episode's call"
            assert [change.after["name"] for change in call.changes] == [name], "a write in the wrong call"
        assert [line_of(entry) for entry in result.transcript] == self._transcript, result.transcript

    async def _add_item(self) -> None:
        name = secrets.token_hex(8)
        self._own_items.append(name)
        self._all_items.append(name)
        assert await self._client.call("items_add_item", item=name) == {"count": len(self._all_items)}

    def _expect_delivery(self) -> None:
        self._all_items.append(f"delivery {self._turn}")
        self._expect("world", f"event {self._turn}", None)
        self._expect("world", f"event {self._turn}", {"count": len(self._all_items)})

    async def _ask_user(self) -> None:
        question = f"Is {secrets.token_hex(8)} right?"
        cause = f"rule {self._turn}"
        answer = "Noted."
        if self._episode.task.name == "python":
            cause = "function"
            answer = f"You said: {question} I see: {', '.join(self._all_items)}"

        assert await self._say(question) == answer
        self._expect("user", cause, {"items": list(self._all_items)})
        self._expect("user", cause, answer)

    async def _end_turn(self) -> None:
        answer = await self._say(f"Done with {secrets.token_hex(8)}.")
        if self._turn == TURNS - 1:
            assert answer is None, answer
            self._expect("user", "end", None)
            return
        self._turn += 1
        assert answer == f"Turn {self._turn}.", answer
        self._expect("user", "turn", answer)

    async def _say(self, message: str) -> str | None:
        self._expect("agent", "", message)
        if self._speaks_by_tool:
            return (await self._client.call("message_user", message=message))["message"]
        return await self._episode.respond(message)

    def _expect(self, by: str, cause: str, content: Any) -> None:
        self._transcript.append(TranscriptLine(by, self._turn, len(self._own_items), cause, content))


async def checked_conversation(runtime: Runtime, task: Task) -> None:
    """Hold one conversation, and check its changes, its record and its transcript."""
    speaks_by_tool = secrets.choice([True, False])  # A command does, and a model or a harness doesn't.
    async with runtime.episode(task) as episode:
        if speaks_by_tool:
            episode.offer_message_tool()
        async with BenchmarkClient(await episode.url()) as client:
            conversation = CheckedConversation(episode, client, speaks_by_tool)
            for _ in range(TURNS):
                await conversation.play_turn()
        conversation.check(await episode.finish())
