"""Have a benchmark's grader judge a script in one request, which costs far less than an episode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcpyard.authoring.solution import PlayedSolution
from mcpyard.calls import Call, Reply
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.conversation_keys import UserKeys
from mcpyard.env_server.dialogue import Dialogue, Progress
from mcpyard.errors import PermanentError
from mcpyard.model_log import Message
from mcpyard.rules import CallRules
from mcpyard.script import Script, play_sync
from mcpyard.task import Task
from mcpyard.transcript import END, MESSAGE_TOOL
from mcpyard.verdict import Evidence

if TYPE_CHECKING:  # It imports the MCP SDK, which doubles the start-up of `check`.
    from mcpyard.bridges.objects.deployment import ObjectEpisodeState


@dataclass(frozen=True)
class Trial:
    """What a script came to."""

    score: float
    changes: list[Change]
    results: list[list[str]]
    """For each turn, the sorted hashes of its calls' results."""
    refusals: int = 0
    crashed: bool = False

    @property
    def passed(self) -> bool:
        return self.score == 1


async def try_steps(state: "ObjectEpisodeState", solution: PlayedSolution, script: Script) -> Trial:
    """Return the trial of a script whose steps use no result of an earlier one."""
    record = DryEpisodeAccess(solution.task, solution.catalog).play(script)
    if not any(entry.cause == END for entry in record.transcript):
        return Trial(0, [], [])  # The user had more to say, which fails any episode.

    finding = await state.ask_benchmark(solution.task, record)
    if finding.crash:
        return Trial(0, [], [], crashed=True)

    found = finding.value
    results = []
    refusals = 0
    for turn in found["outcomes"]:
        results.append(sorted(outcome["result"] for outcome in turn))
        refusals += sum(outcome["failed"] for outcome in turn)
    return Trial(found["score"], [Change(**change) for change in found["changes"]], results, refusals)


class DryEpisodeAccess:
    """Notes a script's calls, and those of the user's stand-in, without making any."""

    inspector: Any = None
    """A benchmark's user asks nothing about the state."""

    def __init__(self, task: Task, catalog: Catalog) -> None:
        self.calls: list[Call] = []
        self.rules = CallRules(task.limits, task.tools)
        self.catalog = catalog
        self._task = task
        self._dialogue = Dialogue(task, self, Progress(is_rehearsal=True))

    def play(self, script: Script) -> Evidence:
        """Return the record that a script will leave, without results and changes."""
        self._dialogue.open()
        reply = play_sync(script, self._task.full_prompt, self._call)
        self._dialogue.respond(reply)
        return Evidence([], self.calls, reply, transcript=self._dialogue.progress.transcript)

    def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        return Reply("")

    def ask_model(self, keys: UserKeys, messages: list[Any], tools: list[Any]) -> Message:
        raise PermanentError("An audit asks no model.")

    def _call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        if tool == MESSAGE_TOOL:
            return self._dialogue.message_user(arguments)
        call = Call(len(self.calls) + 1, tool, arguments)
        if self.rules.charge(tool) is None:
            call.step = call.number
        self.calls.append(call)
        return Reply("")
