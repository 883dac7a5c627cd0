"""What is particular to Vercel, with the real SDK and a stand-in for the service."""

import asyncio
import json
import os
from pathlib import Path
from unittest import mock

import pytest

from mcpyard.errors import YardError
from mcpyard.grants import Grants
from mcpyard.runner.sandboxes.choice import Providers, load_provider
from mcpyard.runner.sandboxes.config import Config
from mcpyard.runner.sandboxes.manager import SandboxManager

from places import on
from support import MCPYARD, agent_command, cli, eventually, mcpyard, started
from vercel_stand_in import TOKEN

pytest_plugins = ["places"]
pytestmark = [pytest.mark.e2e, on("vercel")]

BARE = Grants(image="bare")  # The stand-in has one base under every name, and this needs no builder.


@pytest.fixture
def vercel(here):
    here.faults.clear()
    here.bodies.clear()
    return here


@pytest.fixture
def manager(vercel, monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.service.PAUSES", (0, 0))
    provider = load_provider("vercel", Config())
    return SandboxManager(Providers(provider, provider), Path())


def with_cli(script):
    """The environment of a user who has no token, and a CLI that does this."""
    Path("vercel").write_text(f"#!/bin/sh\n{script}")
    Path("vercel").chmod(0o755)
    return {"PATH": f"{Path.cwd()}:/usr/bin:/bin", "VERCEL_OIDC_TOKEN": ""}


def test_the_demo_passes_on_the_clis_login_and_the_token_goes_nowhere(vercel):
    env = with_cli(f'[ "$*" = "project token evals --scope acme" ] && echo {TOKEN}')
    arguments = ["--sandbox", "vercel", "--scope", "acme", "--project", "evals"]
    done = mcpyard("demo", *arguments, "--output", "out", env=env, timeout=500)
    assert done.stdout.endswith("PASSED: score 1\n"), done.stdout + done.stderr
    listed = json.loads(Path("out/resources.json").read_text())["sandboxes"]
    assert {each["role"] for each in listed} == {"builder", "environment", "scripted-agent"}
    assert vercel.machines == {}
    files = [*Path("out").rglob("*.*"), *(vercel.folder / "cache").glob("*/*/*")]
    written = [*map(Path.read_bytes, files), *vercel.bodies, (done.stdout + done.stderr).encode()]
    assert not [each for each in written if TOKEN.encode() in each]
    creations = [json.loads(body) for body in vercel.bodies if b'"projectId"' in body]
    assert len(creations) == 4 and not [each for each in creations if each.get("ports") or each["persistent"]]
    assert "Building" not in mcpyard("images", "build", *arguments, env=env).stdout


def test_each_way_to_have_no_good_token_is_explained_without_showing_one(vercel):
    def clean(env, *arguments):
        with mock.patch.dict(os.environ, env):
            return cli("clean", "--sandbox", "vercel", *arguments)

    def refusal(env, *arguments):
        done = clean(env, *arguments)
        assert done.returncode == 3 and "Traceback" not in done.stderr and TOKEN not in done.stderr
        return done.stderr

    assert "no Vercel token" in refusal({"VERCEL_OIDC_TOKEN": ""})
    assert "53.3" in refusal(with_cli(f"echo {TOKEN} >&2"), "--project", "evals")
    assert "no Vercel token" in refusal({"PATH": "/nonexistent"}, "--project", "not-the-tokens")
    ids = {"VERCEL_OIDC_TOKEN": "", "VERCEL_TEAM_ID": "team_1", "VERCEL_PROJECT_ID": "prj_1"}
    assert "Bearer [token] is not authorized" in refusal(ids | {"VERCEL_TOKEN": "wrong-token"})
    assert clean(ids | {"VERCEL_TOKEN": TOKEN}).returncode == 0


async def test_passing_faults_are_tried_again_and_do_nothing_twice(vercel, manager):
    vercel.faults += [("/sandboxes", 429, False), ("/sandboxes", 500, True), ("/logs", 503, False)]
    sandbox = await manager.start("agent", BARE)
    echo = (await sandbox.spawn(["cat"])).channel
    vercel.faults += [("/stdin", 502, True), ("/stop", 500, False)]
    for line in (b"one\n", b"two\n"):
        echo.write(line)
        assert await echo.reader.readline() == line
    manager.keep_for_diagnosis()
    await manager.close()
    assert (vercel.faults, vercel.machines[sandbox.spec.id].status) == ([], "stopped")
    await sandbox.box.remove()


@pytest.mark.parametrize(
    "faults", [[("/sandboxes", 500, True)] * 3, [("/cmd", 500, True)]], ids=["create", "run"]
)
async def test_a_start_that_fails_half_way_leaves_nothing(vercel, manager, faults):
    vercel.faults += faults
    with pytest.raises(YardError, match="a planned fault"):
        await manager.start("agent", BARE)
    assert vercel.machines == {} and [each["state"] for each in manager.entries.values()] == ["failed"]


async def test_a_live_runner_renews_its_lease(vercel, manager, monkeypatch):
    monkeypatch.setattr("mcpyard.runner.sandboxes.vercel.box.RENEW_SECONDS", 0.1)
    sandbox = await manager.start("agent", BARE)
    machine = vercel.machines[sandbox.spec.id]
    end = machine.timer.when()
    await asyncio.to_thread(eventually, lambda: machine.timer.when() > end)
    assert machine.asked["timeout"] == 300_000
    await manager.close()


def test_losing_the_service_is_an_error_and_clean_removes_what_a_killed_runner_left(vercel):
    Path("mcpyard.toml").write_text('[sandbox]\ndefault = "process"\nagent_default = "vercel"')
    command = agent_command("import time\nwhile True:\n    call('list_items')\n    time.sleep(1)")
    argv = [MCPYARD, "run", "demo", "--agent-cmd", command, "--agent-image", "bare", "--retries", 0, "--json"]
    with started(*argv, "--output", "lost") as runner:
        eventually(Path("lost/episodes/demo/1/calls.jsonl").exists)
        vercel.faults.append(("/stdin", 403, False))
        line = json.loads(runner.communicate()[0])
    assert (line["status"], line["score"]) == ("error", None) and "sandbox was lost" in line["reasons"][0]
    with started(*argv, "--output", "killed"):
        eventually(Path("killed/episodes/demo/1/calls.jsonl").exists)
        mcpyard("clean")
        assert len(vercel.machines) == len(vercel.containers()) == 1
    mcpyard("clean")
    assert vercel.machines == {}
