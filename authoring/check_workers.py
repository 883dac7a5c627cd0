"""Check tasks here and in worker processes. Threads would not do, as the tools would share one core.

A worker reads pickles from stdin: first its `CheckPlan`, and then the index of one task at a time. It
answers each with a pickle on stdout. When stdin closes, even because we were killed, it stops its sandboxes
and exits.
"""

from mcpyard.startup import pause_gc, resume_gc

if __name__ == "__main__":
    pause_gc()

import asyncio
import os
import pickle
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import PIPE
from typing import Any, BinaryIO

from mcpyard.authoring.hole_search import check_task
from mcpyard.authoring.holes import CheckReport, Hole
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.pages import use_utc
from mcpyard.errors import McpyardError
from mcpyard.listings import one_load
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.provider import ignore_message
from mcpyard.task_set import TaskSet
from mcpyard.waiting import cancel_all, race

_LENGTH_BYTES = 8


@dataclass(frozen=True)
class CheckPlan:
    """What is to be checked. Each worker gets all the tasks, so that its sandboxes hide all their files."""

    tasks: TaskSet
    sandbox: SandboxChoice
    shared_holes: dict[int, Hole]
    every_write: bool

    async def check(self, runtime: Runtime, index: int) -> CheckReport:
        """Return the report on one of the tasks."""
        shared_hole = self.shared_holes.get(index)
        return await check_task(runtime, self.tasks[index], shared_hole, every_write=self.every_write)


async def check_side_by_side(
    plan: CheckPlan, runtime: Runtime | None, workers: int, on_report: Callable[[int, CheckReport], None]
) -> None:
    """Give `on_report` each task's index and report, as soon as that is ready.

    With a `runtime`, this process checks tasks too, and begins while the workers are still starting.
    """
    pending = deque(range(len(plan.tasks)))

    async def keep_this_process_busy(runtime: Runtime) -> None:
        while pending:
            index = pending.popleft()
            on_report(index, await plan.check(runtime, index))

    async def keep_one_worker_busy(plan_message: bytes) -> None:
        while pending:  # This goes round again only if a tool has killed the worker.
            async with _worker(plan_message) as worker:
                while pending and worker.returncode is None:
                    index = pending.popleft()
                    on_report(index, await _report_from(worker, index, plan.tasks))

    lanes = []
    if runtime is not None:
        lanes.append(asyncio.create_task(keep_this_process_busy(runtime)))
    if workers > 0:
        plan_message = _message(plan)
        lanes += [asyncio.create_task(keep_one_worker_busy(plan_message)) for _ in range(workers)]
    try:
        for lane in asyncio.as_completed(lanes):
            await lane
    finally:
        await cancel_all(lanes)


@asynccontextmanager
async def _worker(plan_message: bytes) -> AsyncIterator[asyncio.subprocess.Process]:
    """Start a worker, and wait for its exit on leaving. Its own session keeps Ctrl-C for us to handle."""
    command = [sys.executable, "-P", "-m", __name__]
    worker = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, start_new_session=True)
    assert worker.stdin is not None
    try:
        worker.stdin.write(plan_message)
        yield worker
    finally:
        worker.stdin.close()
        await worker.communicate()


async def _report_from(worker: asyncio.subprocess.Process, index: int, tasks: TaskSet) -> CheckReport:
    assert worker.stdin is not None
    assert worker.stdout is not None
    worker.stdin.write(_message(index))
    try:
        answer: CheckReport | McpyardError = await _receive(worker.stdout)
    except EOFError:
        status = await worker.wait()
        return CheckReport(tasks[index], error=f"The process that checked it died, with status {status}.")
    if isinstance(answer, McpyardError):
        raise answer
    return answer


def _message(value: Any) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_LENGTH_BYTES) + data


async def _receive(reader: asyncio.StreamReader) -> Any:
    """Return the next message, or raise `EOFError`."""
    length = int.from_bytes(await reader.readexactly(_LENGTH_BYTES))
    return pickle.loads(await reader.readexactly(length))


# The worker's side


async def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    """Check the tasks that are asked for, until the requests end."""
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), requests)

    with one_load():  # Unpickling runs each family's file.
        plan: CheckPlan = await _receive(reader)
    tasks = plan.tasks.representatives
    async with await Runtime.without_agents(tasks, plan.sandbox, ignore_message) as runtime:
        for task in plan.tasks.to_hide:
            runtime.sandboxes.hide(task)

        while True:
            checking = plan.check(runtime, await _receive(reader))
            try:
                # No request comes before the answer, so the second wait can only end with the input.
                answer = await race(checking, _receive(reader))
            except McpyardError as error:
                answer = error
            answers.write(_message(answer))
            answers.flush()


def _main() -> None:
    # The standard streams are moved, so that a tool can neither read a request nor print into an answer.
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    interrupt_slow_tools()
    use_utc()
    with suppress(EOFError, BrokenPipeError), answers:
        asyncio.run(_serve(requests, answers))


if __name__ == "__main__":
    resume_gc()
    _main()
