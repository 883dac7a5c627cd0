"""Play a script in a fresh episode, with no agent."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from mcpyard.calls import Call
from mcpyard.errors import ScriptError, YardError
from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script, Step
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL


async def play_script(runtime: Runtime, task: Task, script: Script) -> Result:
    """Return the graded result of a script. Raise `YardError` where a run would give an error."""
    async with runtime.episode(task, agent_name="script") as episode:
        return await graded(episode, episode.play(script))


async def play_to_the_end(runtime: Runtime, task: Task, script: Script) -> Result:
    """Do what `play_script` does, with a script that repeats its reply until the user leaves."""
    async with runtime.episode(task, agent_name="script") as episode:
        return await graded(episode, repeating_reply(episode, episode.play(script)))


async def repeating_reply(episode: RunningEpisode, playing: Awaitable[str]) -> str:
    """Wait for a script's reply, and say it until the user leaves.

    A user often has more to say to a wrong episode, and an unfinished one fails whatever the checks are.
    """
    reply = await playing
    while episode.task.has_user and await episode.respond(reply) is not None:
        pass
    return reply


async def graded(episode: RunningEpisode, playing: Awaitable[str]) -> Result:
    """Wait for a script's reply, and return its episode's result. Raise `YardError` for an error.

    No model is asked, as the user or as a judge.
    """
    episode.rehearse()
    episode.asks_judges = False
    if episode.task.faults:
        # As under `run`, a script takes no time of its own, but the task's delays count against its limit.
        with episode.clock.paused():
            answer = await episode.supervise(_answer_of(playing), episode.time_limit)
    else:
        answer = await _answer_of(playing)
    episode.record(episode.task.full_prompt, answer)
    result = await episode.finish()

    await asyncio.sleep(0)  # An episode in this process never waits, so Ctrl-C needs this to get through.
    if result.status == "error":
        raise YardError("\n".join(result.reasons))
    return result


async def _answer_of(playing: Awaitable[str]) -> AgentAnswer:
    try:
        return AgentAnswer(await playing)
    except ScriptError as error:
        return AgentAnswer("", "crashed", f"The script stopped: {error}")


def script_of(steps: list[Step], reply: str = "") -> Script:
    """Return a script without validating its steps again, which would be slow for thousands of mutants."""
    return Script.model_construct(calls=steps, reply=reply)


def literal_step(tool: str, arguments: Any) -> Step:
    """Return a step that makes exactly one call, with exactly these arguments, and may fail."""
    return Step.literal(tool, arguments)


def only_messages(steps: list[Step]) -> list[Step]:
    """Return the steps that talk to the user, which are all that is left of an agent that makes no call."""
    return [step for step in steps if step.tool == MESSAGE_TOOL]


def effective_call(steps: list[Step], index: int, result: Result) -> Call | None:
    """Return the call that a step made in an episode, if it changed the state."""
    calls = first_calls(steps, result.calls)
    if index < len(calls) and calls[index].changes:
        return calls[index]
    return None


def first_calls(steps: list[Step], calls: list[Call]) -> list[Call]:
    """Return the first call of each step, leaving out the calls that only fetched a further page.

    A message is no call, so a stand-in that changed nothing takes its place.
    """
    found: list[Call] = []

    def add_messages(next_tool: str) -> None:
        while len(found) < len(steps) and steps[len(found)].tool == MESSAGE_TOOL != next_tool:
            found.append(Call(0, MESSAGE_TOOL, {}, outcome="ok"))

    for call in calls:
        add_messages(call.tool)
        if len(found) == len(steps):
            break
        step = steps[len(found)]
        step_may_give_cursor = "cursor" in step.arguments or "$literal" in step.arguments
        if "cursor" not in call.arguments or step_may_give_cursor:
            found.append(call)
    add_messages("")
    return found
