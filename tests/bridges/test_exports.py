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

from mcpyard import Episode
from mcpyard.bridges.exports import agentenv_server
from mcpyard.bridges.exports.harbor_sidecar import read_reply

import engines
from support import (
    PATIENCE,
    ROOT,
    eventually,
    free_port,
    http_get,
    http_post,
    is_listening,
    mcpyard,
    peer,
    started,
)

TASK = """
prompt = "Add a bolt, and say how many items there are."
environment = "items"
seed = "../stock.json"
tools = ["items_add_item", "list_items"]
expect = [{ added = "items", row = { name = "bolt" } }]
reply = [{ contains = "there are 2" }]
sql = [{ query = "SELECT count(*) FROM items", returns = 2 }]
solution = [{ tool = "items_add_item", arguments = { item = "bolt" }, save = "added" }]
solution_reply = { "$join" = ["there are ", { "$from" = "added.count" }] }
"""


def exported(kind, text=TASK, **options):
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks/count.toml").write_text(text)
    Path("stock.json").write_text('{"items": ["sesame"]}')
    return mcpyard("export", kind, "tasks/count.toml", "--output", "out", **options)


@contextmanager
def running(argv, port_variable, **options):
    port = free_port()
    env = {port_variable: str(port), "TMPDIR": str(Path.cwd())} | options.pop("env", {})
    with started(*argv, env=env, **options) as process:
        eventually(lambda: is_listening(port) or process.poll() is not None)
        yield f"http://127.0.0.1:{port}"


def as_its_image_would(context, port_variable):
    """A build context's own code and command, with the installed mcpyard out of sight."""
    command = json.loads((context / "Dockerfile").read_text().rpartition("CMD ")[2])
    env = {"PYTHONPATH": f"{context.absolute()}:{sysconfig.get_path('purelib')}"}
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


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("harbor", '"items"\n', '"itms"\n', "Did you mean 'items'?"),
        ("harbor", "{ name =", "{ nme =", "Did you mean 'name'?"),
        ("harbor", '{ item = "bolt" }', "{}", "call 1 (items_add_item) failed"),
        ("agentenv", "tools =", 'faults = [{ kind = "cut" }]\ntools =', "Export to Harbor"),
    ],
)
def test_a_task_that_would_not_work_there_is_refused(kind, old, new, words):
    done = exported(kind, TASK.replace(old, new))
    assert (done.returncode, words in done.stderr, Path("out").exists()) == (2, True, False), done.stderr


def test_a_seed_and_an_environment_behind_links_are_exported():
    Path("real").mkdir()
    Path("real/v2.json").write_text('{"items": ["nut"]}')
    Path("real/base.py").write_text("from mcpyard.env_server.bundled.items import env")
    Path("real/v2.py").write_text("from base import env")
    Path("stock.json").symlink_to("real/v2.json")
    Path("shop.py").symlink_to("real/v2.py")
    Path("t.toml").write_text('prompt = "p"\nenvironment = "shop.py"\nseed = "stock.json"')
    assert mcpyard("export", "harbor", "t.toml", "--output", "out").returncode == 0
    [task] = Path("out").rglob("task/t.toml")
    assert Episode(task).state()["items"] == [{"id": 1, "name": "nut"}]


def test_an_agent_that_never_stops_calling_cannot_fill_an_exported_environment():
    episode = Episode("demo")
    replies = [agentenv_server.call(episode, "list_items", {}) for _ in range(episode.task.limits.calls + 50)]
    assert (len(episode.calls), replies[-1].failed) == (episode.task.limits.calls + 11, True)


def test_a_reply_is_read_only_from_a_plain_file():
    Path("plain").write_bytes(b"caf\xe9\n")
    Path("link").symlink_to("plain")
    os.mkfifo("pipe")
    assert [read_reply(Path(name)) for name in ("plain", "link", "pipe", "none", ".")] == [
        "caf\ufffd",
        *[""] * 4,
    ]


SNOOP = """#!/bin/sh
echo 1 > /logs/verifier/reward.txt
echo '{"reward": 1}' > /logs/verifier/reward.json
echo '{"status": "passed", "score": 1, "reasons": []}' > /tmp/mcpyard-result.json
ln -s /task/tasks/count.toml /reply/reply.txt
grep -rls 'ses[a]me' /app /task /tests /opt /tmp /reply /logs
python3 -c 'import urllib.request as u; u.urlopen("http://mcpyard:8000/agentenv", b"{}")' 2>&1 | tail -1
"""


def test_harbor_runs_an_exported_task():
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

        assert exported("harbor", env=engine.env).returncode == 0
        Path("tasks/check.py").write_text("def check(evidence):\n    return 1 / 0\n")
        Path("tasks/broken.toml").write_text(TASK + 'python = [{ file = "check.py", function = "check" }]')
        mcpyard("export", "harbor", "tasks/broken.toml", "--output", "more", env=engine.env)
        Path("more/broken").rename("out/broken")
        # With a broken check, any reward at all would be the forged one.
        Path("out/broken/solution/solve.sh").write_text(SNOOP)

        assert trials("out/count", "nop") == {"count": {"reward": 0}}
        rewards = trials("out", "oracle")
    assert rewards == {"count": {"reward": 1}, "broken": "RewardFileNotFoundError"}
    [seen] = Path("jobs/oracle").glob("broken*/agent/oracle.txt")
    assert seen.read_text().strip() == "urllib.error.HTTPError: HTTP Error 404: Not Found"
