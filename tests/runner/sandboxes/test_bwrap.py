"""What is particular to bubblewrap."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from mcpyard.runner.sandboxes import cgroups
from mcpyard.runner.sandboxes.bwrap import Bubblewrap
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.runner.sandboxes.config import Config
from mcpyard.runner.sandboxes.manager import SandboxManager

from support import need_bwrap

pytestmark = pytest.mark.e2e


@asynccontextmanager
async def agent_sandbox(config=None):
    need_bwrap()
    provider = Bubblewrap(config)
    manager = SandboxManager(Providers(provider, provider))
    try:
        yield await manager.start("agent")
    finally:
        await manager.close()


async def test_a_sandbox_gets_its_etc_files_on_a_python_without_memory_files(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    async with agent_sandbox() as sandbox:
        process = await sandbox.spawn(["sh", "-c", "id -un; id -gn; cat /etc/hosts"])
        assert await process.channel.reader.read() == b"sandbox\nsandbox\n127.0.0.1 localhost sandbox\n"


async def test_without_control_groups_each_process_is_limited_and_the_record_says_so(monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIP", Path("absent"))
    async with agent_sandbox(Config(limits={"agent": {"memory_mb": 128}})) as sandbox:
        tries = [await sandbox.spawn([sandbox.python, "-c", f"bytearray({size} << 20)"]) for size in (1, 256)]
        assert [await sandbox.wait(each) for each in tries] == [0, 1]
    held = {"memory_mb": None, "memory_mb_each": 128, "processes": 512 if os.getuid() else None, "cpus": None}
    assert sandbox.facts["limits"] == held


async def test_dead_orphans_do_not_use_up_the_limit_on_processes():
    script = (
        "orphan=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.1; done; exit 7"
    )
    async with agent_sandbox() as sandbox:
        assert await sandbox.wait(await sandbox.spawn(["sh", "-c", script])) == 7
