"""`--agent a2a:URL`, with our own agent, one on AgentEnv's SDK, and ones that go wrong."""

import sys
import threading
from pathlib import Path

import pytest

from mcpyard import load_task, run_job
from mcpyard.agent.a2a import A2aAgent
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.task_files import BUNDLED_TASKS

from model_endpoint import http_server
from support import (
    PATIENCE,
    ROOT,
    eventually,
    free_port,
    is_listening,
    json_lines,
    mcpyard,
    peer,
    run_one,
    started,
)

pytestmark = pytest.mark.e2e


def test_our_own_agent_takes_episodes_in_turn():
    port = free_port()
    with started(sys.executable, "-m", "mcpyard.agent", env={"A2A_PORT": str(port)}):
        eventually(lambda: is_listening(port))
        agent = f"a2a:http://127.0.0.1:{port}"
        done = mcpyard("run", "demo", "--agent", agent, "--attempts", 3, "--jobs", 3, "--json")
    lines = json_lines(done.stdout)
    assert [(line["status"], line["calls"]) for line in lines] == [("passed", 2)] * 3
    assert "vercel-review-complete" in lines[0]["reply"]


def test_an_agent_on_agentenvs_sdk_serves_many_episodes_and_runs():
    port = free_port()
    with started(peer("agentenv") / "python", ROOT / "tests/helpers/agents/agentenv_agent.py", port) as agent:
        eventually(lambda: is_listening(port) or agent.poll())
        job = ["run", "demo", "--agent", f"a2a:http://127.0.0.1:{port}", "--attempts", 2, "--json"]
        lines = json_lines(mcpyard(*job).stdout + mcpyard(*job).stdout)
    assert [(line["status"], line["reply"]) for line in lines] == [("passed", "Added.")] * 4


def test_an_agent_that_cannot_begin_is_an_error_and_any_other_is_graded():
    def task(name, state, **more):
        return 200, {"result": {"kind": "task", "id": name, "status": {"state": state}, **more}}

    later = {
        "artifact": task("", "completed", artifacts=[{"parts": [{"kind": "text", "text": "Here."}]}]),
        "fails": task("", "failed"),
        "garbles": (200, [1]),
        "hangs": task("hangs", "working"),
    }
    cancelled = []

    def answer(path, headers, body):
        match body:
            case {"method": "message/send", "params": {"message": {"parts": [{"text": name}]}}}:
                return (503, {}) if name == "refuses" else task(name, "submitted")
            case {"method": "tasks/get", "params": {"id": name}}:
                return later[name]
            case {"method": "tasks/cancel", "params": {"id": name}}:
                cancelled.append(name)
                return task(name, "canceled")
        extensions = [{"uri": "urn:agentenv:mcp-config/v1"}]
        return 200, {"url": "http://127.0.0.1:1/a2a", "capabilities": {"extensions": extensions}}

    demo = (BUNDLED_TASKS / "items/demo.toml").read_text()
    for name in [*later, "refuses"]:
        limits = "[limits]\nseconds = 3" * (name == "hangs")
        Path(f"{name}.toml").write_text(demo.replace("vercel-review-complete", name) + limits)
    with http_server(answer) as url:
        lines = json_lines(mcpyard("run", ".", "--agent", f"a2a:{url}", "--retries", 0, "--json").stdout)
    assert {line["task"]: (line["status"], line["ending"], line["reply"]) for line in lines} == {
        "artifact": ("failed", "replied", "Here."),
        "fails": ("error", None, ""),
        "garbles": ("failed", "crashed", ""),
        "hangs": ("failed", "timed_out", ""),
        "refuses": ("error", None, ""),
    }
    assert cancelled == ["garbles", "hangs"]


def test_an_agent_that_is_not_there_is_an_error():
    line = run_one("demo", "--agent", f"a2a:http://127.0.0.1:{free_port()}", "--retries", 1)
    assert (line["status"], len(line["retried"]), line["exit"]) == ("error", 1, 3)


@pytest.mark.parametrize("manner", ["blocks", "refuses to cancel", "never stops"])
def test_no_episode_starts_while_the_agent_works_on_an_earlier_one(manner):
    events, refusals, episode_over = [], [], threading.Event()

    def task(state):
        return 200, {"result": {"kind": "task", "id": "t", "status": {"state": state}}}

    def answer(path, headers, body):
        match body:
            case {"method": "message/send"}:
                events.append("prompted")
                if len(events) > 1:
                    return task("completed")
                if manner == "blocks":
                    episode_over.wait(PATIENCE)
                    events.append("stopped")
                    return task("completed")
                return task("working")
            case {"method": "tasks/cancel"}:
                refusals.append(None)
                return 200, {"error": {"code": -32002, "message": "Task cannot be canceled"}}
            case {"method": "tasks/get"}:
                if refusals and manner != "never stops":
                    events.append("stopped")
                    return task("completed")
                return task("working")
        return 200, {"url": "/a2a", "capabilities": {"extensions": [{"uri": "urn:agentenv:mcp-config/v1"}]}}

    class Watched(A2aAgent):
        async def _stop(self, conversation):
            episode_over.set()
            await super()._stop(conversation)

    Path("t.toml").write_text((BUNDLED_TASKS / "items/demo.toml").read_text() + "[limits]\nseconds = 1")
    with http_server(answer) as url:
        agent = Watched(url, stop_seconds=0.5 if manner == "never stops" else PATIENCE)
        statuses = [result.status for result in run_job(["t.toml"], agent, attempts=2).results()]
    if manner == "never stops":
        assert (events, statuses) == (["prompted"], ["failed", "error"])
    else:
        assert (events, statuses) == (["prompted", "stopped", "prompted"], ["failed", "failed"])


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_an_agent_on_the_official_sdk_streams_remembers_and_is_cancelled(version):
    port = free_port()
    with started(
        peer("a2a") / "python", ROOT / "tests/helpers/agents/a2a_sdk_agent.py", port, version
    ) as sdk:
        eventually(lambda: is_listening(port) or sdk.poll())
        agent = A2aAgent(f"http://127.0.0.1:{port}", stop_seconds=PATIENCE)
        async with Runtime(Providers.plain_processes()) as runtime:
            async with runtime.episode(load_task("demo")) as episode, agent.start(episode) as conversation:
                replies = [(await conversation.reply(text)).text for text in ("- a", "b?", "c")]
                assert replies == ["New: - a", "New: - a+b?", "Continued: - a+b?+c"]
                assert [call.arguments["item"] for call in episode.calls] == ["- a", "b?", "c"]

                await conversation.reply("d?")
                episode.time_limit = episode.clock.used + 1
                assert (await conversation.reply("hang")).ending == "timed_out"

            async with runtime.episode(load_task("demo")) as episode, agent.start(episode) as conversation:
                assert (await conversation.reply("e")).text == "New: e"
