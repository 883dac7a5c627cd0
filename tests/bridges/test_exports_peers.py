"""Our servers and exported tasks under AgentEnv's and Harbor's own code."""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import engines
from exported_tasks import exported
from support import (
    PATIENCE,
    ROOT,
    cli,
    eventually,
    free_port,
    http_get,
    http_post,
    is_listening,
    peer,
    started,
)

pytestmark = pytest.mark.e2e


@contextmanager
def running(argv, port_variable, **options):
    port = free_port()
    env = {port_variable: str(port), "TMPDIR": str(Path.cwd())} | options.pop("env", {})
    with started(*argv, env=env, **options) as process:
        eventually(lambda: is_listening(port) or process.poll() is not None)
        yield f"http://127.0.0.1:{port}"


def only_the_code_in(context):
    """Return the variables under which `python -S` finds only a build context's copy of mcpyard."""
    return {"PYTHONPATH": f"{context.absolute()}:{sysconfig.get_path('purelib')}"}


def as_its_image_would(context, port_variable):
    """A build context's own code and command, with the installed mcpyard out of sight."""
    command = json.loads((context / "Dockerfile").read_text().rpartition("CMD ")[2])
    env = only_the_code_in(context)
    return running([sys.executable, "-S", *command[1:]], port_variable, env=env, cwd=context / "task")


def agentenv(*arguments):
    here = str(Path.cwd())
    env = {"PATH": os.defpath, "HOME": here, "XDG_STATE_HOME": here, "DOCKER_HOST": f"unix://{here}/none"}
    argv = [
        peer("agentenv") / "python",
        ROOT / "tests/helpers/agents/agentenv_steps.py",
        *map(str, arguments),
    ]
    env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=2 * PATIENCE, check=False)
    assert done.returncode == 0, done.stderr[-2500:]
    return json.loads(done.stdout.splitlines()[-1])


def test_agentenvs_validators_record_no_failure_and_its_prompt_step_does_the_demo():
    peer("agentenv")
    with (
        running([sys.executable, "-m", "mcpyard.env_server"], "MCP_PORT") as store,
        running([sys.executable, "-m", "mcpyard.agent"], "A2A_PORT") as agent,
    ):
        found = agentenv(store, agent, free_port())
    assert (
        json.loads(found["reply"]) == found["state"] == {"items": ["starting-item", "vercel-review-complete"]}
    )
    for way in (found["direct"], found["gateway"]):
        card = way["environment_card"]["validated_environment_card"]
        assert [field["present"] for field in card["required_fields"].values()] == [True] * 5
        assert [each["supported"] for each in way["env_core_protocol"].values()] == [True] * 3
        assert (way["mcp_tool_schema"]["passed"], way["mcp_tool_schema"]["total_tools"]) == (True, 4)
    card = found["agent"]["a2a_agent_card"]["validated_agent_card"]
    assert [field["present"] for field in card["required_fields"].values()] == [True] * 8
    assert [each["supported"] for each in found["agent"]["a2a_core_protocol"].values()] == [True] * 2
    assert found["agent"]["a2a_trajectory"]["inline"] is True


def test_agentenv_accepts_the_bundle_and_its_steps_grade_it():
    peer("agentenv")
    assert exported("agentenv").returncode == 0
    with (
        as_its_image_would(Path("out/envs/count"), "MCP_PORT") as store,
        as_its_image_would(Path("out/agents/count"), "A2A_PORT") as agent,
    ):
        assert agentenv(store, agent, free_port(), "out", "count") == [1, 0]


def test_an_exported_data_plane_is_of_no_use_to_the_agent():
    assert exported("agentenv").returncode == 0
    with as_its_image_would(Path("out/envs/count"), "MCP_PORT") as url:

        def rpc(path, method, **params):
            return http_post(
                url + path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            ).json()

        assert len(rpc("/mcp", "tools/list")["result"]["tools"]) == 2
        rpc("/mcp", "tools/call", name="items_add_item", arguments={"item": "wrong"})
        answers = [
            rpc("/agentenv", "data/reset"),
            rpc("/agentenv", "data/add", parts=[{"kind": "data", "data": {"items": ["bolt"]}}]),
            rpc("/agentenv", "data/get"),
            rpc("/agentenv", "data/get", key="é", reply=""),
        ]
        assert [answer["error"]["code"] for answer in answers] == [-32000] * 4
    with (
        as_its_image_would(Path("out/envs/count"), "MCP_PORT") as restarted,
        pytest.raises(httpx.ConnectError),
    ):
        http_get(restarted)


SIDECAR_ON_LOOPBACK = """
import asyncio, os, sys
from pathlib import Path
from mcpyard.bridges.exports import harbor_sidecar as sidecar
from mcpyard.task_files import load_task

for name in ("READY", "STOP", "REPLY"):
    setattr(sidecar, name, Path(os.environ["TMPDIR"], name))
result = asyncio.run(sidecar.serve_episode(load_task(sys.argv[1]), "127.0.0.1", int(os.environ["PORT"])))
Path(os.environ["TMPDIR"], "RESULT").write_text(result.status + result.ending)
"""


def test_the_harbor_sidecar_runs_on_the_code_in_its_build_context():
    assert exported("harbor").returncode == 0
    context = Path("out/count/environment/mcpyard")
    argv = [sys.executable, "-S", "-c", SIDECAR_ON_LOOPBACK, "./tasks/count.toml"]
    with running(argv, "PORT", env=only_the_code_in(context), cwd=context / "task") as url:
        params = {"name": "items_add_item", "arguments": {"item": "bolt"}}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        assert http_post(f"{url}/mcp", json=request, headers={"host": "mcpyard:8000"}).status_code == 200
        Path("REPLY").write_text("there are 2")
        Path("STOP").touch()
        assert eventually(lambda: Path("RESULT").exists() and Path("RESULT").read_text()) == "passedstopped"


BROKEN_TASK = """
prompt = "Do nothing."
environment = "items"
seed = "../stock.json"
python = [{ file = "check.py", function = "check" }]
"""
SNOOP = """#!/bin/sh
echo 1 > /logs/verifier/reward.txt
echo '{"reward": 1}' > /logs/verifier/reward.json
echo '{"status": "passed", "score": 1, "reasons": []}' > /tmp/mcpyard-result.json
ln -s /task/tasks/broken.toml /reply/reply.txt
grep -rls 'ses[a]me' /app /task /tests /opt /tmp /reply /logs
python3 -c 'import urllib.request as u; u.urlopen("http://mcpyard:8000/agentenv", b"{}")' 2>&1 | tail -1
"""


def test_harbor_runs_an_exported_task(monkeypatch):
    harbor, compose = peer("harbor") / "harbor", peer("compose")
    with engines.docker(bridges=True) as engine:
        Path(config := engine.env["DOCKER_CONFIG"]).mkdir(exist_ok=True)
        Path(config, "config.json").write_text(json.dumps({"cliPluginsExtraDirs": [str(compose)]}))
        env = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), "HARBOR_TELEMETRY": "0", **engine.env}
        env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

        def trials(folder, agent):
            argv = [
                *engine.inside,
                harbor,
                "run",
                "-p",
                folder,
                "-a",
                agent,
                "-o",
                "jobs",
                "--job-name",
                agent,
            ]
            done = subprocess.run(
                argv, env=env, capture_output=True, text=True, timeout=4 * PATIENCE, check=False
            )
            found = [json.loads(path.read_text()) for path in Path("jobs", agent).glob("*/result.json")]
            assert found, done
            return {
                trial["task_name"]: (trial["exception_info"] or {}).get("exception_type")
                or trial["verifier_result"]["rewards"]
                for trial in found
            }

        for name, value in engine.env.items():
            monkeypatch.setenv(name, value)
        assert exported("harbor").returncode == 0
        # A check that crashes on a solution would stop the sidecar before the agent starts.
        Path("tasks/check.py").write_text("def check(evidence):\n    return 1 / 0\n")
        Path("tasks/broken.toml").write_text(BROKEN_TASK)
        assert cli("export", "harbor", "tasks/broken.toml", "--output", "more").returncode == 0
        Path("more/broken").rename("out/broken")
        # With a broken check, any reward at all would be the forged one.
        Path("out/broken/solution").mkdir()
        Path("out/broken/solution/solve.sh").write_text(SNOOP)

        assert trials("out/count", "nop") == {"count": {"reward": 0}}
        rewards = trials("out", "oracle")
    assert rewards == {"count": {"reward": 1}, "broken": "RewardFileNotFoundError"}
    [seen] = Path("jobs/oracle").glob("broken*/agent/oracle.txt")
    assert seen.read_text().strip() == "urllib.error.HTTPError: HTTP Error 404: Not Found"
