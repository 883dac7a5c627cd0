"""Play a recorded conversation again, for `check`, `replay` and `regrade`."""

from mcpyard.authoring.playing import first_calls, script_of
from mcpyard.interfaces import AgentAnswer
from mcpyard.results import Result
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.script import Script, Step
from mcpyard.transcript import executed_in_order, timeline, took_effect


async def repeat_agent(episode: RunningEpisode, saved: Result) -> None:
    """Repeat a saved agent's calls and messages. The user and the events act again, but no model does."""
    episode.dialogue.progress.saved = saved.transcript
    for entry in timeline(saved.transcript, saved.calls):
        if entry.by != "agent":
            continue
        if entry.text is not None:
            await episode.respond(entry.text)
        elif entry.call is not None and took_effect(entry.call):
            await episode.call(entry.call.tool, entry.call.arguments)
    episode.record(episode.prompt, AgentAnswer(saved.reply, "stopped"))  # The user has heard all of it.


def script_for_state(steps: list[Step], result: Result) -> Script:
    """Return a script that takes a bare state to where a conversation ended, given the agent's steps.

    It has everybody's calls, and no messages. The agent's steps keep their `$from` where they can.
    """
    calls = executed_in_order(result.transcript, result.calls)
    step_of_call = {}
    for step, call in zip(steps, first_calls(steps, result.calls), strict=False):
        if call.step is not None:
            step_of_call[call.number] = step
        elif step.save:  # A later step may need a result that no state gives.
            return script_of([Step.literal(call.tool, call.arguments) for call in calls])

    played = []
    for call in calls:
        if call.by != "agent":
            played.append(Step.literal(call.tool, call.arguments))
        elif call.number in step_of_call:
            played.append(step_of_call[call.number])
    return script_of(played)
