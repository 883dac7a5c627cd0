"""The record of a run's sandboxes, and what the manager hides from them."""

import asyncio
import json
from pathlib import Path

import pytest

from mcpyard import McpyardError, YardError, load_task
from mcpyard.authoring.pytest_server import background_runtime
from mcpyard.manifest import Manifest
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers, SandboxChoice
from mcpyard.runner.sandboxes.manager import SandboxManager
from mcpyard.runner.sandboxes.process import Processes

from foreign_tasks import LEDGER, SOLVE, task_with
from support import cli, need_bwrap


def listed():
    return json.loads(Path("resources.json").read_text())["sandboxes"]


@pytest.mark.e2e
async def test_the_record_comes_first_stays_small_and_loses_nothing_on_resuming(monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.manager.MAX_KEPT", 1)
    monkeypatch.setattr("mcpyard.runner.sandboxes.record.MAX_LISTED_REMOVED", 1)
    made = []

    class Watched(Processes):
        async def start(self, spec):
            assert (listed()[-1]["id"], listed()[-1]["state"]) == (spec.id, "creating")
            made.append(spec.id)
            return await super().start(spec)

    for failed in (True, False):
        manager = SandboxManager(Providers(Watched(), Watched()), Path())
        for _ in range(3):
            await manager.release(await manager.start("agent"), keep=True)
        if failed:
            manager.keep_for_diagnosis()
        await manager.close()
    assert [(each["id"], each["state"]) for each in listed()] == [(made[2], "stopped"), (made[5], "removed")]
    older = [json.loads(line)["id"] for line in Path("resources-removed.jsonl").read_text().splitlines()]
    assert older == made[:2] + made[3:5]


async def test_a_providers_note_goes_to_the_run_that_asked():
    class Building(Processes):
        async def prepare(self, spec):
            self.note(f"builder-for-{spec.role}", state="removed")
            raise YardError("no image")

    provider = Building()
    managers = {role: SandboxManager(Providers(provider, provider)) for role in ("agent", "environment")}
    for role, manager in managers.items():
        with pytest.raises(YardError, match="no image"):
            await manager.start(role)
    provider.note("outside-any-run", state="removed")
    assert [list(each.entries) for each in managers.values()] == [
        ["builder-for-agent"],
        ["builder-for-environment"],
    ]


def test_hiding_a_task_again_does_not_list_its_files_again(monkeypatch):
    listings = []
    monkeypatch.setattr(Manifest, "hidden", property(lambda manifest: listings.append(manifest) or []))
    manager = SandboxManager(Providers.plain_processes())
    tasks = [load_task("demo"), load_task("tidy")]
    for task in tasks * 3:
        manager.hide(task)
    assert listings == [task.manifest for task in tasks]


def task_whose_server_reads(name):
    """Return a task whose server mounts the task's folder, and exits if it can read this file."""
    python, _, program = LEDGER["command"]
    script = (
        f"if grep -q . {{here}}/{name}; then echo it was read >&2; exit 1; fi; exec {python} -S {program}"
    )
    server = LEDGER | {"command": ["sh", "-c", script], "mounts": ["."]}
    return task_with(server, solution=[{"tool": SOLVE[0], "arguments": SOLVE[1]}])


def start_as_run(task):
    done = cli("run", task.manifest.task_file, "--sandbox", "bwrap", "--retries", 0)
    if done.returncode:
        raise YardError(done.stdout + done.stderr)


def start_as_check(task):
    """Open one episode on the runtime of `check --sandbox`, which would itself go on to play many."""

    async def start():
        runtime = await Runtime.without_agents([task], SandboxChoice("bwrap"), print)
        async with runtime, runtime.episode(task):
            pass

    asyncio.run(start())


def start_as_fixture(task):
    with background_runtime("bwrap") as runtime, runtime.serve(task):
        pass


@pytest.mark.e2e
@pytest.mark.parametrize("start", [start_as_run, start_as_check, start_as_fixture])
def test_every_command_hides_the_task_from_a_server_that_mounts_its_folder(start):
    need_bwrap()
    start(task_whose_server_reads("t.json"))

    Path("notes.txt").write_text("no part of the task")
    with pytest.raises(McpyardError, match="it was read"):
        start(task_whose_server_reads("notes.txt"))
