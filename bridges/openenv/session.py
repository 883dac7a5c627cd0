"""A client's session: one episode at a time, from `reset` to `end_turn`."""

import secrets
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple

from anyio import to_thread

from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.steps import Step, call_step, final_step, message_step, reset_step
from mcpyard.errors import InputError, Notify, YardError
from mcpyard.interfaces import AgentAnswer, ToolListing
from mcpyard.reports.run_recorder import RunRecorder
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL

CALL_SECONDS = 50.0
"""OpenEnv's client gives an episode up after 60, so a call that never ends would let the agent void it."""

END_TURN: dict[str, Any] = {
    "name": "end_turn",
    "description": "Finish the task and give your reply. No tool can be called afterwards.",
    "inputSchema": {
        "type": "object",
        "properties": {"response": {"type": "string", "description": "Your reply to the user."}},
    },
}
END_TURN_IN_CONVERSATION = END_TURN | {
    "description": "Give the user your reply, and get their answer. The task ends when they leave."
}


class _CurrentEpisode(NamedTuple):
    episode: RunningEpisode
    listing: ToolListing
    stack: AsyncExitStack
    """Closes the episode."""


class TrainerSession:
    """The episodes that one client drives. Its methods must not run concurrently."""

    def __init__(
        self,
        runtime: Runtime,
        tasks: ServedTasks,
        notify: Notify,
        *,
        needs_reset: bool,
        recorder: RunRecorder | None = None,
    ) -> None:
        """Unless the session `needs_reset`, its first call starts an episode of the first task."""
        self._runtime = runtime
        self._tasks = tasks
        self._notify = notify
        self._recorder = recorder
        self._needs_reset = needs_reset
        self._current: _CurrentEpisode | None = None
        self._task: Task | None = None
        self._episode_id: str | None = None
        self._step_count = 0
        self._why_over = ""

    @property
    def has_episode(self) -> bool:
        return self._current is not None

    @property
    def max_message_bytes(self) -> int:
        if self._task is None:
            return self._tasks.max_request_bytes
        return self._task.limits.request_bytes

    def state(self) -> dict[str, Any]:
        """Return the answer to a `state` message."""
        if self._task is not None and not self._episode_id:
            self._episode_id = secrets.token_hex(8)
        return {
            "episode_id": self._episode_id,
            "step_count": self._step_count,
            "task": None if self._task is None else self._task.name,
            "done": bool(self._why_over),
        }

    async def reset(self, options: dict[str, Any]) -> Step:
        """Drop the episode, if there is one, and start one of the task that the options choose."""
        try:
            task = self._tasks.choose(options)
            self._needs_reset = False
            current = await self._start(task, options.get("episode_id"))
        except InputError as error:  # A family's instance is made and checked only now.
            await self.drop_episode("The episode did not start. Call reset.")
            self._notify(str(error))
            raise RefusedMessage(
                "That task is wrong. The server's output says how.", "FACTORY_ERROR"
            ) from None
        return reset_step(task, current.listing)

    async def tools(self) -> list[dict[str, Any]]:
        """Return the episode's tools and `end_turn`, as MCP describes them."""
        current = await self._current_episode()
        if current.episode.task.has_user:
            return [*current.listing.tools, END_TURN_IN_CONVERSATION]
        return [*current.listing.tools, END_TURN]

    async def call(self, tool: Any, arguments: Any) -> Step:
        """Call a tool. The episode ends with `end_turn`, or when the agent has exhausted its calls."""
        arguments = arguments or {}
        if not isinstance(tool, str) or not isinstance(arguments, dict):
            raise RefusedMessage("A call needs the tool's name as a string, and its arguments as an object.")
        if self._needs_reset:  # OpenEnv's client reconnects silently, and would go on in a fresh episode.
            message = "Call reset first. An episode is lost when its WebSocket closes."
            raise RefusedMessage(message, "SESSION_ERROR")

        current = await self._current_episode()
        episode = current.episode
        self._step_count += 1

        if tool == END_TURN["name"] and arguments.get("stop") is True:  # The trainer has cut the model off.
            episode.record(episode.prompt, AgentAnswer("", "stopped"))
            return await self._finish(episode, tool)
        if tool == END_TURN["name"]:
            return await self._end_turn(current, arguments.get("response"))
        if tool == MESSAGE_TOOL and episode.task.has_user:
            return await self._end_turn(current, arguments.get("message"))

        try:
            reply = await episode.call(tool, arguments)
        except YardError:
            if episode.dialogue.progress.failure is None:
                raise
            return await self._finish(episode, tool)
        if reply.bug:
            self._notify(f"A tool crashed, and its call was rolled back:\n{reply.bug}")
        if episode.is_exhausted or episode.dialogue.progress.failure is not None:
            return await self._finish(episode, tool)
        return call_step(tool, reply, current.listing)

    async def drop_episode(self, why: str) -> None:
        """Close the episode without grading it. Calls are refused with `why` until the next reset."""
        current = self._current
        self._current = None
        self._why_over = why
        if current is None:
            return

        try:
            await current.stack.aclose()
        except YardError as error:  # No reward depends on the clean-up.
            self._notify(f"{current.episode.task.name}: {error}")

    async def _end_turn(self, current: _CurrentEpisode, response: Any) -> Step:
        """Give the user the agent's reply. Return their answer, or else the episode's last step."""
        episode = current.episode
        message = None
        with suppress(YardError):  # A user that has failed makes the verdict an error.
            message = await episode.respond("" if response is None else str(response))
        if message is None:
            return await self._finish(episode, END_TURN["name"])

        self._current = current._replace(listing=await episode.listing())
        return message_step(END_TURN["name"], message)

    async def _current_episode(self) -> _CurrentEpisode:
        if self._current is not None:
            return self._current
        if self._why_over:
            raise RefusedMessage(self._why_over, "SESSION_ERROR")
        return await self._start(self._tasks.choose({}))  # OpenEnv's tool client calls without a reset.

    async def _start(self, task: Task, episode_id: str | None = None) -> _CurrentEpisode:
        await self.drop_episode("The episode did not start. Call reset.")
        self._task = task
        self._step_count = 0
        self._episode_id = episode_id

        episode = self._runtime.episode(task, agent_name="openenv", call_seconds=CALL_SECONDS)
        try:
            async with AsyncExitStack() as stack:
                await stack.enter_async_context(episode)
                listing = await episode.listing()
                current = _CurrentEpisode(episode, listing, stack.pop_all())
        except YardError as error:
            raise RefusedMessage(str(error), "FACTORY_ERROR") from None

        self._current = current
        self._why_over = ""
        return current

    async def _finish(self, episode: RunningEpisode, tool: str) -> Step:
        if self._recorder is None:
            step = await self._grade(episode, tool)
        else:
            step = await self._grade_and_save(episode, tool, self._recorder)
        await self.drop_episode("The episode has ended. Call reset.")
        return step

    async def _grade(self, episode: RunningEpisode, tool: str) -> Step:
        """Return the last step. A verdict costs less than a whole result."""
        try:
            verdict = await episode.final_verdict()
        except YardError as error:
            return self._last_step(tool, episode.error_result(error))
        return final_step(tool, "passed" if verdict.passed else "failed", verdict.score)

    async def _grade_and_save(self, episode: RunningEpisode, tool: str, recorder: RunRecorder) -> Step:
        result = await episode.finish()
        try:
            await to_thread.run_sync(recorder.save, episode.task, result)
        except (InputError, YardError) as error:  # The reward is right all the same.
            self._notify(f"An episode was not saved: {error}")
        return self._last_step(tool, result)

    def _last_step(self, tool: str, result: Result) -> Step:
        if result.status == "error":
            self._notify(f"{result.task}: {result.reasons[0]}")
        return final_step(tool, result.status, result.score)
