import json
from pathlib import Path

import pytest

from mcpyard import load_task
from mcpyard.agent.nop import Nop
from mcpyard.authoring.demo import run_demo
from mcpyard.cli.display import Display
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from support import cli, mcpyard, processes

PASSED = "END-TO-END EVALUATION PASSED: score 1"


def read(path):
    return json.loads(Path(path).read_text())


def test_the_demo_passes_and_leaves_its_record_and_nothing_else(local_sandbox):
    done = mcpyard("demo", "--sandbox", local_sandbox, "--output", "out")
    assert (done.returncode, done.stdout.splitlines()[-1], done.stderr) == (0, PASSED, "")
    assert read("out/environment-state.json") == {"items": ["starting-item", "vercel-review-complete"]}
    assert read("out/objects/call-0001.json")["changes"][0]["after"]["name"] == "vercel-review-complete"
    sandboxes = read("out/resources.json")["sandboxes"]
    assert [(each["provider"], each["state"]) for each in sandboxes] == [(local_sandbox, "removed")] * 2
    assert not {each["pid"] for each in sandboxes} & processes().keys()
    success = read("out/success.json")
    assert (success["score"], list(success["cleanup"]["sandboxes_gone"].values())) == (1, [True, True])


def test_an_existing_output_folder_is_refused():
    Path("out").mkdir()
    done = cli("demo", "--output", "out")
    assert (done.returncode, list(Path("out").iterdir())) == (2, [])
    assert "out: already exists" in done.stderr


@pytest.mark.e2e
def test_with_no_sandbox_ours_run_as_processes_and_a_users_command_is_refused():
    bare = {"PATH": "/nonexistent"}
    done = mcpyard("demo", env=bare)
    assert "plain processes" in done.stdout and done.stdout.splitlines()[-1] == PASSED
    assert len(list(Path("mcpyard-runs").glob("demo-*/success.json"))) == 1
    refused = mcpyard("run", "demo", "--agent-cmd", "/bin/true", env=bare)
    assert refused.returncode == 2 and "--sandbox process" in refused.stderr
    assert "auto takes process" in mcpyard("doctor", env=bare).stdout


@pytest.mark.e2e
def test_the_demo_passes_over_an_engine_that_cannot_build_unless_it_was_asked_for():
    answer_info = """case $1 in info) echo '{"NCPU": 2}'; exit;; version) exit;; esac"""
    Path("docker").write_text(f"#!/bin/sh\n{answer_info}\necho no registry; exit 1")
    Path("docker").chmod(0o755)
    offline = {"PATH": str(Path.cwd())}
    done = mcpyard("demo", env=offline)
    assert "plain processes" in done.stdout and done.stdout.splitlines()[-1] == PASSED
    asked = mcpyard("demo", "--sandbox", "docker", env=offline)
    assert asked.returncode == 3 and "no registry" in asked.stdout


@pytest.mark.e2e
async def test_a_failing_demo_keeps_its_state_logs_and_ids(tmp_path):
    runtime = Runtime(Providers.plain_processes(), folder=tmp_path)
    assert (await run_demo(runtime, load_task("demo"), Nop(), tmp_path, Display().call)).status == "failed"
    [sandbox] = read("resources.json")["sandboxes"]
    assert sandbox["state"] == "stopped" and sandbox["pid"] not in processes()
    assert read("environment-state.json") == {"items": ["starting-item"]}
    assert Path(f"logs/{sandbox['id']}.log").exists() and not Path("success.json").exists()
