"""A conversation goes the same way for every kind of agent, in every place, and on replay."""

import asyncio
import json
from pathlib import Path

import pytest
from anyio import from_thread
from anyio.from_thread import start_blocking_portal
from conversation_tasks import SEED, shop_task, status_of, step, task_with_everything
from mcp import Client
from mcp.client.sse import sse_client
from model_stand_in import in_order, refuses, says, stand_in
from websockets.sync.client import connect

from mcpyard import Episode, InputError, YardError, load_task
from mcpyard.agent.a2a import A2aAgent
from mcpyard.agent.command import CommandAgent
from mcpyard.agent.model import ModelAgent
from mcpyard.agent.model_options import ModelOptions
from mcpyard.agent.nop import Nop
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.authoring.conversations import repeat_agent
from mcpyard.authoring.pytest_server import background_runtime
from mcpyard.bridges.exports.formats import export_tasks
from mcpyard.bridges.openenv.limits import SessionLimits
from mcpyard.bridges.openenv.server import serving_openenv
from mcpyard.changes import state_hash
from mcpyard.env_server.running_dialogue import RemoteEpisodeAccess
from mcpyard.model_log import Message
from mcpyard.reports.atif import trajectory
from mcpyard.reports.run_folder import RunFolder
from mcpyard.runner.episode import run_episode
from mcpyard.runner.running_episode import RunningEpisode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers, SandboxChoice
from mcpyard.transcript import timeline

from foreign_tasks import SOLVE, opened, task_with
from model_endpoint import http_server
from support import PATIENCE, ROOT, agent_command, cli, need_bwrap, serving

CONSENT = {"turn": [{"say": "Yes.", "expect": [status_of(1, "shipped")]}]}
SHIP = ("set_status", {"order": 1, "status": "shipped"})


def conversations():
    """The shop's task, and each bundled one that is a conversation."""
    bundled = [load_task(path) for path in sorted(ROOT.glob("tasks/helpdesk/*.toml"))]
    return [task_with_everything(), *(task for task in bundled if task.is_conversation)]


def solved(task):
    episode = Episode(task)
    episode.respond(episode.play())
    return episode


def moves(episode):
    """What the agent did, as calls of tools. Its messages are calls of `message_user`."""
    found = []
    for entry in timeline(episode.transcript, episode.calls):
        if entry.by == "agent" and entry.call:
            found.append((entry.call.tool, entry.call.arguments))
        elif entry.by == "agent":
            found.append(("message_user", {"message": entry.text}))
    return found


def outcome(result):
    checks = [(check.name, check.passed) for check in result.checks]
    return result.state_hash, result.score, checks, result.transcript


def expected_outcome(task):
    episode = solved(task)
    verdict = episode.grade()
    assert verdict.passed, verdict.reasons
    checks = [(check.name, check.passed) for check in verdict.checks]
    return episode.state_hash(), verdict.score, checks, episode.transcript


def run_all(pairs, sandbox="process"):
    """The result of each (task, agent), in one runtime."""

    async def run():
        providers = await SandboxChoice(sandbox).providers(trusted=True, notify=print)
        async with Runtime(providers) as runtime:
            return [await run_episode(runtime, task, agent) for task, agent in pairs]

    return asyncio.run(run())


def through_the_tool(task):
    """A one-shot command that does what the solution does."""
    played = moves(solved(task))
    if task.has_user:
        return CommandAgent(agent_command(f"for tool, given in {played!r}:\n    call(tool, **given)"))
    *calls, (_, last) = played
    code = f"for tool, given in {calls!r}:\n    call(tool, **given)\nprint({last['message']!r})"
    return CommandAgent(agent_command(code))


@pytest.mark.e2e
def test_one_state_and_verdict_in_process_in_bubblewrap_through_the_tool_and_on_replay():
    need_bwrap()
    tasks = conversations()
    pairs = [(task, agent) for task in tasks for agent in (ScriptedAgent(), through_the_tool(task))]
    results = run_all(pairs, "bwrap")

    async def replay(task, saved):
        runtime = Runtime(Providers.plain_processes(), in_process=True)
        async with runtime, runtime.episode(task) as episode:
            await repeat_agent(episode, saved)
            return await episode.finish()

    for (task, agent), result in zip(pairs, results, strict=True):
        expected = expected_outcome(task)
        assert outcome(result) == expected, (task.name, agent.name[:20], result.reasons)
        assert outcome(asyncio.run(replay(task, result))) == expected, task.name


@pytest.mark.e2e
def test_one_state_and_verdict_over_openenv(monkeypatch):
    hashes = []
    grade = RunningEpisode.grade

    def note_hash(episode, evidence):  # OpenEnv tells its client only the reward.
        hashes.append(state_hash(episode.state.seed_hash, evidence.changes))
        return grade(episode, evidence)

    monkeypatch.setattr(RunningEpisode, "grade", note_hash)
    tasks = conversations()
    openenv = serving_openenv(tasks, SandboxChoice(), SessionLimits(10, 1800), print)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(openenv) as server,
        connect(f"ws{server.url[4:]}/ws", proxy=None) as socket,
    ):

        def send(kind, **data):
            socket.send(json.dumps({"type": kind, "data": data}))
            return json.loads(socket.recv(PATIENCE))["data"]

        for task in tasks:
            send("reset", task=task.name)
            reference = Episode(task)
            for tool, arguments in moves(solved(task)):
                if tool == "message_user":
                    got = send(
                        "step",
                        type="call_tool",
                        tool_name="end_turn",
                        arguments={"response": arguments["message"]},
                    )
                    assert got["metadata"].get("message") == reference.respond(arguments["message"])
                else:
                    got = send("step", type="call_tool", tool_name=tool, arguments=arguments)
                    result = got["observation"]["result"] or {}
                    assert result.get("data") == reference.call(tool, arguments).value
            assert (got["done"], got["reward"]) == (True, 1), task.name
            assert hashes[-1] == reference.state_hash(), task.name


@pytest.mark.e2e
def test_a_saved_conversation_is_checked_replayed_regraded_and_frozen():
    task = task_with_everything()
    assert cli("check", "ship.toml").returncode == 0
    assert (
        cli("run", "ship.toml", "--sandbox", "process", "--agent", "oracle", "--output", "run").returncode
        == 0
    )
    assert cli("replay", "run").returncode == 0
    assert cli("replay", "run", "--freeze", "after.json").returncode == 0
    assert json.loads(Path("after.json").read_text())["orders"] == solved(task).state()["orders"]

    [saved] = RunFolder.open(Path("run")).results()
    assert saved.transcript == solved(task).transcript
    sources = "".join(each["source"][0] for each in trajectory(saved)["steps"])
    assert sources == "uauaasssauaauaaua"

    text = Path("ship.toml").read_text()
    Path("ship.toml").write_text(text.replace('returns = "open"', 'returns = "shipped"'))
    cli("regrade", "run")
    [regraded] = RunFolder.open(Path("run")).results()
    [reason] = regraded.reasons
    assert reason.startswith("In turn 0: ")
    assert reason.endswith('it gave "open".')

    Path("ship.toml").write_text(text.replace("It is 2.", "It is two."))
    replayed = cli("replay", "run")
    assert replayed.returncode == 1
    assert "The conversation goes otherwise." in replayed.stdout


@pytest.mark.e2e
def test_agents_that_leave_early_fail_and_a_failed_event_is_an_error():
    task = shop_task(**CONSENT)
    ships = "call('set_status', order=1, status='shipped')\n"
    asks = "assert 'message_user' in PROMPT\ncall('message_user', message='May I?')\n"
    broken = shop_task(event=[{"name": "x", "after": "set_status", "do": [step("pay", order=9)]}])
    nop, one_shot, printing, late, failed = run_all(
        [
            (task, Nop()),
            (task, CommandAgent(agent_command(ships))),
            (task, CommandAgent(agent_command(asks + ships + "print('Shipped.')"))),
            (task, CommandAgent(agent_command(asks + asks + ships))),
            (broken, CommandAgent(agent_command(ships * 3))),
        ]
    )
    assert [entry.text for entry in nop.transcript] == ["Hello.", "", "Yes.", "", None]
    assert nop.status == one_shot.status == late.status == "failed"
    assert "The conversation ended before the user had finished." in one_shot.reasons
    assert (printing.status, printing.reply) == ("passed", "Shipped.")
    assert [call.error for call in late.calls] == ["The conversation is over."]
    assert (failed.status, failed.score) == ("error", None)
    assert "event x" in failed.reasons[0]


@pytest.mark.e2e
def test_an_event_comes_between_calls_that_are_sent_together():
    event = {"name": "x", "after": {"tool": "add_note", "count": 3}, "do": [step("add_note", body="world")]}
    code = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(8).map(lambda _: call("add_note", body="agent"), range(8)))
"""
    task = shop_task(event=[event], expect=[{"added": "notes", "row": {"body": "agent"}, "count": 8}])
    [result] = run_all([(task, CommandAgent(agent_command(code)))])
    assert result.status == "passed", result.reasons
    assert [change.after["body"] for change in result.changes].index("world") == 3


@pytest.mark.e2e
def test_the_pytest_fixture_takes_turns_with_a_function_in_its_sandbox():
    Path("user.py").write_text(
        "def speak(evidence):\n    return None if evidence.reply == 'Bye.' else 'More.'"
    )
    task = shop_task(user={"file": "user.py", "function": "speak"})
    with background_runtime("process") as runtime, runtime.serve(task) as server:
        assert server.respond("Hello.") == "More."
        assert server.grade("Bye.").status == "passed"


@pytest.mark.e2e
def test_the_model_agent_keeps_its_history_and_gets_each_turns_tools(monkeypatch):
    task = shop_task(opening={"tools": ["get_order"]}, **CONSENT)
    with stand_in(in_order(says("Shall I?"), says(None, SHIP), says("Shipped."))) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        [result] = run_all([(task, ModelAgent("m", ModelOptions()))])

    assert result.status == "passed", result.reasons
    first, second, _ = service.requests
    assert (first.tools, len(second.tools), second.user_texts) == (["get_order"], 3, ["Hello.", "Yes."])
    steps = [(each["source"], each["message"]) for each in trajectory(result)["steps"][1:]]
    assert steps == [
        ("user", "Hello."),
        ("agent", "Shall I?"),
        ("user", "Yes."),
        ("agent", ""),
        ("agent", "Shipped."),
    ]


@pytest.mark.e2e
async def test_clients_of_serve_talk_through_the_tool_on_both_transports():
    played = moves(solved(task_with_everything()))
    with serving("ship.toml") as (url, verdict):
        async with Client(url) as modern, Client(sse_client(url), mode="legacy") as legacy:
            listed = await legacy.list_tools()
            assert [tool.name for tool in listed.tools] == ["get_order", "wait", "message_user"]
            for number, (tool, arguments) in enumerate(played):
                result = await (modern, legacy)[number % 2].call_tool(tool, arguments)
                assert not result.is_error
            assert result.structured_content == {"message": None}
        line = verdict()
    assert (line["status"], line["reply"]) == ("passed", "Goodbye.")


@pytest.mark.e2e
def test_an_a2a_agent_gets_each_turn_in_one_context():
    heard = []

    def answer(path, headers, body):
        match body:
            case {"method": "message/send", "params": {"message": message}}:
                heard.append((message["parts"][0]["text"], message.get("contextId")))
                parts = [{"kind": "text", "text": f"Reply {len(heard)}."}]
                return 200, {"result": {"kind": "message", "contextId": "c", "parts": parts}}
        return 200, {"url": url, "capabilities": {"extensions": [{"uri": "urn:agentenv:mcp-config/v1"}]}}

    with http_server(answer) as url:
        [result] = run_all([(shop_task(turn=[{"say": "More."}]), A2aAgent(url))])
    assert (result.status, result.reply) == ("passed", "Reply 2."), result.reasons
    assert heard[1] == ("More.", "c")


@pytest.mark.e2e
async def test_an_event_on_a_foreign_server_is_not_the_agents_change():
    insert = step("sql", query="INSERT INTO notes VALUES (2, 'world')")
    async with opened(task_with(event=[{"name": "x", "after": "sql", "do": [insert]}])) as episode:
        await episode.call(*SOLVE)
        result = await episode.finish()
    assert result.status == "passed", result.reasons
    assert [change.after["body"] for change in result.changes if change.table == "notes"] == ["new", "world"]


@pytest.mark.e2e
async def test_a_call_that_hangs_holds_up_neither_the_next_call_nor_the_user():
    async with opened(shop_task(faults=[{"kind": "hang"}], **CONSENT)) as episode:
        hanging = asyncio.create_task(episode.call("get_order", {"order": 1}))
        while not episode.calls:
            await asyncio.sleep(0.01)
        assert await episode.respond("Shall I?") == "Yes."
        await episode.call(*SHIP)
        assert not hanging.done()
        hanging.cancel()
        assert (await episode.finish()).status == "passed"


@pytest.mark.e2e
async def test_the_agents_clock_stands_still_while_the_user_thinks(monkeypatch):
    readings = []

    def think(access, keys, messages, tools):
        for _ in range(2):
            readings.append(from_thread.run_sync(lambda: episode.clock.used))
        return Message("Go on.")

    monkeypatch.setattr(RemoteEpisodeAccess, "ask_model", think)
    async with opened(shop_task(user=MODEL_USER)) as episode:
        episode.offer_message_tool()

        async def agent():
            async with Client(await episode.url()) as client:
                await client.call_tool("message_user", {"message": "Hello?"})

        await episode.supervise(agent())
    assert 0 < readings[0] == readings[1]


MODEL_USER = {"model": "customer", "brief": "Your secret is 2.", "tools": ["pay"]}


@pytest.fixture
def customer(monkeypatch):
    """A model that pays when it is asked to, and then leaves with a last wish."""

    def script(request):
        if request.user_texts[-1] == "Break.":
            return refuses(401, "No such key.")
        if not request.tool_results:
            return says(None, ("pay", {"order": 2}))
        return says("Paid. Ship 1. [END]")

    with stand_in(script) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        yield service


def test_a_model_user_has_a_private_brief_and_tools_of_its_own(customer):
    episode = Episode(shop_task(user=MODEL_USER, expect=[status_of(1, "shipped")]))
    broken = episode.fork()
    episode.call("get_order", order=1)
    assert episode.respond("Please pay.") == "Paid. Ship 1."
    episode.call(*SHIP)
    assert episode.grade("Shipped.").passed

    first, second = customer.requests
    assert first.system.endswith("Your secret is 2.")
    assert (first.tools, first.tool_results) == (["pay"], [])
    assert '"paid":1' in second.tool_results[0]
    with pytest.raises(YardError, match="No such key"):
        broken.respond("Break.")


@pytest.mark.e2e
def test_only_a_run_asks_the_users_model(customer):
    shop_task()
    keys = {"prompt": "Hello.", "environment": "shop.py", "seed": SEED, "user": MODEL_USER}
    keys |= {"expect": [status_of(1, "shipped")], "solution": [step(SHIP[0], **SHIP[1])]}
    Path("task.json").write_text(json.dumps(keys))
    calls = [step("message_user", message="Please pay."), *keys["solution"]]
    Path("script.json").write_text(json.dumps({"calls": calls}))

    run = cli("run", "task.json", "--sandbox", "process", "--agent", "script:script.json", "--output", "run")
    assert (run.returncode, len(customer.requests)) == (0, 2), run.stdout

    paid = {"sql": [{"query": "SELECT paid FROM orders WHERE id = 2", "returns": 1}]}
    assert cli("check", "task.json").returncode == 0
    Path("task.json").write_text(json.dumps(keys | paid))
    assert cli("replay", "run").returncode == 0
    assert cli("regrade", "run").returncode == 0
    assert [result.status for result in RunFolder.open(Path("run")).results()] == ["passed"]
    assert len(customer.requests) == 2


def test_an_export_carries_the_conversation_or_says_why_not():
    task = task_with_everything()
    export_tasks("harbor", [task], Path("harbor"))
    assert "message_user" in Path("harbor/ship/instruction.md").read_text()
    assert "Goodbye." in Path("harbor/ship/solution/solve.py").read_text()

    with pytest.raises(InputError, match="runs turns, users and events"):
        export_tasks("agentenv", [task], Path("agentenv"))
    with pytest.raises(InputError, match="no model's service"):
        export_tasks("harbor", [shop_task(user=MODEL_USER)], Path("other"))
