"""An open episode: the primitive that `run`, `serve`, `check`, interop, pytest and OpenEnv are written on."""

import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

from mcpyard.calls import Call, CallListener, Reply
from mcpyard.clock import AgentClock
from mcpyard.env_server.check_sandbox import SandboxInspector
from mcpyard.env_server.in_process import InProcessEnvironment, InProcessState
from mcpyard.env_server.judging import judged
from mcpyard.env_server.running_dialogue import NoDialogue, RunningDialogue
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.tracing import TraceRequest
from mcpyard.episode_record import EpisodeRecord
from mcpyard.errors import PermanentError, ScriptError, YardError
from mcpyard.gateway.recorder import Recorder
from mcpyard.gateway.route import Route
from mcpyard.gateway.server import Gateway
from mcpyard.grader.checkers import has_checkers, is_quick_to_grade
from mcpyard.grader.evidence_check import is_first_matching_result
from mcpyard.grader.scoring import grade_episode, try_out_checks
from mcpyard.grader.solution_state import SolutionState
from mcpyard.interfaces import (
    AgentAnswer,
    Deployment,
    EpisodeState,
    Inspector,
    RunContext,
    ToolListing,
    Tools,
)
from mcpyard.masking import Mask
from mcpyard.public_texts import public_texts
from mcpyard.relaying import Relay
from mcpyard.results import Result
from mcpyard.runner.gateway_tools import GatewayTools
from mcpyard.sandboxing import Sandbox
from mcpyard.script import Script, play_async
from mcpyard.streams import Endpoint
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL
from mcpyard.verdict import Evidence, Verdict
from mcpyard.waiting import race

T = TypeVar("T")


class RunningEpisode:
    """One attempt at a task. Get it from `Runtime.episode`, and open it with `async with`."""

    state: EpisodeState
    _tools: Tools

    def __init__(
        self,
        run: RunContext,
        gateway: Gateway,
        task: Task,
        *,
        agent_name: str = "",
        attempt: int = 1,
        on_call: CallListener | None = None,
        deployment: Deployment | None = None,
        call_seconds: float | None = None,
    ) -> None:
        self.run = run
        self.task = task
        self.time_limit: float = task.limits.seconds
        self.dialogue = NoDialogue(task)
        self.asks_judges = True
        self.knows_tools = False
        self._record = EpisodeRecord(task, agent_name, attempt)
        self.model_log = self._record.model_log
        self._gateway = gateway
        self._on_call = on_call
        self._deployment = deployment
        self._call_seconds = call_seconds
        self._checks_work = True
        self._solution: SolutionState | None = None
        self._public_texts: set[str] = set()
        self._state_stack = AsyncExitStack()
        self._route_stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Start the state from the seed, and open its route through the gateway."""
        if self.task.expect_solution:
            self._solution = await self.run.shared(("solution", self.task.checksum), self._trace_solution)
        if has_checkers(self.task):
            self._checks_work = await self.run.shared(("tried", self.task.checksum), self._try_out_checks)
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._state_stack:
            await self._route_stack.aclose()

    # Using the tools from this process

    @property
    def calls(self) -> list[Call]:
        return self._tools.calls

    @property
    def is_exhausted(self) -> bool:
        """Whether the agent has kept calling past its budget, and must be stopped."""
        return self._tools.rules.is_exhausted

    async def listing(self) -> ToolListing:
        """Return the instructions and the tools that the task allows."""
        return self.dialogue.in_this_turn(await self._tools.listing())

    async def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        """Call a tool as the agent would. A refusal is a reply like any other."""
        if tool == MESSAGE_TOOL and self.task.has_user and isinstance(self.dialogue, RunningDialogue):
            return await self.dialogue.message_user(arguments)
        return await self._tools.call(tool, arguments)

    async def play(self, script: Script) -> str:
        """Make a script's calls and return its reply, or raise `ScriptError`."""
        self.rehearse()
        return await play_async(script, self.task.full_prompt, self.call)

    # Offering the tools to an MCP client

    @property
    def route(self) -> Route:
        if not isinstance(self._tools, GatewayTools):
            raise PermanentError("An episode that runs in this process has no URL.")
        return self._tools.route

    @property
    def path(self) -> str:
        return self.route.path

    async def url(self) -> str:
        """Return the episode's MCP URL on this machine's loopback."""
        return await self._gateway.url(self.route)

    async def url_in(self, sandbox: Sandbox) -> str:
        port = await sandbox.listen(partial(self._gateway.serve, only=self.route))
        return f"http://127.0.0.1:{port}{self.path}"

    @asynccontextmanager
    async def also_at(self, port: int, path: str) -> AsyncIterator[int]:
        async with self._gateway.listening(port) as taken_port:
            with self._gateway.also_at(path, self.route):
                yield taken_port

    def offer_relay(self, relay: Relay) -> None:
        self.route.relay = relay

    # The conversation

    @property
    def prompt(self) -> str:
        return self.dialogue.prompt

    async def respond(self, message: str) -> str | None:
        """Give the user the agent's message. Return their answer, or None if the conversation is over."""
        self.record(self.prompt, AgentAnswer(message))
        return await self.next_message()

    async def next_message(self) -> str | None:
        """Return the user's answer to what was last recorded, or None if the conversation is over."""
        return await self.dialogue.next_message(self._record.answer)

    def offer_message_tool(self) -> None:
        self.dialogue.offer_tool()

    def rehearse(self) -> None:
        self.dialogue.progress.is_rehearsal = True

    @property
    def clock(self) -> AgentClock:
        return self.route.clock

    async def supervise(self, work: Awaitable[AgentAnswer], seconds: float = math.inf) -> AgentAnswer:
        """Return the agent's answer, or stop it when it is out of time or calls or its state is lost."""

        async def run_out_of_time() -> AgentAnswer:
            await self.clock.run_out(seconds)
            return AgentAnswer.timed_out(seconds)

        try:
            return await race(work, self.until_over(), run_out_of_time())
        except YardError:
            await self.route.recorder.flush()  # This asks the environment, so its death is known by then.
            if not self.state.lost.is_set():
                raise
            return AgentAnswer()  # The loss may be why the agent failed. `finish` finds who pays.

    async def until_over(self) -> AgentAnswer:
        """Wait until the agent has exhausted its calls, or its state or user fails. Return no words."""
        await race(self.route.rules.exhausted.wait(), self.state.lost.wait(), self.dialogue.failed.wait())
        return AgentAnswer()

    def record(self, message: str, answer: AgentAnswer) -> None:
        """Record the agent's answer to a message. The last answer is the reply that is graded."""
        self._record.note_answer(answer)

    async def spare_public_texts(self, values: Iterable[str]) -> None:
        self._public_texts = await public_texts(values, self.run, self.task, self.state)

    def record_agent_sandbox(self, sandbox: Sandbox) -> None:
        self._record.note_sandbox("agent", sandbox.facts)
        self.clock.pause_while(sandbox.is_held_up)

    # Grading

    async def finish(self) -> Result:
        """Take no more calls, grade the episode, and return its result."""
        try:
            verdict = await self.final_verdict()
        except YardError as error:
            return self.error_result(error)
        return self._record.result(verdict).masked_by(self._mask)

    async def final_verdict(self) -> Verdict:
        """Take no more calls, and grade the episode, or raise `YardError`. A trainer needs no more."""
        evidence = await self._final_evidence()
        verdict = await self.grade(evidence)
        if self.asks_judges and self.task.judge:
            return await judged(self.run, self.task, self._mask(evidence), verdict)
        return verdict

    async def grade(self, evidence: Evidence) -> Verdict:
        """Grade evidence by all but the judges. SQL checks see this episode's state."""
        work = partial(
            grade_episode, self.task, evidence, checks_work=self._checks_work, solution=self._solution
        )
        return await self._inspect(work, is_quick=is_quick_to_grade(self.task, evidence))

    def error_result(self, error: YardError) -> Result:
        """Return the result of an episode that a fault of ours has ended. It has no score."""
        return self._record.result(error).masked_by(self._mask)

    async def _open(self) -> None:
        deployment = self._deployment or await self._checked_deployment()
        self.catalog = deployment.catalog
        token = secrets.token_hex(16)
        self.state = await self._state_stack.enter_async_context(deployment.start(self.task, token))
        route = None
        tools = self.state.tools
        if isinstance(tools, Endpoint):
            is_evidence = partial(is_first_matching_result, self.task.evidence)
            recorder = Recorder(self.state.effects, self._report_call, is_evidence, tools.is_metered)
            self._state_stack.push_async_callback(recorder.flush)
            route = Route(token, tools, self.task, recorder)
            await self._route_stack.enter_async_context(self._gateway.opened(route))
            self._tools = GatewayTools(self._gateway, route, self._route_stack, self._call_seconds)
        else:
            self._tools = tools
        if self.task.is_conversation:
            self.dialogue = RunningDialogue(self.run, self.task, self.state, self.catalog, route)
            self._record.transcript = self.dialogue.progress.transcript
        self._record.note_start(self.state.seed_hash, self.calls)
        self._record.note_sandbox("environment", self.state.facts)

    async def _checked_deployment(self) -> Deployment:
        """Return the task's environment, or raise `InputError` for each name in the task that it lacks."""
        deployment = await self.run.deployment(self.task)
        if not isinstance(deployment, InProcessEnvironment):  # That one was checked when it was made.
            mistakes = list(deployment.catalog.task_mistakes(self.task))
            if mistakes:
                raise self.task.error(mistakes)
        return deployment

    async def _final_evidence(self) -> Evidence:
        await self._route_stack.aclose()  # Calls in flight finish first.
        await self.dialogue.close(self._record.answer)
        listed_tools = None
        if isinstance(self._tools, GatewayTools):
            final = await self.route.final_state(self.state.finish())
            if not self.knows_tools:
                listed_tools = self.route.has_listed_tools
        else:
            final = await self.state.finish()
        if final.fatal_tool is not None:  # A reply would have raced with the agent's stop, so none counts.
            detail = f"A call of {final.fatal_tool} killed the environment."
            self._record.note_answer(AgentAnswer("", "stopped", detail))
        elif self.dialogue.progress.failure is not None:
            raise self.dialogue.progress.failure

        self._record.note_end(final.changes, self._tools.rules.went_over_budget, listed_tools)
        return self.dialogue.progress.added_to(Evidence(final.changes, self.calls, self._record.reply))

    async def _inspect(self, work: Callable[[Inspector], T], *, is_quick: bool = False) -> T:
        if isinstance(self.state, InProcessState):
            return work(self.state.inspector)
        return await SandboxInspector(self.run, self.task, self.state).result_of(work, is_quick=is_quick)

    async def _trace_solution(self) -> SolutionState:
        deployment = await self.run.deployment(self.task)
        assert isinstance(deployment, InProcessEnvironment | SandboxedEnvironment), "no other has this key"
        return SolutionState(await deployment.trace(self.task, TraceRequest.for_solution(self.task)))

    async def _try_out_checks(self) -> bool:
        """Play the task's solution in an episode of its own, and run the checks on that."""
        reference = RunningEpisode(self.run, self._gateway, self.task, deployment=self._deployment)
        async with AsyncExitStack() as stack:
            await reference._open()
            stack.push_async_exit(reference)
            with suppress(ScriptError):
                reply = await reference.play(self.task.script or Script())
                reference.record(self.task.full_prompt, AgentAnswer(reply))
            evidence = await reference._final_evidence()
            return await reference._inspect(partial(try_out_checks, self.task, evidence))

    def _report_call(self, call: Call) -> None:
        if self._on_call is not None:
            self._on_call(self._mask(call))

    @property
    def _mask(self) -> Mask:
        return self.run.sandboxes.mask.sparing(self._public_texts)
