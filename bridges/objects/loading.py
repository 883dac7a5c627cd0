"""Turn a TASK argument such as `tau2:retail` into tasks, by asking the benchmark in its own Python."""

import asyncio
import hashlib
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from mcpyard.benchmark import BenchmarkTask
from mcpyard.bridges.objects.launch import WorkerPlan
from mcpyard.bridges.objects.task_keys import task_keys
from mcpyard.errors import InputError, Problem, YardError, suggest
from mcpyard.listings import list_program
from mcpyard.object_sources import BenchmarkSource, benchmark_adapters
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.runner.sandboxes.provider import ignore_message
from mcpyard.task import Task

_TASKS = TypeAdapter(list[BenchmarkTask])


def load_benchmark(
    name: str,
    python: str | os.PathLike[str] | None = None,
    *,
    sandbox: SandboxChoice | str | None = None,
    user_model: str | None = None,
) -> list[Task]:
    """Return the tasks of `ADAPTER:PART`, or those of `ADAPTER:PART:WHICH` that have that id or tag.

    `python` has the benchmark installed, and is by default the one that runs mcpyard. Raise `InputError`.
    """
    adapter, _, rest = name.partition(":")
    part, _, which = rest.partition(":")
    if adapter not in benchmark_adapters():
        raise InputError(
            Problem(f"there is no adapter {adapter!r}.", suggest(adapter, benchmark_adapters()), name)
        )
    if not part:
        raise InputError(Problem("names no part of the benchmark.", "Write it like tau2:retail.", name))
    if not isinstance(sandbox, SandboxChoice):
        sandbox = SandboxChoice.of(sandbox)

    source = BenchmarkSource(benchmark=f"{adapter}:{part}", task="", python=_find_python(python))
    try:
        plan = WorkerPlan.of(source, Path())
        listing = _listing(plan, sandbox)
    except YardError as error:
        fix = ""
        if "ModuleNotFoundError" in str(error):
            fix = f"Install that for {source.python}, or name another Python with --python."
        raise InputError(Problem(f"{str(error).rstrip('.')}.", fix, name)) from None

    environment = source.model_dump() | _installation_keys(plan, listing)
    tasks = []
    for task in _chosen(_TASKS.validate_python(listing["tasks"]), which, name):
        task_name = f"{adapter}-{part}-{task.id}".replace("/", "-")
        keys = task_keys(task, user_model)
        tasks.append(Task(name=task_name, environment=environment | {"task": task.id}, **keys))
    return tasks


def _installation_keys(plan: WorkerPlan, listing: dict[str, Any]) -> dict[str, Any]:
    """Return what is installed, and where. An adapter may hold the reference calls, so it is hidden too."""
    program = list_program(plan.file)
    files = [*program.used, *program.data]
    bytecode = sorted({path.parent / "__pycache__" for path in program.used})
    return {
        "version": listing["version"],
        "adapter_hash": hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest(),
        "folders": [*listing["folders"], *map(str, files + bytecode)],
    }


def _find_python(python: str | os.PathLike[str] | None) -> str:
    found = shutil.which(python or sys.executable)
    if found is None:
        fix = "Give the path of a Python, such as .venv/bin/python."
        raise InputError(Problem("is not a program.", fix, str(python)))
    return os.path.normpath(Path(found).absolute())


def _chosen(tasks: list[BenchmarkTask], which: str, name: str) -> list[BenchmarkTask]:
    chosen = [task for task in tasks if which in ("", task.id, *task.tags)]
    if chosen:
        return chosen

    known: dict[str, None] = {}
    for task in tasks:
        known |= dict.fromkeys([*task.tags, task.id])
    raise InputError(Problem(f"no task has the id or tag {which!r}.", f"{suggest(which, known):.300}", name))


@cache
def _listing(plan: WorkerPlan, sandbox: SandboxChoice) -> dict[str, Any]:
    """Ask a worker for its tasks. A thread does that, because the caller may be inside an event loop."""

    async def ask() -> Any:
        async with Runtime(await sandbox.providers(trusted=True, notify=ignore_message)) as runtime:
            worker = await plan.start(runtime.sandboxes)
            return await worker.ask("list", "")

    with ThreadPoolExecutor(1) as thread:
        return dict(thread.submit(asyncio.run, ask()).result())
