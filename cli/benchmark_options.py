"""The arguments for someone else's benchmark."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.benchmark import JUDGE_LEFT_OUT
from mcpyard.cli.display import Display
from mcpyard.cli.sandbox_options import sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.object_sources import benchmark_adapters
from mcpyard.task import Task
from mcpyard.task_sources import names_benchmark


def add_benchmark(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for a TASK such as tau2:retail")
    group.add_argument(
        "--python", metavar="PATH", help="the Python that has the benchmark (default: this one)"
    )
    group.add_argument(
        "--user-model",
        metavar="NAME",
        help="the model that plays its user, or none (default: the benchmark's)",
    )


def task_arguments(options: Namespace) -> list[Task | str]:
    """Return the TASK arguments, with each benchmark's tasks in place of its name."""
    benchmarks = [name for name in options.tasks if names_benchmark(name) and not Path(name).exists()]
    if not benchmarks:
        for option, value in (("--python", options.python), ("--user-model", options.user_model)):
            if value is not None:
                fix = f"Name one as ADAPTER:PART. The adapters are {', '.join(sorted(benchmark_adapters()))}."
                raise InputError(Problem(f"{option} goes with someone else's benchmark.", fix))
        return list(options.tasks)

    from mcpyard.bridges.objects.loading import load_benchmark

    sandbox = sandbox_choice(options)
    arguments: list[Task | str] = []
    for name in options.tasks:
        if name in benchmarks:
            tasks = load_benchmark(name, options.python, sandbox=sandbox, user_model=options.user_model)
            _warn_of_judge(name, tasks)
            arguments += tasks
        else:
            arguments.append(name)
    return arguments


def _warn_of_judge(name: str, tasks: list[Task]) -> None:
    count = sum(JUDGE_LEFT_OUT in task.tags for task in tasks)
    if count:
        what = f"{name}: the part of the score that a model judges is left out."
        Display(file=sys.stderr).warn(f"{what} Tasks tagged {JUDGE_LEFT_OUT}: {count}.")
