"""The interfaces through which the runner knows agents, environments and checks.

An implementation raises `YardError` for a failure that isn't the agent's. The episode then has no score.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar, runtime_checkable

from mcpyard.calls import Call, Effect, Reply
from mcpyard.catalog import Catalog
from mcpyard.changes import Change
from mcpyard.checks import PythonCheck
from mcpyard.clock import AgentClock
from mcpyard.grants import Grants
from mcpyard.model_log import Message, ModelLog
from mcpyard.relaying import Relay
from mcpyard.results import Ending
from mcpyard.rules import CallRules
from mcpyard.sandboxing import Sandbox, Sandboxes
from mcpyard.streams import Endpoint, Writer
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Finding

T = TypeVar("T")


# Environments


@dataclass(frozen=True)
class FinalState:
    """An episode's net changes, and the effects that `EpisodeState.effects` has not returned yet."""

    changes: list[Change]
    effects: list[Effect]
    fatal_tool: str | None = None
    """The tool whose call killed the environment. The changes are then those before that call."""


@dataclass(frozen=True)
class ToolListing:
    """What a model is shown: the server's instructions, and its tools as `tools/list` describes them."""

    instructions: str | None
    tools: list[dict[str, Any]]


class Tools(Protocol):
    """An episode's tools. Each call is checked against the task's rules, and recorded."""

    @property
    def calls(self) -> list[Call]: ...

    @property
    def rules(self) -> CallRules: ...

    async def listing(self) -> ToolListing: ...

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply: ...


class EpisodeState(Protocol):
    """One episode's state, as the runner controls it. The agent can't reach this side."""

    seed_hash: str
    facts: dict[str, Any]
    """What the result says about the sandbox that holds the state."""
    lost: asyncio.Event
    """Set when the environment has died, and the state with it."""

    @property
    def tools(self) -> Endpoint | Tools:
        """The endpoint that the gateway forwards to or, for a state in this process, the tools themselves."""

    async def effects(self) -> list[Effect]:
        """Return what calls have done since this was last asked."""

    async def finish(self) -> FinalState:
        """Take no more calls, and return the changes."""

    async def rows(self) -> dict[str, Sequence[Any]]:
        """Return every table's rows."""

    async def query(self, sql: str) -> Finding:
        """Run a SELECT on the state. Only our own environments support SQL."""


@runtime_checkable
class TakesAsides(Protocol):
    """An `EpisodeState` in which a user and events can make calls."""

    async def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        """Call a tool for the user or the world. The reply has its changes. Its effect has no number."""


class Deployment(Protocol):
    """A running environment, which starts a private state for each episode."""

    catalog: Catalog

    async def prepare(self, task: Task) -> None:
        """Get a task's seed ready, or raise `InputError`."""

    def start(self, task: Task, token: str) -> AbstractAsyncContextManager[EpisodeState]:
        """Start an episode's state from the seed. The secret token names the episode."""


class RunContext(Protocol):
    """What the runtime lends to deployments and agents."""

    @property
    def sandboxes(self) -> Sandboxes: ...

    async def shared(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        """Return what `start` gave for this key, starting it on first use and again once it is `lost`."""

    async def keep_open(self, manager: AbstractAsyncContextManager[T]) -> T:
        """Enter a context, and leave it when the run ends."""

    async def deployment(self, task: Task) -> Deployment:
        """Return the task's environment, starting it if need be."""

    async def serve_gateway(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        """Serve a connection that may reach any open episode whose path it knows."""


# Agents


@dataclass(frozen=True)
class AgentAnswer:
    """What an agent said to a message, and how its work ended."""

    text: str = ""
    ending: Ending = "replied"
    detail: str = ""
    """The ending in words, for the result."""
    was_held_up: bool = False
    """Whether a sandbox's service kept it waiting for so long that its own timeouts may have fired."""

    @classmethod
    def timed_out(cls, seconds: float) -> Self:
        return cls("", "timed_out", f"The agent was stopped after {seconds:g} seconds.")


class OpenEpisode(Protocol):
    """What an agent's driver may use of a running episode."""

    task: Task
    model_log: ModelLog
    time_limit: float
    """The seconds that the agent has for the whole episode."""
    catalog: Catalog
    knows_tools: bool
    """Set by an agent that needs no list of tools. The result then doesn't say that it asked for none."""

    @property
    def run(self) -> RunContext: ...

    @property
    def clock(self) -> AgentClock:
        """The agent's time, which the gateway pauses while the agent waits for the environment."""

    @property
    def path(self) -> str:
        """The path of the episode's MCP endpoint on the gateway."""

    @property
    def calls(self) -> list[Call]: ...

    async def url(self) -> str:
        """Return the episode's MCP URL on this machine's loopback."""

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        """Call a tool from this process."""

    async def url_in(self, sandbox: Sandbox) -> str:
        """Offer this episode, and no other, inside a sandbox. Return its URL there."""

    def also_at(self, port: int, path: str) -> AbstractAsyncContextManager[int]:
        """Serve the episode's MCP endpoint at a path on a loopback port (0 for any). Yield the port."""

    def offer_relay(self, relay: Relay) -> None:
        """Serve a model relay beside the episode's MCP endpoint, wherever that is offered."""

    async def spare_public_texts(self, values: Iterable[str]) -> None:
        """Keep masking from rewriting the task's own texts with these values. Call it before any tool."""

    def offer_message_tool(self) -> None:
        """Let an agent that takes only one message reach the user through a tool. Call it in `start`."""

    def rehearse(self) -> None:
        """Let the user's facts and rules stand in for its model, as the task's solution needs."""

    def record_agent_sandbox(self, sandbox: Sandbox) -> None:
        """Name the agent's sandbox in the result."""

    async def supervise(self, work: Awaitable[AgentAnswer], seconds: float = math.inf) -> AgentAnswer:
        """Return the agent's answer, or stop it when it is out of time or calls or its state is lost."""


class Conversation(Protocol):
    """An agent at work in one episode."""

    async def reply(self, message: str) -> AgentAnswer:
        """Give the agent a message, and return its answer.

        Run the work through `OpenEpisode.supervise`, with the task's `limits.seconds`: nothing else
        applies that limit. Return a crash of the agent as an answer with the ending "crashed".
        Any exception but `YardError` stops the whole job.
        """


class Agent(Protocol):
    """Whatever gets a message and an MCP URL, and replies. It is pickled to reach a Ray node."""

    name: str
    trusted: bool
    """Whether it runs only our own code here, so that it needs no isolation."""
    one_at_a_time: bool
    """Whether its episodes must take turns, on this machine."""
    grants: Grants
    """What its sandbox is given. The runner checks the mounts, and `--resume` compares all of it."""

    def identity(self) -> dict[str, Any]:
        """Return the settings that must stay the same for a run to be resumed. They are saved as they are."""

    async def prepare(self, run: RunContext, tasks: Sequence[Task]) -> None:
        """Warm up, and raise `InputError` for what would stop the agent on any of the tasks."""

    def start(self, episode: OpenEpisode) -> AbstractAsyncContextManager[Conversation]:
        """Start the agent. That doesn't count against its time limit. Leaving the context stops it."""


class Model(Protocol):
    """A model that our own code asks, as a user or a judge. It is pickled to reach a Ray node."""

    @property
    def name(self) -> str: ...

    async def ask(self, run: RunContext, messages: list[dict[str, Any]]) -> Message:
        """Return the answer to chat messages, with no tools. Outages are retried, then raise `YardError`."""


# Grading


class Inspector(Protocol):
    """What a checker may ask about a finished episode. Its methods block."""

    def query(self, sql: str) -> Finding:
        """Run a SELECT on the final state."""

    def run_check(self, check: PythonCheck, evidence: Evidence) -> Finding:
        """Call one of the task's Python checks."""

    def counterfactual(self, statement: str) -> Callable[[Call], bool]:
        """Start a replay on the seed, and another on the seed as an SQL statement changes it.

        The function that is returned makes the next call in both, and says whether its results differ.
        """


class Checker(Protocol):
    """Gathers one finding, so that the grader itself runs nothing."""

    def find(self, evidence: Evidence, inspector: Inspector) -> Finding: ...
