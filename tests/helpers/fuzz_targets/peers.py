"""What other programs send us: A2A agents and clients, the page of `play`, and interop drivers."""

import asyncio
import json
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import httpx2
from pydantic import ValidationError

from fuzz_targets import as_lines, reader_of, refuse_constant, target
from mcpyard import InputError, Task
from mcpyard.agent.a2a import A2aAgent
from mcpyard.agent.a2a_card import agent_card
from mcpyard.agent.a2a_server import AgentServer
from mcpyard.agent.a2a_versions import VERSIONS
from mcpyard.authoring.play.console import PlayConsole
from mcpyard.authoring.play.new_task import new_task
from mcpyard.authoring.play.playthrough import Playthrough
from mcpyard.authoring.play.start import load_start
from mcpyard.errors import YardError
from mcpyard.interop.defects import find_defects
from mcpyard.interop.driver_process import DriverProcess
from mcpyard.interop.observation import Observation
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.server_state import ServerState
from mcpyard.reports.viewer.loopback import json_response
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.script import Script

AGENT_URL = "http://agent.invalid"
OFFERED_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$id": "urn:a",
    "properties": {"id": {"pattern": "^7"}, "size": {"multipleOf": 1.5}, "shape": {"$ref": "#/$defs/s"}},
    "$defs": {"s": {"type": "object"}},
}
IDS = {"id": "t", "contextId": "c"}


def agent_answers(version):
    """Return what an agent answers, one request after another, in a conversation of two messages."""
    card = agent_card(f"{AGENT_URL}/a2a")
    card["supportedInterfaces"] = [
        {"url": "/a2a", "protocolBinding": "JSONRPC", "protocolVersion": version.number, "tenant": "x"}
    ]
    asking = version.task(IDS, "input-required", "Which?") | {"artifacts": [{"parts": [{"text": "a"}]}]}
    results = [version.wrap(version.task(IDS, "working", None)), asking]
    results.append(version.wrap(version.task(IDS, "completed", "Done.")))
    keys = ("url", "supportedInterfaces", "preferredTransport")
    extensions = [
        {"uri": each["uri"], "params": {"endpoint": "/e"}} for each in card["capabilities"]["extensions"]
    ]
    card = {key: card[key] for key in keys} | {"capabilities": {"extensions": extensions}}
    config = {"mcp_servers": {"mcpyard": {"url": f"http://127.0.0.1:1/standing-{'0' * 32}/mcp"}}}
    return as_lines(card, config, *({"result": result} for result in results))


class IdleEpisode:
    """As much of an episode as an A2A agent needs. It listens on no port."""

    task = SimpleNamespace(answer=None)
    calls = ()
    time_limit = 1

    async def supervise(self, work, seconds):
        return await work

    def also_at(self, port, path):
        return nullcontext(1)


@target(*map(agent_answers, VERSIONS))
def a2a_agent(data):
    """Each line answers one request. No request may go to another host than the agent's."""
    answers = iter(data.splitlines())
    sleep = asyncio.sleep

    def answer(request):
        assert request.url.host == "agent.invalid", request.url
        for body in answers:
            return httpx2.Response(200, content=body)
        raise httpx2.ConnectError("The agent has gone.")

    async def converse():
        async with A2aAgent(AGENT_URL, stop_seconds=0.05).start(IdleEpisode()) as conversation:
            return [await conversation.reply("Add it."), await conversation.reply("That one.")]

    client = partial(httpx2.AsyncClient, transport=httpx2.MockTransport(answer))
    with patch("httpx2.AsyncClient", client), patch("asyncio.sleep", lambda _: sleep(0)):
        try:
            replies = asyncio.run(converse())
        except YardError:
            return False
    assert all(isinstance(reply.text, str) for reply in replies)
    return replies[-1].ending == "replied"


def client_request(version):
    params = version.send_params("Add it.", {"contextId": "c"}, wait=True)
    params["message"]["messageId"] = "m"
    return {"jsonrpc": "2.0", "id": 1, "method": version.send, "params": params}


@target(*map(client_request, VERSIONS))
def a2a_client(data):
    """Our A2A server must answer any body in JSON-RPC. It is given no MCP server, so it calls nothing."""

    async def post():
        transport = httpx2.ASGITransport(AgentServer(Script()).app())
        async with httpx2.AsyncClient(transport=transport) as client:
            return await client.post(f"{AGENT_URL}/a2a", content=data)

    response = asyncio.run(post())
    answer = json.loads(response.content, parse_constant=refuse_constant)
    assert ("result" in answer) != ("error" in answer)
    return "result" in answer


@target(
    {
        "prompt": "Add a.",
        "name": "new",
        "moves": [
            {"kind": "call", "tool": "items_add_item", "arguments": {"item": "a b"}},
            {"kind": "reply", "text": "Done."},
            {"kind": "turn", "say": "How many?"},
            {"kind": "call", "tool": "list_items", "arguments": {}},
            {"kind": "reply", "text": "One.", "answer": {"number": 1}},
        ],
        "accept": [{"hole": "reply:*", "because": "It is fine."}],
        "loosened": [{"text": "a b", "contains": "a"}],
        "table": "items",
        "search": "a",
    }
)
def play_request(data):
    """The console must show any playthrough that it reads, and draft a task that loads, or else refuse."""

    async def show_and_draft(playthrough):
        start = load_start("items")
        async with await Runtime.without_agents([start.task], SandboxChoice(), print) as runtime:
            json_response(await PlayConsole(start, runtime, SandboxChoice(), print).view(playthrough))
            return await new_task(runtime, start, playthrough)

    try:
        playthrough = Playthrough.model_validate_json(data)
    except ValidationError:
        return False
    try:
        drafted = asyncio.run(show_and_draft(playthrough))
    except InputError:
        return False
    assert Task.of(drafted.document).prompt == playthrough.prompt
    return True


@target(
    as_lines(
        {"name": "c", "can": ["model"]},
        b"a log line",
        {"tools": ["write", "composed"], "schemas": {"composed": OFFERED_SCHEMA}},
        {
            "result": {"content": [{"type": "text", "text": "r"}], "isError": False},
            "model": ["r"],
            "error": None,
        },
    )
)
def driver_report(data):
    """Whatever a driver prints, each defect must be one that a saved report can hold."""
    for name in ("plain", "schema-keywords"):
        scenario = SCENARIOS[name]
        driver = DriverProcess([], SimpleNamespace(scenario=scenario), 1)

        async def read(driver):
            await driver._read_lines(reader_of(data))

        asyncio.run(read(driver))
        server = ServerState({step.tool: "r" for step in scenario.call_steps})
        observed = Observation(server, [SimpleNamespace(message={})], [], driver.output)
        for defect in find_defects(scenario, observed):
            defect.reason.encode()
    return len(driver.output.lines) == 2
