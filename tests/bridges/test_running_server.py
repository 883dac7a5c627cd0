"""A server that is already running: its secrets, its turns, its reset, its sessions and its outages."""

import asyncio
import re
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from notes_server import TOKEN, notes_server

from mcpyard import InputError
from mcpyard.agent.nop import Nop
from mcpyard.bridges import running_server
from mcpyard.bridges.tables import as_table, hash_tables
from mcpyard.errors import PermanentError, YardError
from mcpyard.runner.episode import run_episode
from mcpyard.runner.job import Job
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from foreign_tasks import opened, played, task_with
from support import cli, json_lines, mcpyard, need_bwrap

pytestmark = pytest.mark.e2e

EMPTY = hash_tables({"notes": as_table([])}, {})
ADD = ("add", {"text": "a"})
FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MCPYARD_SECRET_NOTES", TOKEN)
    with notes_server() as running:
        yield running


def task_on(server, keys=None, **task_keys):
    environment = {
        "url": server.url,
        "headers": {"Authorization": "Bearer ${MCPYARD_SECRET_NOTES}"},
        "seed": {"calls": [{"tool": "clear"}], "hash": EMPTY},
        "state": {"calls": [{"tool": "dump"}]},
        "hide": ["clear", "dump"],
    }
    expect = [{"added": "notes", "row": {"value": "a"}}]
    return task_with(environment | (keys or {}), expect=expect, **task_keys)


def read_by_command(server):
    command = [sys.executable, "-S", "-c", FETCH, server.url.replace("/mcp", "/dump")]
    return {"state": {"command": command}, "hosts": [f"127.0.0.1:{server.server_port}"]}


def test_parallel_episodes_take_turns_and_the_secret_is_in_no_record(server):
    need_bwrap()
    solution = [{"tool": "add", "arguments": {"text": "a"}}, {"tool": "whoami"}]
    task_on(server, read_by_command(server), solution=solution)
    done = mcpyard("run", "t.json", "--attempts", "3", "--jobs", "3", "--json", "--output", "run")
    lines = json_lines(done.stdout)
    assert [(line["status"], line["reply"]) for line in lines] == [
        ("passed", "Bearer [$MCPYARD_SECRET_NOTES]")
    ] * 3
    saved = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert TOKEN not in saved.decode(errors="replace") + done.stderr
    assert server.sessions == set()


async def test_another_run_waits_for_the_open_episode(server, monkeypatch):
    refused = asyncio.Event()
    try_to_lock = running_server._try_to_lock

    def watched(descriptor):
        return try_to_lock(descriptor) or refused.set()

    monkeypatch.setattr(running_server, "_try_to_lock", watched)
    async with opened(task_on(server)) as episode:
        await episode.call(*ADD)
        other = asyncio.create_task(played(task_on(server), ADD))
        await refused.wait()
        with pytest.raises(PermanentError, match="one episode at a time"):
            await episode.run.episode(episode.task).__aenter__()
        first = await episode.finish()
    assert (first.status, (await other).status) == ("passed", "passed")


def test_two_open_episodes_and_ray_are_refused(server):
    task = task_on(server)
    Path("u.json").write_text(Path("t.json").read_text())
    refused = cli("serve", "t.json", "u.json")
    assert (refused.returncode, "one episode at a time" in refused.stderr) == (2, True), refused
    with pytest.raises(InputError, match="Drop --ray"):
        asyncio.run(Job([task], Nop(), ray="local").run())


async def test_the_hash_is_asked_for_and_a_reset_that_leaves_something_is_never_scored(server):
    with pytest.raises(InputError, match=re.escape(f'seed.hash = "{EMPTY}"')):
        await played(task_on(server, {"seed": {"calls": [{"tool": "clear"}]}}))

    task = task_on(server)
    async with Runtime(Providers.plain_processes()) as runtime:
        async with runtime.episode(task) as episode:
            await episode.call("add", {"text": "indelible"})
        result = await run_episode(runtime, task, Nop())
    assert (result.status, "another hash" in result.reasons[0]) == ("error", True)
    with pytest.raises(InputError, match="notes: 1"):
        await played(task)


async def test_a_secret_that_is_missing_or_refused_is_named_and_not_shown(server, monkeypatch):
    for value, words in (("", "MCPYARD_SECRET_NOTES is not set"), ("a\nb", "is not printable")):
        monkeypatch.setenv("MCPYARD_SECRET_NOTES", value)
        with pytest.raises(InputError, match=words):
            await played(task_on(server))

    monkeypatch.setenv("MCPYARD_SECRET_NOTES", "wrong-token")
    async with Runtime(Providers.plain_processes()) as runtime:
        result = await run_episode(runtime, task_on(server), Nop())
    assert (result.status, "HTTP 401" in result.reasons[0]) == ("error", True)


async def test_https_needs_a_certificate_that_the_machine_trusts(monkeypatch):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    monkeypatch.setenv("MCPYARD_SECRET_NOTES", TOKEN)

    with notes_server(tls) as server:
        task = task_on(server, {"url": server.url.replace("http:", "https:")})
        with pytest.raises(YardError, match="CERTIFICATE_VERIFY_FAILED"):
            await played(task, ADD)
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert.pem").absolute()))
        assert (await played(task, ADD)).status == "passed"


async def test_an_expired_session_is_renewed_and_the_call_runs_once(server):
    async with opened(task_on(server)) as episode:
        server.sessions.clear()
        await episode.call(*ADD)
        server.sessions.clear()
        assert (await episode.finish()).status == "passed"


@pytest.mark.parametrize("is_at_once", [False, True])
async def test_state_that_goes_with_its_session_is_an_error(server, is_at_once):
    def forget():
        server.sessions.clear()
        server.notes.clear()

    if is_at_once:
        server.after_add = forget
    async with opened(task_on(server)) as episode:
        await episode.call(*ADD)
        forget()
        result = await episode.finish()
    assert (result.status, "session expired" in result.reasons[0]) == ("error", True)


async def test_a_session_that_ends_with_another_status_than_404_is_an_error(server):
    server.unknown_session_status = 400
    async with opened(task_on(server, read_by_command(server))) as episode:
        server.sessions.clear()
        assert (await episode.call(*ADD)).failed
        assert (await episode.finish()).status == "error"


@pytest.mark.parametrize("status", [500, 503])
async def test_a_call_that_meets_an_outage_is_an_error(server, status):
    async with opened(task_on(server)) as episode:
        server.statuses.append(status)
        await episode.call(*ADD)
        result = await episode.finish()
    assert (result.status, result.retryable, str(status) in result.reasons[0]) == ("error", True, True)


async def test_an_agent_that_provokes_an_outage_gets_no_retry(server):
    result = await played(task_on(server), ("add", {"text": "wrong"}), ("add", {"text": "too much"}))
    assert (result.status, result.retryable, "HTTP 429" in result.reasons[0]) == ("error", False, True)


async def test_an_agent_that_uses_up_a_rate_limit_gets_no_retry(server):
    async with opened(task_on(server)) as episode:
        server.after_add = lambda: server.statuses.extend([429] * 100)
        await episode.call(*ADD)
        result = await episode.finish()
    assert (result.status, result.retryable, "HTTP 429" in result.reasons[0]) == ("error", False, True)


@pytest.mark.parametrize(("status", "later_status"), [(503, "failed"), (502, "error"), (504, "error")])
async def test_no_episode_follows_a_call_that_a_proxy_gave_up_on(server, status, later_status):
    task = task_on(server)
    async with Runtime(Providers.plain_processes()) as runtime:
        async with runtime.episode(task) as episode:
            server.statuses.append(status)
            await episode.call(*ADD)
            first = await episode.finish()
        later = await run_episode(runtime, task, Nop())
    assert (first.status, later.status) == ("error", later_status)


async def test_no_episode_follows_a_call_that_never_ended(server):
    task = task_on(server, limits={"seconds": 1, "call_seconds": 1})
    async with Runtime(Providers.plain_processes()) as runtime:
        async with runtime.episode(task) as episode:
            await episode.call("hang", {})
            hung = await episode.finish()
        later = await run_episode(runtime, task, Nop())
    assert (hung.status, hung.retryable) == ("error", False)
    assert "may still be running" in later.reasons[0]
