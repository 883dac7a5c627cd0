"""`mcpyard serve --openenv`, with a plain WebSocket client and with OpenEnv's own."""

import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from mcpyard.bridges.openenv.limits import SessionLimits
from mcpyard.bridges.openenv.server import serving_openenv
from mcpyard.errors import InputError
from mcpyard.runner.sandboxes.choice import SandboxChoice
from mcpyard.task_files import load_tasks
from mcpyard.task_set import TaskSet

from foreign_tasks import SOLVE, task_with
from support import (
    MCPYARD,
    PATIENCE,
    ROOT,
    eventually,
    json_lines,
    mcpyard,
    peer,
    processes,
    started,
)
from written_families import only_in, write_families

SECRET = "0123456789abcdef"
SMALL = """
prompt = "Add one bolt."
environment = "items"
tags = ["small"]
tools = ["items_add_item"]
limits = { calls = 2, request_bytes = 200_000 }
expect = [{ added = "items", row = { name = "bolt" } }]
"""
HANDSHAKE = (
    b"GET /ws HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: websocket\r\n"
    b"sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\nsec-websocket-version: 13\r\n\r\n"
)
SOLUTION = [
    ("items_add_item", {"item": "bolt"}),
    ("items_rename_item", {"item": "nut", "to": "washer"}),
    ("items_remove_item", {"item": "scrap"}),
]


# Loopback needs no certificates, and loading them would take longer than most of these tests.
http_get = partial(httpx.get, timeout=PATIENCE, verify=False, trust_env=False)
http_post = partial(httpx.post, timeout=PATIENCE, verify=False, trust_env=False)


class StoppedClock:
    now = 0.0

    def __call__(self):
        return self.now


@contextmanager
def server_in_thread(*tasks, max_sessions=100, idle_seconds=1800, clock=None, notify=print):
    """Yield the server's URL, and a function that sweeps its idle sessions."""
    limits = SessionLimits(max_sessions, idle_seconds, clock or StoppedClock())
    serving = serving_openenv(TaskSet(tasks), SandboxChoice(), limits, notify)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving) as server:
        yield server.url, partial(portal.call, server.sessions.sweep)


@contextmanager
def openenv(*tasks, **options):
    with server_in_thread(*tasks, **options) as (url, _):
        yield url


@contextmanager
def openenv_command(*arguments, **options):
    with started(MCPYARD, "serve", *arguments, "--openenv", "--json", **options) as process:
        yield json.loads(process.stdout.readline())["url"]
        process.terminate()
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == ("", 0)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    task = tmp_path_factory.mktemp("tasks") / "small.toml"
    task.write_text(SMALL)
    with openenv("tidy", task) as address:
        yield address


class Trainer:
    def __init__(self, socket):
        self.socket = socket

    def raw(self, message):
        self.socket.send(message)
        return json.loads(self.socket.recv(PATIENCE))["data"]

    def send(self, kind, **data):
        return self.raw(json.dumps({"type": kind, "data": data}))

    def call(self, tool, **arguments):
        return self.send("step", type="call_tool", tool_name=tool, arguments=arguments)


@contextmanager
def trainer(url, query="", **options):
    with connect(f"ws{url[4:]}/ws{query}", proxy=None, max_size=None, **options) as opened:
        yield Trainer(opened)


def rpc(url, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return http_post(f"{url}/mcp", json=body).json()


def test_sessions_are_private_and_each_gets_its_own_reward(url):
    with trainer(url) as good, trainer(url) as bad:
        for each in (good, bad):
            assert each.send("reset")["observation"]["metadata"]["prompt"].startswith("Add a bolt")
            for tool, arguments in SOLUTION:
                assert each.call(tool, **arguments)["reward"] is None
        bad.call("items_add_item", item="extra")
        assert good.call("list_items")["observation"]["result"]["data"] == {"items": ["washer", "bolt"]}
        ends = [each.call("end_turn") for each in (good, bad)]
        assert [(end["reward"], end["done"]) for end in ends] == [(1, True), (0, True)]
        assert bad.call("end_turn")["code"] == bad.call("list_items")["code"] == "SESSION_ERROR"


def test_a_client_that_reconnects_is_not_given_a_fresh_episode(url):
    with trainer(url) as client:
        assert client.send("step", type="list_tools")["observation"]["tools"]
        assert client.call("items_add_item", item="bolt")["code"] == "SESSION_ERROR"
        assert "lost" in client.call("end_turn")["message"]


@pytest.mark.e2e
def test_no_answer_gives_the_expectations_away_and_a_broken_check_gives_no_reward():
    Path("t.toml").write_text(SMALL.replace('name = "bolt"', 'name = "sesame"'))
    Path("check.py").write_text("def check(evidence):\n    print('noise')\n    raise OSError('sesame')\n")
    Path("broken.toml").write_text(SMALL + 'python = [{ file = "check.py", function = "check" }]')
    with openenv_command("t.toml", "broken.toml") as url, trainer(url) as client:
        seen = [client.send("reset"), client.send("step", type="list_tools"), client.call("end_turn")]
        seen += [client.send("state"), http_post(f"{url}/mcpyard/tasks", json={"split": "all"}).json()]
        client.send("reset", task="broken")
        client.call("items_add_item", item="bolt")
        seen.append(end := client.call("end_turn"))
    assert seen[2]["reward"] == 0
    assert seen[4]["tasks"] == [{"task": name, "prompt": "Add one bolt."} for name in ("t", "broken")]
    assert (end["done"], end["reward"], end["metadata"]) == (True, None, {"status": "error"})
    assert "sesame" not in json.dumps(seen)


def test_reset_chooses_a_task_and_refuses_a_wrong_choice(url):
    with trainer(url) as client:
        choices = [{}, {"index": 1}, {"split": "small"}, {"task": "small"}, {"seed": 4}, {"split": "train"}]
        chosen = [client.send("reset", **choice)["metadata"]["task"] for choice in choices]
        assert chosen == ["tidy", "small", "small", "small", "tidy", "tidy"]
        assert "Did you mean 'index'?" in client.send("reset", indx=1)["message"]
        for wrong in ({"index": 2}, {"index": -1}, {"index": "1"}, {"split": "nope"}, {"task": "nope"}):
            assert client.send("reset", **wrong)["code"] == "VALIDATION_ERROR"
    assert http_post(f"{url}/mcpyard/num_tasks", json={"split": "small"}).json() == {"num_tasks": 1}


def assert_the_allow_list_and_the_budget_hold(client):
    tools = client.send("step", type="list_tools")["observation"]["tools"]
    assert [tool["name"] for tool in tools] == ["items_add_item", "end_turn"]
    assert client.call("list_items")["observation"]["error"]["error_type"] == "tool_not_found"
    steps = [client.call("items_add_item", item="bolt") for _ in range(12)]
    assert "budget" in steps[1]["observation"]["error"]["message"]
    assert [step["done"] for step in steps] == [False] * 11 + [True]
    assert steps[-1]["reward"] == 1


def test_the_allow_list_and_the_budget_hold(url):
    with trainer(url) as client:
        client.send("reset", task="small")
        assert_the_allow_list_and_the_budget_hold(client)


def test_a_bad_message_is_answered_and_the_episode_lives_on(url):
    with trainer(url) as client:
        client.send("reset", task="small")
        client.call("items_add_item", item="bolt")
        bad = [
            "{",
            b"\xff",
            "[" * 100_000,
            '"\\ud800"',
            "[]",
            '{"type": "step"}',
            "x" * 2**25,
            ["x" * 10**5] * 3,
        ]
        answers = [client.raw(message) for message in bad]
        assert [answer["code"] for answer in answers[:6]] == ["INVALID_JSON"] * 4 + [
            "UNKNOWN_TYPE",
            "VALIDATION_ERROR",
        ]
        assert all("larger than 200000 bytes" in answer["message"] for answer in answers[6:])
        assert client.call("end_turn")["reward"] == 1


@settings(max_examples=30)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 125, 126, 65_535, 65_536]), max_size=4),
    ping=st.binary(max_size=125),
)
def test_a_message_may_come_in_fragments_of_any_size(url, sizes, ping):
    pieces = ['{"type": "reset", "data": {"episode_id": "é', *("e" * size for size in sizes), '"}}']
    with trainer(url) as client:
        assert client.socket.ping(ping).wait(PATIENCE)
        client.raw(pieces)
        assert client.send("state")["episode_id"] == "é" + "e" * sum(sizes)


def test_bytes_may_come_one_by_one_and_answers_may_go_unread_for_a_while(url):
    health = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
    reset = json.dumps({"type": "reset", "data": {"episode_id": "e" * 100_000}}).encode()
    with (
        socket.create_connection(("127.0.0.1", httpx.URL(url).port), PATIENCE) as raw,
        raw.makefile("rb") as answers,
    ):
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request, ending in ((health, b'"healthy"}'), (HANDSHAKE, b"\r\n\r\n")):
            for byte in request:
                raw.send(bytes([byte]))
            head = b""
            while not head.endswith(ending):
                head += answers.read(1) or pytest.fail(f"The connection closed after {head}")
        assert head.startswith(b"HTTP/1.1 101 Switching Protocols\r\n")
        messages = [reset, *[b'{"type": "state"}'] * 200, b'{"type": "close"}']
        raw.sendall(b"".join(Frame(Opcode.TEXT, each).serialize(mask=True) for each in messages))
        received = bytearray()
        while not received.endswith(Frame(Opcode.CLOSE, (1000).to_bytes(2)).serialize(mask=False)):
            received += answers.read1() or pytest.fail("The connection closed without a close frame.")
        assert received.count(b"e" * 100_000) == 200


def test_a_session_made_over_http_outlives_its_socket_and_an_oversized_request(url):
    name = rpc(url, "openenv/session/create")["result"]["session_id"]
    with trainer(url, f"?session_id={name}") as client:
        client.send("reset", task="small")
    assert http_post(f"{url}/mcp", content=b" " * 2**21).status_code == 413
    assert http_post(f"{url}/mcp", content=b"{").json()["error"]["code"] == -32700
    rpc(url, "tools/call", session_id=name, name="items_add_item", arguments={"item": "bolt"})
    with trainer(url, f"?session_id={name}") as client:
        assert client.call("end_turn")["reward"] == 1
    rpc(url, "openenv/session/close", session_id=name)
    assert "No such session" in rpc(url, "tools/list", session_id=name)["error"]["message"]


def test_sessions_past_the_most_are_refused():
    with openenv("tidy", max_sessions=1) as url:
        rpc(url, "openenv/session/create")
        with trainer(url) as surplus:
            assert surplus.send("reset")["code"] == "CAPACITY_REACHED"


def test_abandoned_sessions_expire_and_make_room():
    clock = StoppedClock()
    with (
        server_in_thread("tidy", idle_seconds=100, max_sessions=3, clock=clock) as (url, sweep),
        trainer(url) as busy,
        trainer(url) as idle,
    ):
        busy.send("reset")
        idle.send("reset")
        abandoned = rpc(url, "openenv/session/create")["result"]["session_id"]

        clock.now = 99
        sweep()
        assert "in use" in rpc(url, "openenv/session/create")["error"]["message"]
        busy.send("state")

        clock.now = 101
        sweep()
        assert "result" in rpc(url, "openenv/session/create")
        assert "expired" in rpc(url, "tools/list", session_id=abandoned)["error"]["message"]
        assert busy.call("list_items")["observation"]["error"] is None
        assert "expired" in idle.call("list_items")["message"]
        assert idle.send("reset")["done"] is False


def test_the_server_sweeps_by_itself_and_closes_a_socket_that_answers_no_ping():
    clock = StoppedClock()
    with openenv("tidy", idle_seconds=0.05, max_sessions=1, clock=clock) as url:
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), PATIENCE) as silent:
            silent.sendall(HANDSHAKE)
            with silent.makefile("rb") as answers:
                assert b"ping timeout" in answers.read()
        eventually(lambda: "result" in rpc(url, "openenv/session/create"))

        assert "error" in rpc(url, "openenv/session/create")
        clock.now = 1
        eventually(lambda: "result" in rpc(url, "openenv/session/create"))


def test_a_socket_is_closed_when_another_joins_its_session_or_the_session_is_closed(url):
    name = rpc(url, "openenv/session/create")["result"]["session_id"]
    with trainer(url, f"?session_id={name}") as first:
        first.send("reset", episode_id="mine")
        with trainer(url, f"?session_id={name}") as second:
            with pytest.raises(ConnectionClosed, match="expired"):
                first.socket.recv(PATIENCE)
            assert second.send("state")["episode_id"] == "mine"

            rpc(url, "openenv/session/close", session_id=name)
            with pytest.raises(ConnectionClosed, match="expired"):
                second.socket.recv(PATIENCE)


def test_the_pages_list_splits_and_tasks_and_explain_a_wrong_request(url):
    assert [split["name"] for split in http_get(f"{url}/mcpyard/splits").json()][-2:] == ["train", "all"]
    small = {"task": "small", "prompt": "Add one bolt."}
    assert http_post(f"{url}/mcpyard/task", json={"split": "all", "index": 1}).json() == {"task": small}
    assert http_post(f"{url}/mcpyard/task_range", json={"split": "all", "start": 1}).json()["tasks"] == [
        small
    ]

    for wrong in ({}, 7, {"split": "all", "start": "1"}):
        assert http_post(f"{url}/mcpyard/task_range", json=wrong).status_code == 400
    assert "/ws" in http_post(f"{url}/reset").json()["detail"]
    assert http_get(f"{url}/ws").status_code == 426


CLASH = """
from mcpyard import Context, Environment

env = Environment("clash", schema="CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT)")

@env.tool
def end_turn(ctx: Context) -> None:
    "Has the wrong name."
"""


def test_a_tool_named_end_turn_is_refused():
    Path("clash.py").write_text(CLASH)
    Path("t.toml").write_text(SMALL.replace('"items"\n', '"clash.py"\n', 1).replace("tools =", "# "))
    with pytest.raises(InputError, match="Rename it"), openenv("t.toml"):
        pass


def test_a_foreign_origin_or_host_is_refused(url):
    tried = [{}, {"host": "evil.example"}, {"origin": "http://evil.example"}, {"origin": "null"}]
    assert [http_get(f"{url}/health", headers=h).status_code for h in tried] == [200, 421, 403, 403]
    with pytest.raises(InvalidStatus, match="403"), trainer(url, origin="http://evil.example"):
        pass
    with (
        socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as rebound,
        pytest.raises(InvalidStatus, match="421"),
    ):
        connect("ws://evil.example/ws", sock=rebound)


@pytest.mark.e2e
def test_beyond_loopback_it_needs_a_secret():
    refused = mcpyard("serve", "tidy", "--openenv", "--host", "127.0.0.2")
    assert (refused.returncode, "MCPYARD_SECRET" in refused.stderr) == (2, True)
    assert "too short" in mcpyard("serve", "tidy", "--openenv", env={"MCPYARD_SECRET": "abc"}).stderr


def test_with_a_secret_only_the_health_page_is_open(monkeypatch):
    monkeypatch.setenv("MCPYARD_SECRET", SECRET)
    with openenv("tidy") as url:
        assert [http_get(url + path).status_code for path in ("/health", "/schema")] == [200, 401]
        with (
            pytest.raises(InvalidStatus, match="401"),
            trainer(url, additional_headers={"authorization": "Bearer é"}),
        ):
            pass
        with trainer(url, additional_headers={"authorization": f"Bearer {SECRET}"}) as client:
            assert client.send("reset")["done"] is False


SLOW = """
import os, time
from mcpyard import Context
from mcpyard.env_server.bundled.items import env

@env.tool
def where(ctx: Context) -> int:
    "The process that runs the tools."
    time.sleep(0.2)
    return os.getpid()
"""


@pytest.mark.e2e
def test_with_a_sandbox_named_tools_run_there_and_answers_keep_their_order():
    Path("slow.py").write_text(SLOW)
    Path("t.toml").write_text(SMALL.replace('"items"\n', '"slow.py"\n', 1).replace("tools =", "# "))
    with openenv_command("t.toml", "--sandbox", "process") as url, trainer(url) as client:
        rewards = []
        for item in ("bolt", "nut"):
            client.send("reset")
            assert client.call("items_add_item", item=item)["observation"]["result"]["data"] == {"count": 1}
            for message in ('{"type": "step", "data": {"tool_name": "where"}}', "{"):
                client.socket.send(message)
            where, refusal = (json.loads(client.socket.recv(PATIENCE))["data"] for _ in range(2))
            assert "--openenv" not in processes()[where["observation"]["result"]["data"]["result"]][1]
            assert refusal["code"] == "INVALID_JSON"
            rewards.append(client.call("end_turn")["reward"])
        client.send("reset")  # Stopping the server must end a live episode too.
    assert rewards == [1, 0]


@pytest.mark.e2e
def test_a_sandboxed_episode_has_the_same_budget_and_the_options_hold():
    Path("t.toml").write_text(SMALL)
    options = ("--sandbox", "process", "--max-sessions", 1, "--idle-seconds", 600)
    with openenv_command("t.toml", *options) as url, trainer(url) as client:
        client.send("reset")
        assert "in use" in rpc(url, "openenv/session/create")["error"]["message"]
        assert_the_allow_list_and_the_budget_hold(client)


@pytest.mark.e2e
def test_a_call_that_kills_the_environment_gives_a_transport_error_and_cannot_void_the_episode():
    Path("dies.py").write_text(SLOW.replace("time.sleep(0.2)", "os._exit(1)"))
    Path("t.toml").write_text(SMALL.replace('"items"\n', '"dies.py"\n', 1).replace("tools =", "# "))
    with openenv_command("t.toml", "--sandbox", "process") as url, trainer(url) as client:
        client.send("reset")
        assert client.call("where")["observation"]["error"]["error_type"] == "transport_error"
        end = client.call("end_turn")
        assert (end["done"], end["reward"], end["metadata"]["status"]) == (True, 0, "failed")

        client.send("reset")
        client.call("items_add_item", item="bolt")
        assert client.call("end_turn")["reward"] == 1


@pytest.mark.e2e
def test_a_task_with_faults_meets_them_beside_one_that_runs_in_process():
    Path("t.toml").write_text(SMALL + 'faults = [{ kind = "lost_reply" }]')
    with openenv("t.toml", "tidy") as url, trainer(url) as client:
        client.send("reset", task="t")
        assert client.call("items_add_item", item="bolt")["observation"]["error"] is not None
        assert client.call("end_turn")["reward"] == 1  # Only the reply was lost.

        client.send("reset", task="tidy")
        for tool, arguments in SOLUTION:
            assert client.call(tool, **arguments)["observation"]["error"] is None
        assert client.call("end_turn")["reward"] == 1


@pytest.mark.e2e
def test_a_foreign_server_starts_afresh_for_each_episode():
    tool, arguments = SOLVE
    with openenv(task_with()) as url, trainer(url) as client:
        client.send("reset")
        listed = [each["name"] for each in client.send("step", type="list_tools")["observation"]["tools"]]
        assert (tool in listed, "dump" in listed) == (True, False)
        assert client.call(tool, **arguments)["observation"]["error"] is None
        assert client.call("end_turn")["reward"] == 1

        client.send("reset")
        assert client.call("end_turn")["reward"] == 0


CLIENTS = """
import json, sys
from openenv.core.env_server.mcp_types import CallToolAction
from openenv.core.generic_client import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient

url, solution, seen = sys.argv[1], json.loads(sys.argv[2]), []
for calls in (solution, solution[:2]):
    with GenericEnvClient(base_url=url).sync() as env:
        assert "bolt" in env.reset(split="all", index=0).observation["metadata"]["prompt"]
        for tool, arguments in calls:
            env.step({"type": "call_tool", "tool_name": tool, "arguments": arguments})
        seen.append(env.step({"type": "call_tool", "tool_name": "end_turn", "arguments": {}}).reward)
    with MCPToolClient(base_url=url).sync() as env:
        assert "bolt" in env.reset().observation.metadata["prompt"]
        assert "end_turn" in [tool.name for tool in env.list_tools()]
        for tool, arguments in calls:
            env.call_tool(tool, **arguments)
        seen.append(env.step(CallToolAction(tool_name="end_turn", arguments={})).reward)
    with MCPToolClient(base_url=url).sync() as env:
        for tool, arguments in calls:
            env.call_tool(tool, **arguments)
        seen.append(env.call_tool("end_turn")["reward"])
print(seen)
"""


def run_peer(*argv):
    quiet = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_OFFLINE": "1", "HOME": ".", "PATH": os.defpath}
    done = subprocess.run(argv, capture_output=True, text=True, env=quiet, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.e2e
def test_openenvs_own_clients_finish_good_and_bad_episodes_and_the_manuals_loop(url):
    [loop] = re.findall(
        r'```python title="rollout.py"\n(.*?)```', (ROOT / "docs/exports.md").read_text(), re.S
    )
    printed = run_peer(peer("openenv") / "python", "-c", loop + CLIENTS, url, json.dumps(SOLUTION))
    assert json_lines(printed) == [1, [1, 1, 1, 0, 0, 0]]


@pytest.mark.e2e
def test_openenv_validates_the_server(url):
    assert (
        json.loads(run_peer(peer("openenv") / "openenv", "validate", "--url", url, "--json"))["passed"]
        is True
    )


def test_a_task_that_expects_its_solutions_state_is_rewarded_by_that():
    task = load_tasks(["tidy"])[0].model_copy(update={"expect": [], "expect_solution": True})
    with openenv(task) as url, trainer(url) as each:
        for calls, reward in [(SOLUTION[::-1], 1), (SOLUTION[:2], 0)]:
            each.send("reset")
            for tool, arguments in calls:
                each.call(tool, **arguments)
            assert each.call("end_turn")["reward"] == reward


def test_a_suites_splits_are_served_and_a_wrong_instance_starts_no_episode():
    write_families(names=("one", "two"), count=5000, more=only_in("two-0002", "keys['seed'] = {'itmes': []}"))
    splits = 'splits = { train = ["shop.py:one"], test = ["shop.py:two"] }'
    Path("suite.toml").write_text(f'suite = "shop"\nversion = "1"\n{splits}')
    said = []
    with openenv("suite.toml", notify=said.append) as url, trainer(url) as client:
        assert http_post(f"{url}/mcpyard/num_tasks", json={"split": "train"}).json() == {"num_tasks": 5000}
        client.send("reset", split="test", index=4999)
        assert client.send("state")["task"] == "two-5000"

        assert client.send("reset", task="two-0002")["code"] == "FACTORY_ERROR"
        assert client.call("end_turn")["code"] == "SESSION_ERROR"
    assert "there is no table 'itmes'" in said[0]
