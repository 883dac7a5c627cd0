"""Test a task's judges on their examples and on the solution."""

from collections.abc import Iterator
from dataclasses import dataclass

from anyio import to_thread

from mcpyard.authoring.holes import Hole
from mcpyard.env_server.judging import asking_from_thread, evidence_of
from mcpyard.errors import Where
from mcpyard.grader.judge_check import check_judgement, confirmed_judgement
from mcpyard.grader.judge_prompt import Line, episode_lines, example_lines
from mcpyard.judges import JudgeCheck
from mcpyard.results import Result
from mcpyard.runner.runtime import Runtime
from mcpyard.task import Task

_FIX = "Make the question plainer, correct the transcript, or choose a stronger model."


@dataclass(frozen=True)
class JudgeTrial:
    """A transcript whose right verdict is known."""

    name: str
    description: str
    where: Where
    judge: JudgeCheck
    lines: list[Line]
    must_pass: bool


def judge_hole_names(task: Task) -> list[str]:
    """Return the name of each hole that the task's judges could have."""
    names = [trial.name for trial in _example_trials(task)]
    return names + [f"judge:{index + 1}.solution" for index in range(len(task.judge))]


async def judge_holes(runtime: Runtime, task: Task, solved: Result) -> list[Hole]:
    """Return a hole for each transcript that a judge gets wrong. An outage raises `YardError`."""
    ask = asking_from_thread(runtime)
    holes = []
    for trial in [*_example_trials(task), *_solution_trials(task, solved)]:
        judgement = await to_thread.run_sync(
            confirmed_judgement, task, trial.judge, trial.lines, ask, abandon_on_cancel=True
        )
        check = check_judgement(trial.judge, judgement)
        if check.passed and not trial.must_pass:
            holes.append(Hole(trial.name, f"the judge passes {trial.description}.", _FIX, trial.where))
        elif not check.passed and (trial.must_pass or judgement.answer is None):
            what = f"the judge gets {trial.description} wrong.\n{check.reason}\n"
            holes.append(Hole(trial.name, what, _FIX, trial.where))
    return holes


def _example_trials(task: Task) -> Iterator[JudgeTrial]:
    for index, judge in enumerate(task.judge):
        for key, examples in (("must_pass", judge.must_pass), ("must_fail", judge.must_fail)):
            for position, example in enumerate(examples):
                yield JudgeTrial(
                    f"judge:{index + 1}.{key}.{position + 1}",
                    f"example {position + 1} of `{key}`",
                    ("judge", index, key, position),
                    judge,
                    example_lines(task.full_prompt, example),
                    must_pass=key == "must_pass",
                )


def _solution_trials(task: Task, solved: Result) -> Iterator[JudgeTrial]:
    """Yield a trial for each judge of the main score. A solution need not earn a named score."""
    for index, judge in enumerate(task.judge):
        if judge.score is None:
            lines = episode_lines(task.full_prompt, evidence_of(solved))
            name = f"judge:{index + 1}.solution"
            yield JudgeTrial(name, "the solution", ("judge", index), judge, lines, must_pass=True)
