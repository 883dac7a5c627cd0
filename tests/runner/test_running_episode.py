"""`runtime.episode(task)`, which must behave the same in this process and behind the gateway."""

import asyncio
import errno
import socket
import threading
from unittest.mock import Mock

import httpx
import pytest
from deployments import item_store, plain_runtime
from mcp import Client

from mcpyard import InputError, Task, YardError, load_task
from mcpyard.faults import Fault
from mcpyard.grader.scoring import grade_episode
from mcpyard.interfaces import AgentAnswer
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

TIDY = load_task("tidy")


@pytest.fixture(params=["in process", pytest.param("sandboxed", marks=pytest.mark.e2e)])
async def runtime(request):
    async with Runtime(Providers.plain_processes(), in_process=request.param == "in process") as runtime:
        yield runtime


async def test_an_episode_is_called_and_graded(runtime):
    async with runtime.episode(TIDY, agent_name="me", attempt=2) as episode:
        assert (await episode.call("items_remove_item", {"item": "anvil"})).failed
        episode.record(TIDY.prompt, AgentAnswer(await episode.play(TIDY.script)))
        result = await episode.finish()
    assert (result.status, result.agent, result.attempt, result.ending) == ("passed", "me", 2, "replied")
    assert [call.outcome for call in result.calls] == ["tool_error", "ok", "ok", "ok"]
    assert [len(call.changes) for call in result.calls] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("reply", "is_on_the_loop"), [("42", True), ("1, " * 5000 + "42", False)], ids=["short", "long"]
)
async def test_a_long_reply_is_graded_off_the_loop_that_serves_other_episodes(
    monkeypatch, reply, is_on_the_loop
):
    threads = []

    def grade(*arguments, **keywords):
        threads.append(threading.current_thread())
        return grade_episode(*arguments, **keywords)

    monkeypatch.setattr("mcpyard.runner.running_episode.grade_episode", grade)
    task = Task(
        prompt="Add a bolt.", environment="items", expect=[{"added": "items"}], reply=[{"number": 42}]
    )
    async with item_store() as store, plain_runtime() as run, run.episode(task, deployment=store) as episode:
        await episode.call("items_add_item", {"item": "bolt"})
        episode.record(task.prompt, AgentAnswer(reply))
        assert (await episode.finish()).status == "passed"
    assert [thread is threading.current_thread() for thread in threads] == [is_on_the_loop]


async def cannot_connect(_):
    raise OSError(errno.EMFILE, "Too many open files")


async def hangs_up(_):
    """Imitate a server on uvloop that has no descriptor left. It accepts a connection only to close it."""
    ours, theirs = socket.socketpair()
    theirs.close()
    return await asyncio.open_connection(sock=ours)


def cuts_its_answer(content_type):
    async def dial(_):
        reader = asyncio.StreamReader()
        reader.feed_data(
            b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: 99\r\n\r\ncut" % content_type
        )
        reader.feed_eof()
        return reader, Mock(asyncio.StreamWriter)

    return dial


@pytest.mark.parametrize(
    ("dial", "cause"),
    [
        (cannot_connect, "Too many open files"),
        (hangs_up, "Broken pipe"),
        (cuts_its_answer(b"application/json"), "closed"),
        (cuts_its_answer(b"text/event-stream"), "closed"),
    ],
)
@pytest.mark.parametrize("faults", [[], [Fault(kind="lost_reply")]], ids=["relayed", "withheld"])
async def test_a_call_that_a_live_environment_never_answers_is_an_error_with_no_second_try(
    dial, cause, faults
):
    task = TIDY.model_copy(update={"faults": faults})
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_items"}}
    async with item_store() as store, plain_runtime() as run:
        store._worker.sandbox.dial = dial
        async with run.episode(task, deployment=store) as episode, httpx.AsyncClient() as client:
            with pytest.raises(httpx.TransportError):
                await client.post(await episode.url(), json=call)
            result = await episode.finish()
    assert (result.status, result.score, result.retryable) == ("error", None, False)
    assert "A request was lost" in result.reasons[0]
    assert cause in result.reasons[0]


async def test_the_call_rules_are_the_same_everywhere(runtime):
    task = TIDY.model_copy(update={"tools": ["list_items"], "limits": {"calls": 2}, "solution": None})
    async with runtime.episode(task) as episode:
        assert [tool["name"] for tool in (await episode.listing()).tools] == ["list_items"]
        forbidden = await episode.call("items_add_item", {"item": "a"})
        replies = [await episode.call("list_items", {}) for _ in range(20)]
        assert episode.is_exhausted
        result = await episode.finish()
    assert forbidden.text == "Unknown tool: items_add_item"
    assert [reply.failed for reply in replies] == [False] + [True] * 19
    assert replies[1].text == "The budget of 2 tool calls is used up."
    assert [call.outcome for call in result.calls] == ["refused", "ok"] + ["refused"] * 11
    assert result.ending == "out_of_calls"


async def test_a_wrong_name_is_refused_before_anything_runs(runtime):
    with pytest.raises(InputError, match="Did you mean 'items'"):
        await runtime.prepare([TIDY.model_copy(update={"expect": [{"added": "itmes"}]})])


async def test_only_an_episode_behind_the_gateway_has_a_url(runtime):
    async with runtime.episode(TIDY) as episode:
        if not episode.state.facts:
            with pytest.raises(YardError, match="no URL"):
                await episode.url()
            return
        async with Client(await episode.url()) as client:
            await client.call_tool("items_add_item", {"item": "bolt"})
        assert [change.after["name"] for change in (await episode.finish()).changes] == ["bolt"]


async def test_an_episode_does_not_open_on_a_misspelt_name(runtime):
    task = TIDY.model_copy(update={"calls": [{"tool": "items_remove_itme", "count": 0}]})
    with pytest.raises(InputError, match="Did you mean 'items_remove_item'"):
        async with runtime.episode(task):
            pass
