"""`mcpyard run`: an agent on tasks."""

import asyncio
import re
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from mcpyard.cli.agent_options import add_agent, choose_agent, has_unused_grants
from mcpyard.cli.benchmark_options import add_benchmark, task_arguments
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.numbers import headline
from mcpyard.cli.options import add_json, add_output, add_split, add_tasks, positive, run_async
from mcpyard.cli.progress import JobDisplay
from mcpyard.cli.sandbox_options import add_grants, add_sandbox, sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_report import RunReport
from mcpyard.runner.job import Job
from mcpyard.task_set import TaskSet


def configure(parser: ArgumentParser) -> None:
    add_tasks(parser)
    add_split(parser)
    add = parser.add_argument
    add("--name", action="append", default=[], metavar="GLOB", help="only the tasks with such a name")
    add("--tag", action="append", default=[], metavar="TAG", help="only the tasks with this tag")
    add_agent(parser)
    add_benchmark(parser)
    add_sandbox(parser)
    add_grants(parser)
    add("--attempts", type=positive, default=1, metavar="N", help="episodes for each task (default: 1)")
    add("--jobs", type=positive, default=1, metavar="N", help="episodes at once (default: 1)")
    add(
        "--retries",
        type=int,
        choices=range(11),
        default=2,
        metavar="N",
        help="further tries after an error of ours (default: 2)",
    )
    add("--ray", metavar="ADDRESS", help="spread the episodes over a Ray cluster that is already running")
    add_output(parser)
    add("--resume", action="store_true", help="run only what the --output folder still lacks")
    add("--retry-errors", action="store_true", help="with --resume, also run its errors again")
    add_json(parser)


def main(options: Namespace) -> int:
    if options.ray is not None:
        _check_ray(options.ray)
    return run_async(_run(options, Display(as_json=options.json)))


async def _run(options: Namespace, display: Display) -> int:
    selected = TaskSet(task_arguments(options), split=options.split).select(options.name, options.tag)
    agent = choose_agent(options)
    if has_unused_grants(options):
        display.warn(f"Only --agent-cmd uses mounts, hosts, variables or an image. {agent.name} needs none.")

    progress = JobDisplay(display)
    job = Job(
        tasks=selected,
        agent=agent,
        attempts=options.attempts,
        jobs=options.jobs,
        retries=options.retries,
        sandbox=sandbox_choice(options),
        ray=options.ray,
        output=options.output,
        resume=options.resume,
        retry_errors=options.retry_errors,
        observer=progress,
    )
    try:
        folder = await job.run()
    except asyncio.CancelledError:
        if progress.folder is not None:
            display.warn(f"To go on, run the same command with --output {progress.folder} --resume")
        raise
    return _conclude(folder, display)


def _conclude(folder: RunFolder, display: Display) -> int:
    """Print the run's score, and return the exit status."""
    report = RunReport.of(folder)
    summaries = report.rows
    numbers = report.statistics
    if len(summaries) > 1:
        for line in headline(numbers):
            display.say(line, "bold")
    total = numbers.overall
    display.say(
        f"{total.passed} passed, {total.failed} failed, {total.errors} errors. Saved in {folder.path}"
    )
    return exit_status(summary.status for summary in summaries)


def _check_ray(address: str) -> None:
    if address != "auto" and not re.fullmatch(r"[^/\s]+:[0-9]+", address):
        fix = "Give its head's HOST:PORT, or `auto` on one of its nodes."  # Ray reads `local` as "start one".
        raise InputError(Problem("--ray joins a cluster that is running.", fix))
    if not find_spec("ray"):
        raise InputError(Problem("--ray needs the `ray` extra.", "Run: pip install '.[ray]'"))
