"""Faults in a task: what the agent meets, what the store gets and what the record says."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from deployments import item_store, plain_runtime

from mcpyard import InputError, Task, jsonrpc, load_task
from mcpyard.gateway.stdio import relay_stdio

from support import PATIENCE, cli, http_post, serving

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
INITIALIZE = jsonrpc.request(0, "initialize", HELLO)
HEAD = (
    'prompt = "Add a bolt."\nenvironment = "items"\nexpect = [{ added = "items", row = { name = "bolt" } }]\n'
)


def call(tool="items_add_item", **arguments):
    return jsonrpc.request(1, "tools/call", {"name": tool, "arguments": arguments})


@asynccontextmanager
async def episode(*faults):
    """Open an episode with faults. `post` reaches it, and afterwards it has a `result` and item `names`."""
    task = Task(prompt="x", environment="items", faults=list(faults))
    ended = asyncio.Queue()
    async with (
        item_store() as store,
        plain_runtime() as runtime,
        runtime.episode(task, deployment=store, on_call=ended.put_nowait) as running,
    ):
        url = await running.url()
        it = SimpleNamespace(url=url, ended=ended, post=partial(post, url))
        yield it
        it.result = await running.finish()
        it.names = [change.after["name"] for change in it.result.changes]


async def post(url, body, **more):
    async with httpx.AsyncClient(timeout=PATIENCE, verify=False) as http:  # Loading certificates is slow.
        return await http.post(url, json=body, **more)


@pytest.mark.parametrize(
    ("fault", "status", "body", "outcome", "applied"),
    [
        ({"kind": "delay", "seconds": 0.05}, 200, "count", "ok", True),
        ({"kind": "http_status", "status": 429, "retry_after": 7}, 429, "Too Many", "protocol_error", False),
        ({"kind": "http_status", "status": 502, "applied": True}, 502, "Bad Gateway", "protocol_error", True),
        (
            {"kind": "rpc_error", "code": 7, "message": "No"},
            200,
            '"code":7,"message":"No"',
            "protocol_error",
            False,
        ),
        ({"kind": "tool_error"}, 200, '"isError":true', "tool_error", False),
        ({"kind": "stream_end"}, 200, ": working\n\n", "unanswered", False),
        ({"kind": "stream_end", "applied": True}, 200, ": working\n\n", "unanswered", True),
        ({"kind": "cut"}, None, "", "unanswered", False),
        ({"kind": "lost_reply"}, None, "", "unanswered", True),
    ],
)
async def test_a_fault_strikes_once_and_is_marked(fault, status, body, outcome, applied):
    async with episode(fault) as it:
        if status:
            response = await it.post(call(item="struck"))
            assert response.status_code == status and body in response.text
            assert response.headers.get("retry-after") == ("7" if status == 429 else None)
        else:
            with pytest.raises(httpx.RemoteProtocolError):
                await it.post(call(item="struck"))
        await it.post(call(item="spared"))
    struck, spared = it.result.calls
    assert it.names == ["struck"] * applied + ["spared"]
    assert (struck.fault, struck.outcome, len(struck.changes)) == (fault["kind"], outcome, applied)
    assert (spared.fault, spared.outcome) == (None, "ok")
    assert struck.seconds >= fault.get("seconds", 0) - 0.002


async def test_faults_count_the_calls_of_their_tool_and_the_first_listed_wins():
    adding = {"kind": "tool_error", "tool": "items_add_item", "call": 2, "times": 2}
    async with episode(adding, {"kind": "rpc_error", "call": 3, "times": 2}) as it:
        for body in (
            call(item="a"),
            call("list_items"),
            call(item="b"),
            call("list_items"),
            *[call(item="c")] * 2,
        ):
            await it.post(body)
    assert [each.fault for each in it.result.calls] == [
        None,
        None,
        "tool_error",
        "rpc_error",
        "tool_error",
        None,
    ]
    assert it.names == ["a", "c"]


@pytest.mark.parametrize("fault", [{"kind": "hang"}, {"kind": "delay", "seconds": 3600}])
async def test_a_held_call_never_runs_once_its_client_or_its_episode_has_gone(fault):
    async with episode(fault | {"times": 2}) as it:
        posts = [asyncio.create_task(it.post(call(item="a"))) for _ in range(3)]
        _, (leaving, staying) = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        assert (await it.ended.get()).outcome == "ok"
        assert (await it.ended.get()).error == "The client left first."
    with pytest.raises(httpx.RemoteProtocolError):
        await staying
    assert it.names == ["a"] and "The episode ended first." in [each.error for each in it.result.calls]


async def test_an_expired_session_stays_expired_and_a_new_one_works():
    async with episode({"kind": "expired_session"}) as it:
        old = {"mcp-session-id": (await it.post(INITIALIZE)).headers["mcp-session-id"]}
        for body in (call(item="a"), {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}):
            assert (await it.post(body, headers=old)).status_code == 404
        new = {"mcp-session-id": (await it.post(INITIALIZE)).headers["mcp-session-id"]}
        await it.post(call(item="b"), headers=new)
    assert it.names == ["b"] and [each.fault for each in it.result.calls] == ["expired_session", None]


async def test_over_stdio_every_struck_call_gets_an_error_and_no_session_expires():
    kinds = ["expired_session", "http_status", "stream_end", "lost_reply"]

    async def lines():
        for message in (INITIALIZE, *(call(item=kind) | {"id": kind} for kind in kinds)):
            yield json.dumps(message).encode()
            answers.append(json.loads(await written.get()))

    answers = []
    written = asyncio.Queue()
    async with episode(*({"kind": kind, "call": n} for n, kind in enumerate(kinds, 1))) as it:
        await relay_stdio(it.url, lines(), written.put_nowait)
    assert [answer["id"] for answer in answers if "error" in answer] == kinds[1:]
    assert it.names == ["expired_session", "lost_reply"]


@pytest.mark.parametrize(("key", "status"), [(', idempotency_key = "k"', "passed"), ("", "failed")])
async def test_a_script_that_repeats_a_lost_call_needs_a_key(key, status):
    step = f'[[solution]]\ntool = "items_add_item"\narguments = {{ item = "bolt"{key} }}\nmay_fail = true\n'
    Path("lost.toml").write_text(HEAD + 'faults = [{ kind = "lost_reply" }]\n' + step * 2)
    task = load_task("lost.toml")
    async with (
        item_store() as store,
        plain_runtime() as runtime,
        runtime.episode(task, deployment=store) as running,
    ):
        await running.play(task.script)
        result = await running.finish()
    assert (result.status, len(result.calls), result.ending) == (status, 2, "replied")


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ('kind = "cut"\nstatus = 500', "`status` doesn't go with `cut`. It goes with `http_status`."),
        ('kind = "rpc_error"\napplied = true', "`applied` doesn't go with `rpc_error`"),
        ('kind = "lost-reply"', "'lost_reply'"),
        ('kind = "delay"\nsecond = 1', "Did you mean 'seconds'?"),
    ],
)
def test_a_wrong_fault_is_refused(fault, says):
    Path("t.toml").write_text(f"{HEAD}[[faults]]\n{fault}")
    with pytest.raises(InputError, match=r"t\.toml:\d") as refusal:
        load_task("t.toml")
    assert says in str(refusal.value)


@pytest.mark.e2e
def test_a_misspelt_tool_is_refused_in_a_task_and_on_the_command_line():
    Path("t.toml").write_text(HEAD + 'faults = [{ kind = "cut", tool = "list_item" }]')
    for arguments in (["t.toml"], ["demo", "--fault", "cut,tool=list_item"]):
        done = cli("serve", *arguments, "--sandbox", "process")
        assert done.returncode == 2 and "Did you mean 'list_items'?" in done.stderr


@pytest.mark.e2e
def test_serve_adds_a_fault_to_a_task():
    with serving("demo", "--sandbox", "process", "--fault", "http_status,status=502,applied=true") as (
        url,
        verdict,
    ):
        assert http_post(url, json=call(item="vercel-review-complete")).status_code == 502
        assert http_post(url, json=call("list_items")).status_code == 200
        assert verdict()["status"] == "passed"
