"""Find what would make a task's code behave otherwise in a run: state outside the database, missing files."""

from contextlib import suppress
from itertools import islice

from mcpyard.authoring.argument_values import ArgumentValues
from mcpyard.authoring.conversations import script_for_state
from mcpyard.authoring.holes import Hole
from mcpyard.authoring.playing import literal_step
from mcpyard.authoring.solution import PlayedSolution
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.outside_state import find_outside_state, trial_environment
from mcpyard.env_server.python_checks import run_check
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.template import template_state
from mcpyard.env_server.trial_copy import trial_copy, without_trial_folder
from mcpyard.errors import InputError, ScriptError, Where
from mcpyard.runner.runtime import Runtime
from mcpyard.script import Script, Step
from mcpyard.task import Task
from mcpyard.transcript import executed_in_order

OUTSIDE_STATE = "outside-state"
MISSING_FILE = "missing-file"
GUESSES_PER_TOOL = 4


async def outside_state_hole(runtime: Runtime, task: Task, steps: list[Step]) -> Hole | None:
    """Return a hole if some steps keep state outside the database of the task's own Python environment."""
    file = task.environment_file
    if file is None or not steps:
        return None

    script = Script(calls=[step.model_copy(update={"may_fail": True}) for step in steps])
    deployment = await runtime.deployment(task)
    if isinstance(deployment, SandboxedEnvironment):
        evidence = await deployment.find_outside_state(task, file, script)
    else:
        evidence = find_outside_state(file, template_state(task), script, task.full_prompt)

    if evidence is None:
        return None
    fix = "Keep state in tables. Use `functools.cache` only for what depends on nothing but the arguments."
    return Hole(OUTSIDE_STATE, evidence, fix, ("environment",))


def steps_for_other_tools(solution: PlayedSolution) -> list[Step]:
    """Return the solution and then guessed calls of the tools that it doesn't use, if there are any."""
    used = {step.tool for step in solution.steps}
    values = ArgumentValues(solution)

    guesses = []
    for name, tool in solution.catalog.tools.items():
        if name not in used and name in solution.allowed_tools:
            calls = islice(values.random_calls(tool.get("inputSchema", {})), GUESSES_PER_TOOL)
            guesses += [literal_step(name, arguments) for arguments in calls]
    if not guesses:
        return []
    return [*solution.steps, *guesses]


def missing_file_hole(solution: PlayedSolution) -> Hole | None:
    """Return a hole if the solution passes in this process, but not with only the files of its sandboxes."""
    if not solution.in_process:
        return None
    return (
        _environment_without_files(solution)
        or _other_tool_without_files(solution)
        or _check_without_files(solution)
    )


def _environment_without_files(solution: PlayedSolution) -> Hole | None:
    task = solution.task
    if task.environment_file is None:
        return None

    script = task.script or Script()
    calls = solution.result.calls
    if task.is_conversation:
        script = script_for_state(script.calls, solution.result)
        calls = executed_in_order(solution.result.transcript, calls)

    try:
        with trial_environment(task.environment_file) as trial:
            observations, state = trial.play(template_state(task), script, task.full_prompt)
    except InputError as error:
        return _missing_file("the environment", error.problems[0].what, ("environment",))

    for call, observation in zip(calls, observations, strict=False):
        if observation.bug and not call.bug:
            return _missing_file(call.tool, observation.bug.strip().splitlines()[-1], ("environment",))
    if state.state_hash() != solution.result.state_hash:
        return _missing_file("the solution", "It ends in another state.", ("environment",))
    return None


def _other_tool_without_files(solution: PlayedSolution) -> Hole | None:
    """Return a hole if a guessed call finds a file here that it doesn't find among its sandbox's files."""
    task = solution.task
    if task.environment_file is None:
        return None

    steps = [step.model_copy(update={"may_fail": True}) for step in steps_for_other_tools(solution)]
    script = Script(calls=steps)
    with trial_environment(task.environment_file) as trial:
        observations, _ = trial.play(template_state(task), script, task.full_prompt)
    if not any(_lacks_file(observation.bug) for observation in observations):
        return None

    episode = Episode(task)
    with suppress(ScriptError):
        episode.play(script)
    for call, observation in zip(episode.calls, observations, strict=False):
        if _lacks_file(observation.bug) and not _lacks_file(call.bug):
            return _missing_file(call.tool, str(observation.bug).strip().splitlines()[-1], ("environment",))
    return None


def _lacks_file(bug: str | None) -> bool:
    return bug is not None and FileNotFoundError.__name__ in bug


def _check_without_files(solution: PlayedSolution) -> Hole | None:
    task = solution.task
    if not task.python:
        return None

    episode = Episode(task)
    evidence = episode.evidence(episode.play()).as_json()
    for index, check in enumerate(task.python):
        with trial_copy(task.folder / check.file) as copy:
            finding = run_check(str(copy), check.function, check.query, evidence, task.limits.check_seconds)
        if finding.value is not True:
            reason = finding.crash or "It fails the solution."
            return _missing_file(f"{check.function} in {check.file}", reason, ("python", index))
    return None


def _missing_file(subject: str, reason: str, where: Where) -> Hole:
    what = f"{subject} needs a file that will not be in its sandbox.\n{without_trial_folder(reason)}\n"
    fix = (
        "Keep the file in or below the code's folder, find it from `__file__`, and write its name out, as in "
        '`Path(__file__).parent / "policy.md"`. '
        'A name that ends in a slash, such as "data/", takes a whole folder.'
    )
    return Hole(MISSING_FILE, what, fix, where)
