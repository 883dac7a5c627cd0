"""The arguments for someone else's benchmark."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcpyard.cli.sandbox_options import sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.task import Task
from mcpyard.task_sources import names_benchmark


def add_benchmark(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for a TASK such as tau2:retail")
    group.add_argument(
        "--python", metavar="PATH", help="the Python that has the benchmark (default: this one)"
    )


def task_arguments(options: Namespace) -> list[Task | str]:
    """Return the TASK arguments, with each benchmark's tasks in place of its name."""
    benchmarks = [name for name in options.tasks if names_benchmark(name) and not Path(name).exists()]
    if not benchmarks:
        if options.python is not None:
            fix = "Name one, such as tau2:retail. A task file gives its own `environment.python`."
            raise InputError(Problem("--python goes with someone else's benchmark.", fix))
        return list(options.tasks)

    from mcpyard.bridges.objects.loading import load_benchmark

    arguments: list[Task | str] = []
    for name in options.tasks:
        if name in benchmarks:
            arguments += load_benchmark(name, options.python, sandbox=sandbox_choice(options))
        else:
            arguments.append(name)
    return arguments
