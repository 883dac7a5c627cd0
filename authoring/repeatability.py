"""Test by experiment that a family's instances depend on nothing but their random source.

Some instances are made here, and again in another process: in the opposite order, at a later time, and
with another seed for the hashes that order a set. Run as a program, this module is that other process.
"""

import asyncio
import os
import pickle
import sys
from contextlib import redirect_stdout
from subprocess import PIPE

from mcpyard.env_server.pages import use_utc
from mcpyard.errors import InputError, Mistake, Problem, YardError
from mcpyard.family_files import Instance
from mcpyard.listings import one_load
from mcpyard.task_set import TaskSet

INSTANCES_PER_FAMILY = 8


async def refuse_unrepeatable_families(tasks: TaskSet) -> None:
    """Raise `InputError` for each family that makes another task under the same name the second time."""
    sample = tasks.sample(INSTANCES_PER_FAMILY).entries
    instances = [entry for entry in sample if isinstance(entry, Instance)]
    if not instances:
        return

    here = [instance.make() for instance in instances]
    there = await _checksums_elsewhere(instances)
    problems: dict[str | None, Problem] = {}
    for task in here:
        if task.checksum != there[task.name]:
            what = "it is another task when it is made again in another process."
            fix = "Take all chance from the argument. Use no clock, no set's order and no changing global."
            problems.setdefault(task.family, task.error([Mistake((), what, fix)]).problems[0])
    if problems:
        raise InputError(*problems.values())


async def _checksums_elsewhere(instances: list[Instance]) -> dict[str, str]:
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    variables = os.environ | {"PYTHONHASHSEED": hash_seed}
    command = [sys.executable, "-P", "-m", __name__]
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, env=variables)
    answer, _ = await process.communicate(pickle.dumps(instances))
    if process.returncode != 0:
        raise YardError(f"The process that made the instances again died, with status {process.returncode}.")
    checksums: dict[str, str] = pickle.loads(answer)
    return checksums


def _main() -> None:
    use_utc()
    checksums = {}
    with redirect_stdout(sys.stderr), one_load():
        for instance in reversed(pickle.load(sys.stdin.buffer)):
            try:
                checksums[instance.name] = instance.make().checksum
            except InputError:
                checksums[instance.name] = ""
    pickle.dump(checksums, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
