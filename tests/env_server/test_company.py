"""What one episode does to a shared environment never changes another's verdict."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

import pytest
from deployments import plain_runtime

from mcpyard import Task
from mcpyard.env_server import seeding
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.registry import EpisodeRegistry
from mcpyard.env_server.turns import SLICE_SECONDS
from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.sandbox import TunnelSandbox

from support import agent_command, cli, json_lines

CODE = '''
import os, time
from mcpyard import Context
from mcpyard.env_server.bundled.items import env

@env.tool
def work(ctx: Context, code: str) -> None:
    """Write, and run some code."""
    ctx.insert("items", name="work")
    exec(code)

@env.generator
def rows(size, random):
    for number in range(size):
        yield "items", {"name": str(number)}
'''
BOLT = [{"added": "items", "row": {"name": "bolt"}}]
KILL = {"code": "os._exit(1)"}
CLOCK = "2026-01-01T00:00:00+00:00"


@pytest.fixture(autouse=True)
def _environment(_in_an_empty_folder):
    Path("e.py").write_text(CODE)


def task(**keys):
    return Task(**{"name": "t", "prompt": "p", "environment": "e.py", "expect": BOLT} | keys)


async def registry_with(*tokens):
    """Return a registry with open episodes, and the list of whose turn it has been."""
    turns = []
    registry = EpisodeRegistry(load_environment("e.py"), lambda notice: turns.append(notice["token"]))
    await registry.perform("seed", {"token": "empty", "source": {}, "at": 0, "generate": None})
    for token in tokens:
        registry.op_start(token, "empty", CLOCK, {})
    turns.clear()
    return registry, turns


async def test_a_flood_of_slow_calls_delays_another_episode_by_one_call():
    registry, turns = await registry_with("flood", "other")
    slow = {"code": f"time.sleep({SLICE_SECONDS})"}
    flood = [registry.call("flood", number, "work", slow) for number in range(4)]
    await asyncio.gather(*flood, registry.call("other", 1, "list_items", {}))
    assert turns == ["flood", "other", "flood", "flood", "flood"]


async def test_a_seed_is_compiled_in_turns(monkeypatch):
    registry, turns = await registry_with("other")
    monkeypatch.setattr(seeding, "SLICE_SECONDS", -1)
    monkeypatch.setattr("mcpyard.env_server.turns.SLICE_SECONDS", 0)
    seed = {"token": "seed", "source": {}, "at": 0, "generate": {"size": 20, "seed": 0}}
    await asyncio.gather(registry.perform("seed", seed), registry.call("other", 1, "list_items", {}))
    assert "other" in turns[:-1]


async def test_a_queued_call_runs_even_if_its_client_leaves():
    registry, _ = await registry_with("a")
    await registry.call("a", 1, "work", {"code": f"time.sleep({SLICE_SECONDS})"})
    queued = asyncio.create_task(registry.call("a", 2, "items_add_item", {"item": "bolt"}))
    await asyncio.sleep(0)
    queued.cancel()
    await asyncio.sleep(0)
    assert len((await registry.perform("finish", {"token": "a"}))["changes"]) == 2


async def kill(episode):
    with suppress(YardError):
        await episode.call("work", KILL)
    await episode.state.lost.wait()


@pytest.mark.e2e
@pytest.mark.parametrize("environment", ["e.py", [{"use": "e.py"}, {"use": "warehouse", "prefix": "w_"}]])
async def test_only_the_episode_whose_call_kills_the_environment_pays(environment):
    async with plain_runtime() as runtime:
        given = task(environment=environment)
        async with runtime.episode(given) as killer, runtime.episode(given) as bystander:
            await killer.call("items_add_item", {"item": "bolt"})
            await bystander.call("items_add_item", {"item": "bolt"})
            await kill(killer)
            killed = await killer.finish()
            interrupted = await bystander.finish()

    assert (killed.status, killed.ending) == ("passed", "stopped")
    assert [len(call.changes) for call in killed.calls] == [1, 0]
    assert "process died" in killed.calls[1].bug
    assert (interrupted.status, interrupted.interrupted) == ("error", True)


@pytest.mark.e2e
async def test_a_state_that_is_lost_while_it_is_graded_is_restored():
    async with (
        plain_runtime() as runtime,
        runtime.episode(task()) as graded,
        runtime.episode(task()) as killer,
    ):
        await graded.call("items_add_item", {"item": "bolt"})
        await graded.state.finish()
        await kill(killer)
        assert (await graded.state.query("SELECT name FROM items")).value == [{"name": "bolt"}]


@pytest.mark.e2e
@pytest.mark.parametrize("passes_sockets", [True, False])
async def test_large_calls_are_restored_after_a_kill(passes_sockets, monkeypatch):
    if not passes_sockets:
        monkeypatch.setattr(TunnelSandbox, "direct_connection", lambda *_: asyncio.sleep(0))
    async with plain_runtime() as runtime, runtime.episode(task()) as episode:
        await episode.call("work", {"code": "#" * 600_000})
        await episode.call("items_add_item", {"item": "bolt"})
        await kill(episode)
        result = await episode.finish()

    assert result.ending == "stopped"
    assert [len(call.changes) for call in result.calls] == [1, 1, 0]


@pytest.mark.e2e
def test_a_kill_earns_no_second_try_and_uses_up_nobodys_retries():
    for name in ("bystander", "killer"):
        Path(f"{name}.json").write_text(json.dumps({"prompt": name, "environment": "e.py", "expect": BOLT}))
    # The killer waits until the bystander has begun, and the bystander's first try waits for the kill.
    agent = agent_command(f"""
import os, pathlib, time
began = pathlib.Path({str(Path("began").absolute())!r})
if os.environ["TASK_PROMPT"] == "killer":
    while not began.exists():
        time.sleep(0.01)
    try:
        call("work", **{KILL!r})
    finally:
        os._exit(75)
call("items_add_item", item="bolt")
if not began.exists():
    began.touch()
    time.sleep(999)
""")
    options = ["--sandbox", "process", "--jobs", 2, "--retries", 0, "--json"]
    done = cli("run", "bystander.json", "killer.json", "--agent-cmd", agent, *options)
    outcomes = {line["task"]: (line["status"], len(line["retried"])) for line in json_lines(done.stdout)}
    assert outcomes == {"bystander": ("passed", 1), "killer": ("failed", 0)}
