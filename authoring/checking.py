"""`mcpyard check`: test the graders of some tasks, or draft their expectations."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from mcpyard.authoring.check_workers import CheckPlan, check_side_by_side
from mcpyard.authoring.draft_files import write_draft
from mcpyard.authoring.draft_parts import DraftPart, draft_parts
from mcpyard.authoring.drafting import as_toml, draft_entries
from mcpyard.authoring.holes import CheckReport
from mcpyard.authoring.playing import play_script
from mcpyard.authoring.repeatability import refuse_unrepeatable_families
from mcpyard.authoring.saved_runs import without_judges
from mcpyard.authoring.shared_replies import shared_reply_holes
from mcpyard.authoring.validation import EVERY_TASK, Selection, load_and_validate
from mcpyard.cores import usable_cores
from mcpyard.errors import InputError, Mistake, Notify, Problem, YardError, format_path
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.script import Script
from mcpyard.task import Task
from mcpyard.task_set import TaskSet

TASKS_PER_JOB = 8
"""Starting a worker costs about as much as checking four tasks, so a few tasks are quicker without."""
MAX_DEFAULT_JOBS = 8
"""Each worker holds its own copy of the seeds."""


async def check_tasks(
    names: Sequence[Task | str],
    sandbox: SandboxChoice,
    notify: Notify,
    on_report: Callable[[CheckReport], None],
    *,
    selection: Selection = EVERY_TASK,
    jobs: int | None = 1,
    every_write: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[CheckReport]:
    """Test each task's grader, and return the reports. A wrong task raises `InputError` before any test.

    `on_report` gets the reports in the tasks' order, however many `jobs` run at once. With None, their
    number suits the tasks and the machine.
    """
    tasks = _load(names, sandbox, selection)
    await refuse_unrepeatable_families(tasks)
    ready: dict[int, CheckReport] = {}
    reports: list[CheckReport] = []

    def receive(index: int, report: CheckReport) -> None:
        ready[index] = report
        on_progress(len(reports) + len(ready), len(tasks))
        while len(reports) in ready:
            reports.append(ready.pop(len(reports)))
            on_report(reports[-1])

    on_progress(0, len(tasks))
    job_count = min(jobs or default_jobs(tasks, sandbox), len(tasks))
    async with _prepared_runtime(tasks.representatives, sandbox, notify) as runtime:
        plan = CheckPlan(tasks, sandbox, await shared_reply_holes(runtime, tasks), every_write)
        checks_here_too = jobs is None or job_count == 1
        if checks_here_too:
            await check_side_by_side(plan, runtime, job_count - 1, receive)
            return reports

    # With workers alone, a tool that kills its process costs only that task's report.
    await check_side_by_side(plan, None, job_count, receive)
    return reports


def default_jobs(tasks: TaskSet, sandbox: SandboxChoice) -> int:
    """Return how many tasks to check at once if the user doesn't say."""
    # More sandboxes may cost money, and two copies of someone else's server may share a port or a file.
    has_foreign_environment = any(task.own_environment is None for task in tasks.representatives)
    if sandbox.name is not None or has_foreign_environment:
        return 1

    worth_starting = len(tasks) // TASKS_PER_JOB
    return max(min(worth_starting, usable_cores(), MAX_DEFAULT_JOBS), 1)


async def draft_tasks(
    names: Sequence[Task | str],
    sandbox: SandboxChoice,
    notify: Notify,
    on_draft: Callable[[Task, str], None],
    *,
    write: bool = False,
    selection: Selection = EVERY_TASK,
) -> None:
    """Give `on_draft` each task, with the expectations for what its solution changes, as TOML.

    With `write`, those are the expectations that were added to its file. A task that can't be drafted
    stops no other. Its `InputError` or `YardError` is raised at the end.
    """
    tasks = _load(names, sandbox, selection)
    problems: list[Problem] = []
    has_error = False
    unjudged = [without_judges(task) for task in tasks.representatives]
    async with _prepared_runtime(unjudged, sandbox, notify) as runtime:
        for task in tasks:
            try:
                on_draft(task, await _draft_task(runtime, task, write))
            except InputError as error:
                problems += error.problems
            except YardError as error:
                problems.append(Problem(str(error), file=task.location))
                has_error = True

    if has_error:
        raise YardError(str(InputError(*problems)))
    if problems:
        raise InputError(*problems)


async def parts_to_draft(runtime: Runtime, task: Task) -> list[DraftPart]:
    """Play a task's solution and return its changes by turn. Raise `InputError` if it stops or crashes."""
    result = await play_script(runtime, task, task.script or Script())
    if result.bugs:
        what = f"a tool crashed:\n{result.bugs[0].rstrip()}\n"
        raise task.error([Mistake(("solution",), what, "Correct the tool.")])
    if result.ending_detail:
        raise task.error([Mistake(("solution",), result.ending_detail, "")])
    return await draft_parts(runtime, task, result)


async def _draft_task(runtime: Runtime, task: Task, write: bool) -> str:
    parts = await parts_to_draft(runtime, task)
    if write:
        drafts = write_draft(task, parts)
    else:
        drafts = [(part.where, draft_entries(part.state)) for part in parts]

    texts = []
    for where, entries in drafts:
        heading = f"# In {format_path(where)}:\n" if where else ""
        texts.append(heading + as_toml(entries, where))
    return "\n".join(texts)


def _load(names: Sequence[Task | str], sandbox: SandboxChoice, selection: Selection) -> TaskSet:
    if sandbox.name is not None:  # Validation would import the task's code into this process.
        return selection.load(names)
    return load_and_validate(names, selection)


@asynccontextmanager
async def _prepared_runtime(
    tasks: Sequence[Task], sandbox: SandboxChoice, notify: Notify
) -> AsyncIterator[Runtime]:
    """Open a runtime for the tasks, or raise `InputError` with their wrong names and missing solutions."""
    async with await Runtime.without_agents(tasks, sandbox, notify) as runtime:
        problems: list[Problem] = []
        try:
            await runtime.prepare(tasks)
        except InputError as error:
            problems += error.problems

        for task in tasks:
            if task.solution is None:
                fix = "Add [[solution]] entries, or `solution = []` if it needs no call."
                problems.append(Problem("has no solution to test its grader with.", fix, task.location))
        if problems:
            raise InputError(*problems)
        yield runtime
