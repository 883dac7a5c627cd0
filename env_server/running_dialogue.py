"""A running episode's side of its conversation: a `Dialogue` for callers that have an event loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from anyio import CapacityLimiter, from_thread, to_thread

from mcpyard.calls import Call, Reply
from mcpyard.catalog import Catalog
from mcpyard.conversation_keys import UserKeys
from mcpyard.env_server.check_sandbox import SandboxInspector
from mcpyard.env_server.dialogue import Dialogue, Progress
from mcpyard.env_server.in_process import InProcessState
from mcpyard.env_server.task_models import ask_model
from mcpyard.errors import PermanentError, YardError
from mcpyard.gateway.route import Route
from mcpyard.interfaces import AgentAnswer, EpisodeState, RunContext, TakesAsides, ToolListing
from mcpyard.model_log import Message
from mcpyard.rules import CallRules
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_LISTING

T = TypeVar("T")


@dataclass(frozen=True)
class RemoteEpisodeAccess:
    """An `EpisodeAccess` for a worker thread, which waits while the event loop does the I/O."""

    calls: list[Call]
    rules: CallRules
    catalog: Catalog
    inspector: SandboxInspector

    def call_aside(self, tool: str, arguments: dict[str, Any]) -> Reply:
        state = self.inspector.state
        if not isinstance(state, TakesAsides):
            raise PermanentError("This kind of environment takes no calls from a user or an event.")
        return from_thread.run(state.call_aside, tool, arguments)

    def ask_model(self, keys: UserKeys, messages: list[Any], tools: list[Any]) -> Message:
        return from_thread.run(ask_model, self.inspector.run, keys, messages, tools)


class NoDialogue:
    """The conversation of a task that has none: the user says the prompt, and leaves."""

    def __init__(self, task: Task) -> None:
        self.prompt = task.full_prompt
        self.progress = Progress()
        self.failed = asyncio.Event()
        """Set when the user or an event has failed, so that the agent must be stopped."""

    def offer_tool(self) -> None:
        """List `message_user` among the agent's tools, if there is anyone to talk to."""

    def in_this_turn(self, listing: ToolListing) -> ToolListing:
        """Return a listing with the tools that the agent has now."""
        return listing

    async def next_message(self, answer: AgentAnswer) -> str | None:
        """Return what the user says to the agent's answer, or None if the agent gets no further message."""
        return None

    async def close(self, answer: AgentAnswer) -> None:
        """End the conversation, given the agent's last answer."""


class RunningDialogue(NoDialogue):
    """Runs a `Dialogue` between the agent's calls, one step at a time, and off the agent's clock."""

    def __init__(
        self, run: RunContext, task: Task, state: EpisodeState, catalog: Catalog, route: Route | None
    ) -> None:
        super().__init__(task)
        self.offers_tool = False
        self._task = task
        self._state = state
        self._route = route
        self._thread = CapacityLimiter(1)
        self._gate = asyncio.Lock()
        self._step: asyncio.Future[Any] | None = None

        if route is None:
            assert isinstance(state, InProcessState)
            self._dialogue = state.dialogue
        else:
            inspector = SandboxInspector(run, task, state)
            access = RemoteEpisodeAccess(route.recorder.calls, route.rules, catalog, inspector)
            self._dialogue = Dialogue(task, access, Progress())
            self._dialogue.open()
            route.conversation = self
        self.progress = self._dialogue.progress

    def offer_tool(self) -> None:
        if self._task.has_user and self._route is not None and not self.offers_tool:
            self.offers_tool = True
            self.prompt = self._task.one_shot_prompt
            self._route.rules.added_tools = (*self._route.rules.added_tools, MESSAGE_LISTING)

    def in_this_turn(self, listing: ToolListing) -> ToolListing:
        return ToolListing(listing.instructions, self._dialogue.tools())

    async def next_message(self, answer: AgentAnswer) -> str | None:
        if self.offers_tool or answer.ending != "replied" or self._state.lost.is_set():
            return None
        return await self._between_calls(partial(self._dialogue.respond, answer.text))

    async def message_user(self, arguments: Any) -> Reply:
        return await self._between_calls(partial(self._dialogue.message_user, arguments))

    async def before_call(self) -> None:
        """Wait until the agent's earlier calls have ended, and their events have fired."""
        async with self._no_call_in_flight():
            if self._task.event:
                await self._settle()
                await self._run(self._dialogue.catch_up)

    async def wait(self, arguments: Any) -> Reply:
        """Answer a call of `wait`. It is the call in flight, so nothing else runs."""
        await self._settle()
        return await self._run(partial(self._dialogue.wait, arguments))

    async def close(self, answer: AgentAnswer) -> None:
        """Give the user the agent's last answer, unless they have left or the agent was stopped.

        A failure is kept in `progress`, because the state's end may yet show that the agent caused it.
        """
        work: Callable[[], object] = self._dialogue.catch_up
        if answer.ending == "replied":
            work = partial(self._dialogue.respond, answer.text)
        if not self._state.lost.is_set():
            with suppress(YardError):
                await self._between_calls(work)
        self._dialogue.stop()

    async def _between_calls(self, work: Callable[[], T]) -> T:
        """Do some work while no call is in flight, and with the effects of all earlier ones known."""
        async with self._no_call_in_flight():
            await self._settle()
            return await self._run(work)

    @asynccontextmanager
    async def _no_call_in_flight(self) -> AsyncIterator[None]:
        async with self._gate:
            if self._route is not None:
                await self._route.until_idle()
            if self._step is not None:  # Its caller may have been cancelled.
                await asyncio.wait([self._step])
            yield

    async def _settle(self) -> None:
        if self._route is not None:
            await self._route.recorder.settle()

    async def _run(self, work: Callable[[], T]) -> T:
        """Return the result of some work, which goes on to its end even if the caller is cancelled."""
        asks_model = self._task.user is not None and self._task.user.model is not None
        if self._route is None and (self.progress.is_rehearsal or not asks_model):
            return work()

        self._step = asyncio.ensure_future(self._in_thread(work))
        self._step.add_done_callback(self._note_failure)
        result: T = await asyncio.shield(self._step)
        return result

    def _in_thread(self, work: Callable[[], T]) -> Awaitable[T]:
        return to_thread.run_sync(work, limiter=self._thread, abandon_on_cancel=True)

    def _note_failure(self, step: asyncio.Future[Any]) -> None:
        if not step.cancelled() and step.exception() is not None:
            self.failed.set()
