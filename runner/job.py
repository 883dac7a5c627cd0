"""Run a job: several attempts at each task, in parallel, with each result saved as it comes."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mcpyard.agent.registry import named_agent
from mcpyard.agent.time_limit import time_limited
from mcpyard.calls import CallListener
from mcpyard.errors import InputError, Problem
from mcpyard.files import RUNS
from mcpyard.interfaces import Agent
from mcpyard.reports.job_observer import JobObserver
from mcpyard.reports.plan import Plan, open_run
from mcpyard.reports.result_saver import ResultSaver
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result
from mcpyard.runner.episode import run_unchecked
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.provider import Provider
from mcpyard.runner.sandboxes.run_inputs import checked_inputs
from mcpyard.server_files import running_servers
from mcpyard.task import Task
from mcpyard.task_set import TaskSet
from mcpyard.task_sources import Entry, made

STOP_AFTER_SAME_ERRORS = 5
"""A job stops if so many of its first episodes all end in one error that no retry can cure."""

RunAttempt = Callable[[Task, int, CallListener], Awaitable[Result]]
"""Runs one attempt at a task, here or on a cluster."""


def run_job(
    tasks: Iterable[Task | str | os.PathLike[str]],
    agent: Agent | str = "oracle",
    *,
    attempts: int = 1,
    jobs: int = 1,
    retries: int = 2,
    max_seconds: float | None = None,
    sandbox: str | Provider | None = None,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    retry_errors: bool = False,
) -> RunFolder:
    """Do what `mcpyard run` does, with the options of the same names, and return the run's folder."""
    if isinstance(agent, str):
        agent = named_agent(agent)
    job = Job(
        tasks=TaskSet.of(tasks),
        agent=time_limited(agent, max_seconds),
        attempts=attempts,
        jobs=jobs,
        retries=retries,
        sandbox=SandboxChoice.of(sandbox),
        output=None if output is None else Path(output),
        resume=resume,
        retry_errors=retry_errors,
    )
    return asyncio.run(job.run())


@dataclass(frozen=True)
class Job:
    """What to run, where, and where to save it."""

    tasks: Sequence[Task]
    agent: Agent
    attempts: int = 1
    jobs: int = 1
    retries: int = 2
    sandbox: SandboxChoice = field(default_factory=SandboxChoice)
    ray: str | None = None
    output: Path | None = None
    resume: bool = False
    retry_errors: bool = False
    observer: JobObserver = field(default_factory=JobObserver)

    async def run(self) -> RunFolder:
        """Run each episode that the output folder still lacks, and return that folder."""
        self._check_options()
        tasks = TaskSet.of(self.tasks)
        if self.ray is not None and any(running_servers(task.environment) for task in tasks.representatives):
            raise InputError(Problem("A running server takes one episode at a time.", "Drop --ray."))
        guard = MountGuard(tasks.to_hide, self.output or RUNS)
        inputs = await checked_inputs(guard, self.agent, tasks.representatives, self.sandbox)
        wanted = Plan.of(tasks, self.agent.name, self.agent.identity(), self.attempts)
        opened = open_run(wanted, inputs, self.output, resume=self.resume, retry=self.retry_errors)
        with opened as (folder, plan):
            done = folder.summaries()
            if self.retry_errors:
                done = [summary for summary in done if summary.status != "error"]
            total = len(tasks) * plan.attempts
            self.observer.planned(folder.path, total, done)
            if not any(plan.lacks(done)):
                return folder

            queue = ((tasks.by_name[name], attempt) for name, attempt in plan.lacks(done))
            jobs = 1 if self.agent.one_at_a_time else min(self.jobs, total)
            async with self._started(tasks, folder.path, guard) as run_attempt:
                with self.observer.running():
                    await self.work_through(queue, jobs, run_attempt, folder)
        return folder

    async def work_through(
        self, queue: Iterator[tuple[Entry, int]], jobs: int, run_attempt: RunAttempt, folder: RunFolder
    ) -> None:
        """Run and save each attempt in the queue, `jobs` at a time."""
        first_results: list[Result] = []
        saver = ResultSaver(folder, self.observer.result)
        slots = asyncio.Semaphore(jobs)

        async def work() -> None:
            for entry, attempt in queue:
                async with slots:
                    if _is_hopeless(first_results):
                        return
                    result = await self._run_with_retries(entry, attempt, run_attempt, folder)
                if len(first_results) < STOP_AFTER_SAME_ERRORS:
                    first_results.append(result)
                if not result.task_source:  # The task was made in Python.
                    result.task_source = folder.keep_task(made(entry))
                await saver.save(result)

        # With two workers for each slot, the next episode runs while the last one is being saved.
        running = [asyncio.create_task(work()) for _ in range(2 * jobs)]
        try:
            await asyncio.gather(*running)
        finally:
            for worker in running:
                worker.cancel()
            await asyncio.gather(*running, return_exceptions=True)
            saver.close()
        if _is_hopeless(first_results):
            self.observer.warn(
                f"The first {STOP_AFTER_SAME_ERRORS} episodes ended in one error, so the job stopped. "
                "Fix its cause, and go on with --resume --retry-errors."
            )

    async def _run_with_retries(
        self, entry: Entry, attempt: int, run_attempt: RunAttempt, folder: RunFolder
    ) -> Result:
        """Run an attempt, and retry it after a retryable error. A failed episode is never retried."""
        try:
            task = made(entry)
        except InputError as error:
            return Result.of_wrong_task(entry, self.agent.name, attempt, error)

        errors: list[str] = []
        retries = 0
        while True:
            folder.begin(task.name, attempt)
            result = await run_attempt(task, attempt, partial(folder.note, task.name, attempt))
            result.retried = list(errors)
            if not result.interrupted:
                if not result.retryable or retries == self.retries:
                    return result
                retries += 1
            folder.set_aside(result)
            errors.append(" ".join(result.reasons))
            await asyncio.sleep(min(0.25 * 2**retries, 30))

    @asynccontextmanager
    async def _started(self, tasks: TaskSet, folder: Path, guard: MountGuard) -> AsyncIterator[RunAttempt]:
        """Start the sandboxes, here or on the Ray cluster."""
        if self.ray is not None:
            from mcpyard.runner.cluster import NodeSetup, on_cluster  # Ray is an extra.

            setup = NodeSetup.of(tasks, self.agent, self.sandbox, guard)
            async with on_cluster(self.ray, setup, self.observer.warn) as cluster:
                yield cluster.run_attempt
            return

        providers = await self.sandbox.providers(trusted=self.agent.trusted, notify=self.observer.warn)
        await providers.warn_of_missing_limits(self.observer.warn)
        async with Runtime(providers, folder=folder, guard=guard) as runtime:
            with self.observer.starting():
                await runtime.prepare(tasks.representatives, self.agent, seeds=tasks.is_small)
            yield partial(run_unchecked, runtime, self.agent)
        for line in runtime.sandboxes.advice():
            self.observer.say(line)

    def _check_options(self) -> None:
        if self.attempts < 1 or self.jobs < 1 or self.retries < 0:
            fix = "Attempts and jobs start at 1, and retries at 0."
            raise InputError(Problem("A count is too low.", fix))
        if self.resume and self.output is None:
            raise InputError(Problem("--resume needs the run's folder.", "Name it with --output."))
        if self.retry_errors and not self.resume:
            raise InputError(Problem("--retry-errors is for a saved run.", "Add --resume."))
        if self.agent.one_at_a_time and self.ray is not None:
            what = "This agent takes one episode at a time, on this machine."
            raise InputError(Problem(what, "Drop --ray."))
        if self.agent.one_at_a_time and self.jobs > 1:
            self.observer.warn("This agent has one MCP URL, so its episodes run one at a time.")


def _is_hopeless(first_results: list[Result]) -> bool:
    """Return whether a job's first results are all permanent errors with the same first line."""
    if len(first_results) < STOP_AFTER_SAME_ERRORS:
        return False
    if any(result.status != "error" or result.retryable for result in first_results):
        return False
    errors = {result.reasons[0].partition("\n")[0] for result in first_results}
    return len(errors) == 1
