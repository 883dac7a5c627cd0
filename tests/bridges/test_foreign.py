"""Someone else's server as a task's environment, on a server of our own making that can misbehave."""

import os
import signal
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError
from mcp.client.sse import sse_client

from mcpyard import InputError, Task, load_task
from mcpyard.agent.nop import Nop
from mcpyard.bridges import foreign, foreign_session
from mcpyard.bridges.openenv.served_tasks import ServedTasks
from mcpyard.bridges.openenv.session import TrainerSession
from mcpyard.runner.episode import run_episode
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers, SandboxChoice
from mcpyard.waiting import within

from foreign_tasks import EXPECT, LEDGER, SOLVE, opened, played, refusal, task_with
from support import PATIENCE, agent_command, cli, need_bwrap, run_one

pytestmark = pytest.mark.e2e


async def visited(task, visit, mode="auto"):
    """Return the result of an episode whose agent is a function of an MCP client."""
    async with opened(task) as episode:
        url = await episode.url()
        client = Client(sse_client(url), mode="legacy") if mode == "sse" else Client(url, mode=mode)
        async with client:
            await visit(client)
        return await episode.finish()


@pytest.mark.parametrize("mode", ["auto", "legacy", "sse"])
async def test_the_solution_passes_and_each_call_has_its_own_effect(mode):
    async def visit(client):
        assert "dump" not in [tool.name for tool in (await client.list_tools()).tools]
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("dump")
        assert (await client.read_resource("note://1")).contents[0].text == "hello"
        await client.call_tool("sql", {"query": "UPDATE notes SET body = 'newer'"})
        await client.call_tool(*SOLVE)

    result = await visited(task_with(), visit, mode)
    assert (result.status, result.reasons) == ("passed", [])
    effects = [(call.step, [c.after["body"] for c in call.changes]) for call in result.calls]
    assert effects == [(None, []), (1, ["newer"]), (2, ["new"])]
    assert [(c.before["body"], c.after["body"]) for c in result.changes] == [("old", "new")]


@pytest.mark.parametrize(
    ("tool", "arguments", "table"),
    [
        ("write", {"path": ".hidden", "text": ""}, "files"),
        ("write", {"path": "a.txt", "text": "b"}, "files"),
        ("link", {"path": "b", "to": "."}, "files"),
        ("write_at_exit", {"path": "late"}, "files"),
        ("sql", {"query": "CREATE INDEX extra ON notes (body)"}, "sqlite_schema"),
        ("tag", {"name": {"nested": [1]}}, "tags"),
        ("remember", {"owner": "eve"}, "owner"),
        ("remember", {"unheard_of": [1]}, "unheard_of"),
        ("crash", {}, "(server)"),
        ("kill_sandbox_at_exit", {}, "(server)"),
        ("corrupt", {}, "(server)"),
        ("forget_how_to_dump", {}, "(server)"),
    ],
)
async def test_no_change_is_hidden_and_no_breakage_voids_the_episode(tool, arguments, table):
    result = await played(task_with(), SOLVE, (tool, arguments))
    assert (result.status, result.score) == ("failed", 0)
    assert {change.table for change in result.changes} == {"notes", table}


async def test_a_sandbox_that_is_killed_from_outside_is_an_error_even_after_a_call():
    need_bwrap()
    providers = await SandboxChoice.of("bwrap").providers(trusted=True, notify=print)
    async with Runtime(providers) as runtime, runtime.episode(task_with()) as episode:
        await episode.call(*SOLVE)
        episode.state._session.sandbox.box._process.kill()
        await within(PATIENCE, episode.state.lost.wait())
        result = await episode.finish()
    assert (result.status, result.retryable) == ("error", True)
    assert "killed from outside" in result.reasons[0]


async def test_a_server_that_dies_by_itself_after_a_call_is_an_error():
    async with opened(task_with()) as episode:
        await episode.call(*SOLVE)
        os.kill(episode.state._session.backend.seeded.process.pid, signal.SIGKILL)
        await within(PATIENCE, episode.state.lost.wait())
        result = await episode.finish()
    assert (result.status, result.retryable) == ("error", True)
    assert "don't do that to a fresh one" in result.reasons[0]


async def test_a_server_that_hangs_by_itself_is_an_error():
    async with opened(task_with(limits={"seconds": PATIENCE})) as episode:
        session = episode.state._session
        await episode.call("tag", {"name": "connects"})
        os.kill(session.backend.seeded.process.pid, signal.SIGSTOP)
        session._request_seconds = 0.1
        assert (await episode.call(*SOLVE)).failed
        session._request_seconds = PATIENCE
        result = await episode.finish()
    assert (result.status, result.retryable) == ("error", True)
    assert "never finished a call, and the agent's calls don't do that" in result.reasons[0]


OVER_SSE = LEDGER | {"command": [*LEDGER["command"], "{port}"], "url": "http://127.0.0.1:{port}/sse"}
INVALID_ANSWERS = [
    '"result": null',
    '"result": []',
    '"jsonrpc": "2.0"',  # It has neither a result nor an error.
    '"error": "not an object"',
    '"error": {"message": "no code"}',
    '"result": {"content": [{"type": "text", "text": "a raw\ttab"}]}',
    '"result": {"content": [], "structuredContent": {"a": ' + "[" * 230 + "]" * 230 + "}}",
]


@pytest.mark.parametrize("server", [LEDGER, OVER_SSE], ids=["stdio", "sse"])
async def test_an_invalid_answer_fails_its_call_and_not_the_agent(server):
    async def visit(client):
        for fields in INVALID_ANSWERS:
            with pytest.raises(MCPError, match="not valid MCP"):
                await client.call_tool("respond_with", {"fields": fields})
        await client.call_tool(*SOLVE)

    result = await visited(task_with(server, limits={"seconds": PATIENCE}), visit)
    assert (result.status, result.score) == ("passed", 1)


@pytest.mark.parametrize("server", [LEDGER, OVER_SSE], ids=["stdio", "sse"])
async def test_a_long_answer_reaches_the_agent(server):
    async def visit(client):
        long = await client.call_tool("long_text")
        assert long.content[0].text.count("a") == 2**21
        await client.call_tool(*SOLVE)

    result = await visited(task_with(server, limits={"seconds": PATIENCE}), visit)
    assert (result.status, result.score) == ("passed", 1)


def test_a_secret_that_the_server_logs_is_in_no_record(monkeypatch):
    monkeypatch.setenv("MCPYARD_SECRET_KEY", "s3cret-0123456789")
    seed = LEDGER["seed"] | {"command": ["sh", "-c", "echo using $KEY >&2"]}
    task_with(LEDGER | {"env": {"KEY": "${MCPYARD_SECRET_KEY}"}, "seed": seed})
    assert cli("run", "t.json", "--agent", "nop", "--sandbox", "process", "--output", "run").returncode == 1
    saved = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert b"using [$MCPYARD_SECRET_KEY]" in saved
    assert b"s3cret" not in saved


async def test_a_schema_without_a_type_is_mended_and_an_invalid_one_is_named():
    async with opened(task_with(LEDGER | {"env": {"SCHEMA": "{}"}})) as episode:
        assert (await episode.listing()).tools[-1]["inputSchema"] == {"type": "object"}
    async with Runtime(Providers.plain_processes()) as runtime:
        result = await run_episode(runtime, task_with(LEDGER | {"env": {"SCHEMA": '{"required": 1}'}}), Nop())
    assert (result.status, result.retryable) == ("error", False)
    assert "tool 'corrupt' is not valid MCP, at `inputSchema.required`" in result.reasons[0]


async def test_the_state_comes_from_a_command_and_a_resource_without_the_excluded_paths():
    count = "import json, os; print(json.dumps(dict(names=os.listdir('kept'))))"
    server = LEDGER | {
        "seed": {"command": ["mkdir", "kept", "{state}/cache"]},
        "state": {
            "command": [sys.executable, "-S", "-c", count],
            "resources": {"memo": "note://1"},
            "files": ".",
            "exclude": ["cache", "*.log", "ledger.db*"],
        },
    }
    writes = [("write", {"path": path, "text": ""}) for path in ("cache/a", "kept/b.log", "memo")]
    result = await played(task_with(server, expect=[]), *writes)
    assert [(change.table, change.kind) for change in result.changes] == [
        ("files", "added"),
        ("memo", "changed"),
        ("names", "added"),
    ]


async def test_the_state_folder_is_filled_into_the_tasks_calls_and_only_the_agents_path_arguments():
    seed = {"calls": [{"tool": "write", "arguments": {"path": "{state}/a", "text": "<p>{state}</p>"}}]}
    server = LEDGER | {"seed": seed, "path_arguments": ["path"]}
    result = await played(task_with(server, expect=[]), ("write", {"path": "{state}/a", "text": "{state}"}))
    assert [(c.before["text"], c.after["text"]) for c in result.changes] == [("<p>{state}</p>", "{state}")]


async def test_an_empty_cursor_does_not_end_the_list_of_tools():
    async with opened(task_with(LEDGER | {"env": {"CURSOR": ""}})) as episode:
        names = [tool["name"] for tool in (await episode.listing()).tools]
    assert (names[0], names[-1]) == ("sql", "corrupt")


async def test_a_task_made_in_memory_runs():
    task_with()
    result = await played(Task(name="made", prompt="p", environment=LEDGER, expect=EXPECT), SOLVE)
    assert (result.task, result.status) == ("made", "passed")


async def test_a_crash_through_a_resource_is_the_agents_too():
    async def visit(client):
        with pytest.raises(MCPError):
            await client.read_resource("note://crash")

    assert (await visited(task_with(expect=[]), visit)).score == 0


async def test_a_trainer_gets_its_reward_after_a_call_that_never_ends(monkeypatch):
    monkeypatch.setattr(foreign, "LAST_CALL_SECONDS", 0.1)
    monkeypatch.setattr(foreign_session, "LAST_CALL_SECONDS", 0.1)
    monkeypatch.setattr("mcpyard.bridges.openenv.session.CALL_SECONDS", 2)
    monkeypatch.setattr("mcpyard.bridges.state_sources.READ_SECONDS", 10 * PATIENCE)
    async with Runtime(Providers.plain_processes()) as runtime:
        session = TrainerSession(runtime, ServedTasks([task_with()]), print, needs_reset=False)
        hung = await session.call("hang", {})
        last = await within(PATIENCE, session.call("end_turn", {}))
    assert hung["observation"]["error"]["error_type"] == "transport_error"
    assert (last["observation"]["metadata"]["status"], last["reward"]) == ("failed", 0)


async def test_a_call_is_ended_at_the_tasks_limit_for_a_client_that_would_wait_for_ever():
    async def visit(client):
        await client.call_tool(*SOLVE)
        with pytest.raises(MCPError, match="never answered"):
            await client.call_tool("hang")

    result = await visited(task_with().model_copy(update={"limits": {"seconds": 1}}), visit)
    assert (result.score, "never finished a call" in result.reasons[0]) == (0, True)


@pytest.mark.parametrize("mode", ["auto", "legacy", "sse"])
async def test_a_call_that_never_ends_scores_0(monkeypatch, capfd, mode):
    monkeypatch.setattr(foreign, "LAST_CALL_SECONDS", 0.1)
    monkeypatch.setattr(foreign_session, "LAST_CALL_SECONDS", 0.1)

    async def visit(client):
        await client.call_tool(*SOLVE)
        with pytest.raises(MCPError):
            await client.call_tool("hang", read_timeout_seconds=2)

    result = await visited(task_with(), visit, mode)
    assert (result.score, "never finished a call" in result.reasons[0]) == (0, True)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"command": ["no-such-program"]}, "no-such-program"),
        ({"command": [sys.executable, "-c", "exit('no licence')"]}, "no licence"),
        ({"command": [sys.executable, "-c", "exit('no port')"], "url": "http://localhost:{port}"}, "no port"),
    ],
)
async def test_a_server_that_does_not_start_is_an_error(keys, words):
    async with Runtime(Providers.plain_processes()) as runtime:
        result = await run_episode(runtime, task_with(LEDGER | keys), Nop())
    assert (result.status, result.score) == ("error", None)
    assert words in result.reasons[0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"seed": {"calls": [{"tool": "sqll"}]}}, "seed.calls[1].tool: there is no tool 'sqll'"),
        ({"seed": {"calls": [{"tool": "sql"}]}}, "seed.calls: call 1 (sql) failed"),
        ({"hide": ["dmp"]}, "Did you mean 'dump'?"),
        ({"state": {"sqlite": "leger.db"}}, "no such file"),
        ({"state": {"files": "nope"}}, "it can't be read"),
        ({"state": {"calls": [{"tool": "now"}]}}, "changed although nobody called a tool"),
        ({"state": {"command": ["sh", "-c", "echo no psql >&2; exit 3"]}}, "status 3. Correct it. no psql"),
        ({"state": {"command": ["echo", "[]"]}}, "must print one JSON object"),
        ({"seed": {"hash": "0"}}, "seed.hash: the seeded state has another hash"),
        ({"tables": {"note": {"key": ["id"]}}}, "Did you mean 'notes'?"),
        ({"tables": {"notes": {"ignore": ["bdy"]}}}, "Did you mean 'body'?"),
    ],
)
async def test_a_mistake_that_only_the_running_server_shows_is_refused(keys, words):
    message = await refusal(LEDGER | keys)
    assert message.startswith("t.json:")
    assert words in message


async def test_misspelt_tables_columns_and_tools_are_refused():
    expect = [
        {"added": "note"},
        {"added": "files", "row": {"txt": ""}},
        {"added": "tags", "row": {"valu": ""}},
    ]
    ledger = LEDGER | {"tables": {"tags": {"columns": ["value"]}}}
    message = await refusal(ledger, expect=expect, solution=[{"tool": "dump"}], seed={"notes": []})
    for words in ("'notes'?", "'text'?", "'value'?", "no tool 'dump'", "under `environment.seed`"):
        assert words in message


async def test_an_ignored_column_is_not_state():
    ledger = LEDGER | {"state": {"calls": [{"tool": "now"}]}, "tables": {"clock": {"ignore": ["at"]}}}
    results = [await played(task_with(ledger, expect=[]), SOLVE) for _ in range(2)]
    assert {(result.status, result.state_hash) for result in results} == {("passed", results[0].state_hash)}


def test_in_its_sandbox_the_server_cannot_write_its_mounts_or_read_the_task_and_faults_apply():
    need_bwrap()
    faults = [{"kind": "http_status", "status": 503, "call": 1}]
    task_with(LEDGER | {"mounts": ["."]}, faults=faults, limits={"calls": 5})
    code = f"""
print(post(URL, dict(jsonrpc="2.0", id=1, method="tools/call", params=dict(name="crash")))[0])
print(call("write", path={str(Path("ledger.py").absolute())!r}, text="")["result"]["isError"])
print(call("read", path={str(Path("t.json").absolute())!r})["result"]["content"][0]["text"].count("expect"))
call("sql", **{SOLVE[1]})
"""
    line = run_one("t.json", "--sandbox", "bwrap", "--agent-cmd", agent_command(code))
    assert (line["status"], line["reply"].split()) == ("passed", ["503", "True", "0"])


async def test_a_list_that_comes_as_several_texts_is_refused():
    with pytest.raises(InputError, match="entries gave 2 texts"):
        await played(task_with(LEDGER | {"state": {"calls": [{"tool": "entries"}]}}))


async def test_a_seed_folder_keeps_its_programs_and_counts_in_the_checksum():
    Path("start/empty").mkdir(parents=True)
    Path("start/go.sh").touch(0o755)
    server = LEDGER | {"seed": LEDGER["seed"] | {"folder": "start"}}
    expect = [{"changed": "files", "where": {"path": "go.sh", "mode": "755"}, "to": {"text": "x"}}]
    result = await played(task_with(server, expect=expect), ("write", {"path": "go.sh", "text": "x"}))
    assert result.status == "passed", result.reasons
    checksums = {load_task("t.json").checksum}
    Path("start/go.sh").rename("start/run.sh")
    checksums.add(load_task("t.json").checksum)
    Path("ledger.py").write_text("# Another server.")
    assert len(checksums | {load_task("t.json").checksum}) == 3
    Path("start/link").symlink_to("empty")
    with pytest.raises(InputError, match="'link' in it is a link"):
        load_task("t.json")


def test_a_mount_shows_a_servers_files_only_if_it_names_them():
    need_bwrap()
    for name in ("data", "shared", "node_modules"):
        Path(name).mkdir()
        Path(name, "file").write_text("sqlite3")
    task_with(LEDGER | {"mounts": ["ledger.py", "data", "shared", "node_modules"]})
    Path("data/named").write_text("sqlite3")
    Path("pyvenv.cfg").touch()  # A task may lie in a virtual environment.
    search = ["t.json", "--agent-cmd", "sh -c 'grep -rls sqlite3 .'", "--sandbox", "bwrap"]
    assert "data (a file of a task's server)" in cli("run", *search, "--mount", ".").stderr
    line = run_one(*search, "--mount", "node_modules", "--mount", "shared", "--mount", "data/named")
    assert line["status"] == "failed", line["reasons"]
    assert sorted(line["reply"].split()) == ["./data/named", "./node_modules/file", "./shared/file"]
