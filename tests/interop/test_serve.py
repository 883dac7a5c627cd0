"""Real MCP clients through `mcpyard serve`."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from mcpyard import InputError, Task
from mcpyard.interop.serving import ServeSettings, serve_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice

from support import MCPYARD, PATIENCE, ROOT, cli, http_post, mcpyard, peer, serving

CLIENT = ROOT / "tests/helpers/agents/sdk_client.py"
BOTH = {"items": ["starting-item", "vercel-review-complete"]}
REGIONS = """
from typing import Annotated
from pydantic import Field
from mcpyard import Context, Environment

env = Environment("e", schema="CREATE TABLE t (id INTEGER PRIMARY KEY, region TEXT)")

@env.tool
def add(ctx: Context, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> int:
    "Add a row."
    return ctx.execute("INSERT INTO t (region) VALUES (?)", region)
"""


@pytest.fixture(params=["mcp1", "mcp2"])
def python(request):
    return peer("mcp1") / "python" if request.param == "mcp1" else sys.executable


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.e2e
def test_each_sdk_completes_the_task_over_http(python, transport):
    with serving("demo") as (url, verdict):
        assert json.loads(subprocess.check_output([python, CLIENT, transport, url], timeout=PATIENCE)) == BOTH
        line = verdict()
    assert (line["status"], line["score"], line["calls"], line["exit"]) == ("passed", 1, 2, 0)


@pytest.mark.e2e
def test_each_sdk_completes_the_task_over_stdio(python):
    argv = [python, CLIENT, "stdio", MCPYARD, "serve", "demo", "--stdio", "--json"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, check=True)
    assert json.loads(done.stdout) == BOTH
    assert json.loads(done.stderr.splitlines()[-1])["status"] == "passed"


@pytest.mark.e2e
async def test_every_revision_is_served_on_one_url():
    with serving("demo") as (url, verdict):
        for revision in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"):
            params = {
                "protocolVersion": revision,
                "capabilities": {},
                "clientInfo": {"name": "t", "version": "1"},
            }
            answer = http_post(
                url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
            )
            assert answer.json()["result"]["protocolVersion"] == revision
        async with Client(url) as client:
            assert client.protocol_version == "2026-07-28"
            await client.call_tool("items_add_item", {"item": "something else"})
        line = verdict()
    assert (line["status"], line["exit"]) == ("failed", 1)


@pytest.mark.e2e
async def test_the_newest_revision_works_over_stdio():
    async with Client(StdioServerParameters(command=MCPYARD, args=["serve", "demo", "--stdio"])) as client:
        assert client.protocol_version == "2026-07-28"
        assert (await client.call_tool("list_items")).structured_content == {"items": ["starting-item"]}


@pytest.mark.e2e
def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("serve", "items", "--port", port)
    assert (done.returncode, done.stdout) == (2, "") and f"port {port}" in done.stderr


@pytest.mark.e2e
def test_a_reply_is_read_from_its_file_at_the_verdict():
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\n[[reply]]\ncontains = "none"')
    with serving("t.toml", "--reply", "said.txt") as (_, verdict):
        Path("said.txt").write_text("There are none.\n")
        line = verdict()
    assert (line["status"], line["reply"]) == ("passed", "There are none.")
    assert "an earlier reply" in cli("serve", "t.toml", "--stdio", "--reply", "said.txt").stderr
    unanswered = mcpyard("serve", "t.toml", "--stdio", input="")
    assert (unanswered.returncode, unanswered.stderr.count("--reply FILE")) == (1, 2)


@pytest.mark.e2e
async def test_each_typed_answer_needs_a_reply_file_of_its_own():
    tasks = [Task(name=f"is-{n}", prompt="p", environment="items", answer={"number": n}) for n in (1, 2)]

    class Client:
        warn = call = result = staticmethod(print)

        def ready(self, task, server_entry):
            Path(f"{task.name}.txt").write_text(task.answer.line)
            if len(list(Path().glob("is-*.txt"))) == len(tasks):
                signal.raise_signal(signal.SIGTERM)

    def settings(reply_file):
        return ServeSettings(SandboxChoice.of("process"), reply_file=Path(reply_file))

    with pytest.raises(InputError, match="answers of several tasks"):
        await serve_tasks(tasks, settings("reply.txt"), Client())
    results = await serve_tasks(tasks, settings("{task}.txt"), Client())
    assert [result.answer for result in results] == ["right", "right"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "either a TASK or --scenario"),
        (["--scenario", "plain", "--stdio"], "its own faults and transport"),
        (["demo", "--openenv", "--fault", "cut"], "don't go with --openenv"),
        (["items", "--stdio"], "--stdio serves one task"),
    ],
)
def test_options_that_conflict_are_refused(arguments, says):
    done = cli("serve", *arguments)
    assert done.returncode == 2 and says in done.stderr


@pytest.mark.e2e
def test_a_stdio_client_may_ignore_that_an_argument_is_a_header_and_need_not_list_the_tools():
    Path("e.py").write_text(REGIONS)
    Path("t.toml").write_text('prompt = "p"\nenvironment = "e.py"\n[[expect]]\nadded = "t"')
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "add", "arguments": {"region": "süd"}, "_meta": meta}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    done = mcpyard("serve", "t.toml", "--stdio", "--sandbox", "process", input=call + "\n")
    assert done.returncode == 0 and "result" in json.loads(done.stdout), done.stdout
