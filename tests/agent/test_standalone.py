"""The two servers by themselves, driven as AgentEnv drives them."""

import base64
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from mcp import Client, StdioServerParameters

from mcpyard.agent.script_player import DEFAULT_SCRIPT, run_script
from mcpyard.errors import ScriptError

from support import PATIENCE, eventually, free_port, is_listening, peer, started

pytestmark = pytest.mark.e2e


@contextmanager
def server(module, port_variable, **env):
    port = free_port()
    with started(sys.executable, "-m", module, env={port_variable: str(port), **env}):
        eventually(lambda: is_listening(port))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            yield client


@pytest.fixture
def store(tmp_path):
    (tmp_path / "data").mkdir()
    with server("mcpyard.env_server", "MCP_PORT", MCP_DATA_DIR=str(tmp_path / "data")) as client:
        yield client


def rpc(client, path, method, **params):
    return client.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()


def test_the_data_plane(store):
    def add(*parts):
        return rpc(store, "/agentenv", "data/add", parts=parts)

    def file(path):
        Path(path).write_text('{"items": ["from a file"]}')
        return {"kind": "file", "file": {"uri": Path(path).absolute().as_uri()}}

    assert store.get("/.well-known/agent-env.json").json()["name"] == "items"
    add({"kind": "data", "data": {"items": ["gone"]}})
    assert rpc(store, "/agentenv", "data/reset")["result"] == {}
    add(
        file("data/items.json"),
        {"kind": "file", "file": {"bytes": base64.b64encode(b'{"items": ["b"]}').decode()}},
    )
    assert add(file("outside.json"))["error"]["data"] == {"code": "add_failed"}
    assert add({"kind": "data", "data": {"items": ["c"], "nope": []}})["error"]["code"] == -32000
    assert (add()["error"]["code"], rpc(store, "/agentenv", "nope")["error"]["code"]) == (-32602, -32601)
    assert rpc(store, "/agentenv", "data/get")["result"]["parts"][0]["data"] == {
        "items": ["from a file", "b"]
    }


def test_only_known_hosts_and_origins_are_served(store):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    tried = [{"host": "items:18765"}, {"host": "evil.example"}, {"origin": "http://evil.example"}]
    for path in ("/mcp", "/agentenv"):
        assert [store.post(path, json=ping, headers=headers).status_code for headers in tried] == [
            200,
            421,
            403,
        ]


def test_the_agent_does_the_demo_over_a2a(store):
    with server("mcpyard.agent", "A2A_PORT") as agent:
        card = agent.get("/.well-known/agent.json").json()
        assert card == agent.get("/.well-known/agent-card.json").json()
        configure, trajectory = (each["params"]["endpoint"] for each in card["capabilities"]["extensions"])
        agent.post(configure, json={"url": str(store.base_url.join("/mcp"))}).raise_for_status()
        message = {"role": "user", "messageId": "m", "parts": [{"kind": "text", "text": " bolt\n"}]}
        name = rpc(agent, "/a2a", "message/send", message=message)["result"]["id"]
        reply = eventually(
            lambda: rpc(agent, "/a2a", "tasks/get", id=name)["result"]["status"].get("message")
        )
        assert reply["parts"][-1]["text"] == '{"items": ["bolt"]}'
        steps = agent.post(trajectory, json={"task_id": name}).json()["trajectory"]
        assert [step["tool"] for step in steps] == ["items_add_item", "list_items"]
        assert rpc(agent, "/a2a", "tasks/get", id="unknown")["error"]["code"] == -32001
        assert rpc(agent, "/a2a", "tasks/cancel", id=name)["error"]["code"] == -32002


SDK_CLIENT = """
import asyncio, sys
from a2a.client import create_client
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, TaskState

async def main():
    async with await create_client(sys.argv[1]) as client:
        message = Message(message_id="m", role=Role.ROLE_USER, parts=[Part(text="bolt")])
        [answer] = [each async for each in client.send_message(SendMessageRequest(message=message))]
        task = await client.get_task(GetTaskRequest(id=answer.task.id))
    print(TaskState.Name(answer.task.status.state), task.status.message.parts[0].text)

asyncio.run(main())
"""


def test_the_official_sdk_speaks_a2a_1_to_the_agent(store):
    python = peer("a2a") / "python"
    with server("mcpyard.agent", "A2A_PORT") as agent:
        agent.post("/ext/mcp-config", json={"url": str(store.base_url.join("/mcp"))}).raise_for_status()
        said = subprocess.check_output([python, "-c", SDK_CLIENT, str(agent.base_url)], text=True)
        assert rpc(agent, "/a2a", "GetTask", id="unknown")["error"]["code"] == -32001
    assert said.strip() == 'TASK_STATE_COMPLETED {"items": ["bolt"]}'


async def test_the_store_speaks_stdio():
    async with Client(
        StdioServerParameters(command=sys.executable, args=["-m", "mcpyard.env_server", "--stdio"])
    ) as client:
        assert (await client.call_tool("items_add_item", {"item": "a"})).structured_content == {"count": 1}


async def test_the_scripted_agent_gives_up_on_a_silent_server():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(ScriptError, match="while connecting"),
    ):
        await run_script(DEFAULT_SCRIPT, "p", f"http://127.0.0.1:{silent.getsockname()[1]}/mcp", timeout=0.2)


@pytest.mark.parametrize(
    ("module", "port_variable", "path", "card"),
    [
        ("mcpyard.env_server", "MCP_PORT", "/agentenv", "agent-env"),
        ("mcpyard.agent", "A2A_PORT", "/a2a", "agent"),
    ],
)
def test_a_secret_guards_all_but_the_card_and_bad_requests_are_answered(module, port_variable, path, card):
    with server(module, port_variable, MCPYARD_SECRET="s" * 16) as client:
        tried = [{}, {"host": "evil.example"}, {"origin": "http://evil.example"}]
        assert [client.get(f"/.well-known/{card}.json", headers=h).status_code for h in tried] == [
            200,
            421,
            403,
        ]
        assert client.post(path, json={}).status_code == 401
        client.headers["authorization"] = f"Bearer {'s' * 16}"
        assert client.post(path, content=b" " * (2**26 + 1)).status_code == 413
        assert client.post(path, content=b"[" * 100_000).json()["error"]["code"] == -32700


# The rules treat this address as beyond loopback, but no other machine can reach it.
BEYOND = {"MCP_HOST": "127.0.0.2", "A2A_HOST": "127.0.0.2", "MCP_PORT": "0", "A2A_PORT": "0"}


@pytest.mark.parametrize(
    "command",
    [["mcpyard.env_server"], ["mcpyard.agent"], ["mcpyard.bridges.exports.agentenv_server", "tidy", "key"]],
    ids=["environment", "agent", "export"],
)
def test_beyond_loopback_a_server_with_no_secret_refuses_to_start(command):
    env = BEYOND | {"TMPDIR": str(Path.cwd())}
    with started(sys.executable, "-m", *command, env=env, stderr=subprocess.PIPE) as process:
        _, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode > 0
    assert "MCPYARD_PRIVATE_NETWORK=1" in stderr
    assert "Traceback" not in stderr
