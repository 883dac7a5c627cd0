"""Tasks on the ledger, a foreign server of our own making, and episodes in which the test is the agent."""

import json
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from mcpyard import InputError, load_task
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from support import ROOT

LEDGER = {
    "command": [sys.executable, "-S", "{here}/ledger.py"],
    "mounts": ["ledger.py"],
    "seed": {
        "files": {"a.txt": "a"},
        "calls": [{"tool": "sql", "arguments": {"query": "INSERT INTO notes VALUES (1, 'old')"}}],
    },
    "state": {"files": ".", "sqlite": "ledger.db", "calls": [{"tool": "dump"}]},
    "hide": ["dump"],
}
EXPECT = [{"changed": "notes", "where": {"id": 1}, "to": {"body": "new"}}]
SOLVE = ("sql", {"query": "UPDATE notes SET body = 'new'"})


def task_with(environment=LEDGER, **keys):
    """Write t.json and the ledger's program into the working folder, and load the task."""
    shutil.copy(ROOT / "tests/helpers/servers/ledger.py", ".")
    task = {"prompt": "p", "environment": environment, "expect": EXPECT, **keys}
    Path("t.json").write_text(json.dumps(task, indent=1))
    return load_task("t.json")


@asynccontextmanager
async def opened(task):
    """Check a task's names, and give an open episode of it on plain processes."""
    async with Runtime(Providers.plain_processes()) as runtime:
        await runtime.prepare([task])
        async with runtime.episode(task) as episode:
            yield episode


async def played(task, *calls):
    """Return the result of an episode with these calls."""
    async with opened(task) as episode:
        for tool, arguments in calls:
            await episode.call(tool, arguments)
        return await episode.finish()


async def refusal(environment, **keys):
    """Return the error that a task is refused with."""
    with pytest.raises(InputError) as refused:
        await played(task_with(environment, **keys))
    return str(refused.value)
