"""One agent's episode, from its seed to its result. Start reading here."""

from collections.abc import Awaitable, Callable

from mcpyard.calls import CallListener
from mcpyard.errors import InputError, YardError
from mcpyard.interfaces import Agent, EpisodeState
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task


async def run_episode(
    runtime: Runtime,
    task: Task,
    agent: Agent,
    attempt: int = 1,
    on_call: CallListener | None = None,
    on_finish: Callable[[EpisodeState], Awaitable[None]] | None = None,
) -> Result:
    """Let an agent attempt a task, and grade what it left. Only a fault of ours ends in `error`."""
    episode = runtime.episode(task, agent_name=agent.name, attempt=attempt, on_call=on_call)
    try:
        async with episode, agent.start(episode) as conversation:
            message: str | None = episode.prompt
            while message is not None:
                episode.record(message, await conversation.reply(message))
                message = await episode.next_message()
            result = await episode.finish()
            if on_finish is not None:
                await on_finish(episode.state)
    except YardError as error:
        result = episode.error_result(error)
    if result.status != "passed":
        runtime.sandboxes.keep_for_diagnosis()
    return result


async def run_unchecked(
    runtime: Runtime, agent: Agent, task: Task, attempt: int, on_call: CallListener | None = None
) -> Result:
    """Run an attempt at a task that may turn out to be wrong, which is then an error."""
    try:
        return await run_episode(runtime, task, agent, attempt, on_call)
    except InputError as error:
        if not await runtime.problems(task):
            raise
        return Result.of_wrong_task(task, agent.name, attempt, error)
