"""Saving episodes that are played over OpenEnv, and `mcpyard export openenv`."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from websockets.sync.client import connect

from mcpyard import InputError, Task, TaskSet
from mcpyard.bridges.exports.formats import export_tasks
from mcpyard.bridges.exports.openenv_server import exported_tasks
from mcpyard.bridges.openenv.limits import SessionLimits
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.server import serving_openenv
from mcpyard.runner.sandboxes.choice import SandboxChoice

from support import PATIENCE, cli, eventually, free_port, is_listening, started
from trainer_cases import BOLT, run_in_peer, saved_results, write_tasks


async def test_a_server_saves_each_finished_episode_and_a_trainer_can_stop_one():
    limits = SessionLimits(10, 1800)
    tasks = TaskSet(write_tasks(["right", "talk"]))
    async with serving_openenv(tasks, SandboxChoice(), limits, print, output=Path("run")) as server:
        async with server.sessions.create(needs_reset=True) as session:
            rewards = []
            for name in tasks.names:
                await session.reset({"task": name})
                await session.call("items_add_item", {"item": "bolt"})
                rewards.append((await session.call("end_turn", {"stop": True}))["reward"])
            await session.reset({})
        assert rewards == [1, 0]
    assert [(result.score, result.ending) for result in saved_results().values()] == [
        (1, "stopped"),
        (0, "stopped"),
    ]


def test_an_export_keeps_its_tasks_and_their_splits(monkeypatch):
    suite = TaskSet("families")
    chosen = {split: name for name, split in suite.split_of.items()}
    tasks = suite.select(list(chosen.values()))
    export_tasks("openenv", tasks, Path("space"))

    monkeypatch.chdir("space/task")
    exported = exported_tasks()
    assert list(exported) == list(tasks)
    assert {split: ServedTasks(exported).split(split).names[0] for split in chosen} == chosen


def test_a_task_that_the_container_could_not_serve_is_refused():
    task = Task(prompt="Add a bolt.", faults=[{"kind": "http_status", "status": 429}], **BOLT)
    with pytest.raises(InputError, match="faults need a sandbox"):
        export_tasks("openenv", [task], Path("space"))
    assert not Path("space").exists()


@pytest.mark.e2e
def test_openenvs_validator_accepts_the_folder_and_its_server():
    assert cli("export", "openenv", write_tasks(["right"]), "tidy", "--output", "space").returncode == 0
    report = run_in_peer("openenv", "openenv", "validate", "space", "--level", "static", "--json")
    assert json.loads(report)["verdict"] == "pass"

    # The image's own command, with the installed mcpyard out of sight.
    command = json.loads(Path("space/Dockerfile").read_text().rpartition("CMD ")[2])
    argv = [sys.executable, "-S", *command[1:]]
    port = free_port()
    env = {"PYTHONPATH": f"{Path('space').absolute()}:{sysconfig.get_path('purelib')}", "MCP_PORT": str(port)}
    with started(*argv, env=env, cwd="space/task") as server:
        eventually(lambda: is_listening(port) or server.poll() is not None)
        report = run_in_peer("openenv", "openenv", "validate", "--url", f"http://127.0.0.1:{port}", "--json")
        assert json.loads(report)["passed"]

        with connect(f"ws://127.0.0.1:{port}/ws", proxy=None, open_timeout=PATIENCE) as socket:
            socket.send(json.dumps({"type": "reset", "data": {"task": "right"}}))
            socket.recv(PATIENCE)
            for tool, arguments in (("items_add_item", {"item": "bolt"}), ("end_turn", {})):
                socket.send(json.dumps({"type": "step", "data": {"tool_name": tool, "arguments": arguments}}))
                step = json.loads(socket.recv(PATIENCE))["data"]
        assert step["reward"] == 1

    env["MCP_HOST"] = "0.0.0.0"  # As in the image. It exits before it listens.
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "with no secret would let other machines in" in done.stderr
