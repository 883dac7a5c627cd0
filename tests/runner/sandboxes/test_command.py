"""The `command` provider, over a real sshd and over commands that pass their words on with no shell."""

import asyncio
import json
import os
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import ssh_server

from mcpyard import load_task
from mcpyard.errors import InputError, PermanentError
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.open_files import allow_many_open_files
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes import command
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.runner.sandboxes.command import RemoteCommand
from mcpyard.runner.sandboxes.config import Config, load_config
from mcpyard.runner.sandboxes.contract import ProviderContract
from mcpyard.runner.sandboxes.manager import SandboxManager

from support import ROOT, agent_command, cli, peer

e2e = pytest.mark.e2e


def provider_for(*words, isolates=False):
    return RemoteCommand(Config(command={"python": list(map(str, words)), "isolates": isolates}))


@asynccontextmanager
async def agent_sandbox(provider, grants=NO_GRANTS):
    manager = SandboxManager(Providers(provider, provider))
    try:
        yield await manager.start("agent", grants)
    finally:
        await manager.close()


async def output_of(sandbox, script):
    process = await sandbox.spawn(["sh", "-c", script], stdin=False)
    return (await process.channel.reader.read()).decode()


@pytest.fixture
def server(tmp_path):
    """An sshd that sees neither the test's folder nor mcpyard's core, so both must be sent."""
    with ssh_server.serving(hidden=[tmp_path, ROOT / "core"]) as started:
        yield started


@e2e
class TestOverSsh(ProviderContract):
    @pytest.fixture
    def provider(self, server):
        return provider_for(*server.ssh, sys.executable)


@e2e
def test_an_agents_own_files_go_with_it_over_ssh(server, monkeypatch):
    words = json.dumps([*server.ssh, sys.executable])
    Path("config.toml").write_text(f'[sandbox]\ndefault = "command"\n[command]\npython = {words}')
    monkeypatch.setenv("MCPYARD_CONFIG", "config.toml")
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\n[[expect]]\nadded = "items"')
    Path("data").mkdir()
    Path("data/name").write_text("a")
    Path("secret").write_text("secret")
    Path("data/link").symlink_to("../secret")
    prelude = (ROOT / "tests/helpers/agents/prelude.py").read_text()
    work = "call('items_add_item', item=open('data/name').read()); print(os.listdir('data'))"
    Path("agent.py").write_text(f"#!/usr/bin/env python3\n{prelude}{work}")
    Path("agent.py").chmod(0o755)
    arguments = ["run", "t.toml", "--agent-cmd", "./agent.py", "--mount", "data", "--json"]

    refused = cli(*arguments)
    assert refused.returncode == 2 and "isolates nothing" in refused.stderr
    line = json.loads(cli(*arguments, "--sandbox", "command").stdout)
    assert (line["status"], line["reply"]) == ("passed", "['name']")


@e2e
async def test_a_sandbox_that_is_said_to_isolate_gets_its_allowed_hosts_through_the_tunnel(server):
    own_network = ["bwrap", "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
    provider = provider_for(*server.ssh, *own_network, sys.executable, isolates=True)
    with socket.create_server(("127.0.0.1", 0)) as allowed:
        port = allowed.getsockname()[1]
        async with agent_sandbox(provider, Grants(hosts=(f"127.0.0.1:{port}",))) as sandbox:
            connect = f"import socket; socket.create_connection(('127.0.0.1', {port})); print('in')"
            assert await output_of(sandbox, f'python3 -c "{connect}"') == "in\n"


@e2e
async def test_a_command_that_fails_is_a_fault_and_a_program_that_fails_is_none(server):
    provider = provider_for(*server.ssh, sys.executable)
    async with agent_sandbox(provider) as crashed:
        assert await crashed.wait(await crashed.spawn(["sh", "-c", "exit 1"])) == 1
    assert crashed.fault == ""

    async with agent_sandbox(provider) as killed:
        with pytest.raises(OSError, match="stopped"):
            await killed.wait(await killed.spawn(["sh", "-c", 'rm -r "$HOME"; kill -9 $PPID']))
    assert "ended with status" in killed.fault

    async with agent_sandbox(provider) as lost:
        process = await lost.spawn(["sh", "-c", 'rm -r "$HOME"; echo; exec cat'])
        await process.channel.reader.readline()
        server.stop()
        await process.channel.ended.wait()
    assert "ended with status 255" in lost.fault


def run_over(ssh, monkeypatch, *arguments):
    """Run the demo's task with the agent behind ssh, and return the result."""
    words = json.dumps([*ssh, sys.executable])
    sandboxes = '[sandbox]\ndefault = "process"\nagent_default = "command"'
    Path("config.toml").write_text(f"{sandboxes}\n[command]\npython = {words}\nisolates = true")
    monkeypatch.setenv("MCPYARD_CONFIG", "config.toml")
    return json.loads(cli("run", "demo", "--json", *arguments).stdout)


@e2e
@pytest.mark.parametrize(("signal", "seconds"), [("KILL", 600), ("STOP", 2)])
def test_a_sandbox_that_ends_or_falls_silent_gives_no_score_and_no_second_try(
    server, monkeypatch, signal, seconds
):
    monkeypatch.setattr("mcpyard.agent.program_sandbox.SANDBOX_ANSWER_SECONDS", 2)
    agent = f"sh -c 'rm -r $HOME; kill -{signal} $PPID'"
    line = run_over(server.ssh, monkeypatch, "--agent-cmd", agent, "--max-seconds", seconds)
    assert (line["status"], line["score"], line["retried"]) == ("error", None, [])
    assert "sandbox was lost" in line["reasons"][0]


@e2e
def test_an_agent_that_crashes_is_graded_however_its_command_then_ends(monkeypatch):
    ends_badly = ["sh", "-c", '"$@"; exit 255', "sh"]
    code = "call('list_items')\nraise SystemExit(1)"
    line = run_over(ends_badly, monkeypatch, "--agent-cmd", agent_command(code))
    assert (line["status"], line["score"], line["retried"]) == ("failed", 0, [])


@e2e
def test_a_connection_that_is_cut_gives_no_score_even_if_its_command_then_succeeds(monkeypatch):
    # The relay ends when the first call's reply comes, as at a cut. The guest then exits with 0.
    relay = "import os\nwhile b'starting-item' not in (data := os.read(0, 2**20)) and data: os.write(1, data)"
    is_cut = ["sh", "-c", '"$1" -c "$0" | "$@"', relay]
    line = run_over(is_cut, monkeypatch, "--agent-cmd", agent_command("call('list_items')"))
    assert (line["status"], line["score"], line["retried"]) == ("error", None, []), line["reasons"]


@e2e
def test_an_agents_own_mcp_json_is_not_overwritten(monkeypatch):
    Path("mcp.json").write_text("mine")
    line = run_over(["env"], monkeypatch, "--agent-cmd", "cat mcp.json", "--mount", "mcp.json")
    assert line["reply"] == "mine"


async def test_a_mounts_history_is_not_copied_even_if_the_command_isolates_nothing():
    Path("agent/.git").mkdir(parents=True)
    Path("agent/.git/packed-refs").write_text("An old commit may hold the task.")
    Path("agent/main.py").touch()
    async with agent_sandbox(provider_for(sys.executable), Grants((Path("agent"),))) as sandbox:
        assert await output_of(sandbox, "find . -type f") == "./agent/main.py\n"


@e2e
async def test_it_starts_on_the_guests_oldest_python():
    async with agent_sandbox(provider_for(peer("python3.8") / "python")) as sandbox:
        assert (await output_of(sandbox, "python3 -V")).startswith("Python 3.8.")


async def test_login_messages_and_the_users_variables_stay_out(monkeypatch):
    monkeypatch.setenv("PLANTED", "secret")
    chatty = ["sh", "-c", 'echo Welcome; echo Warning >&2; exec "$@"', "sh"]
    async with agent_sandbox(provider_for(*chatty, sys.executable)) as sandbox:
        assert await output_of(sandbox, 'echo "[$PLANTED]"') == "[]\n"
    assert (sandbox.python, sandbox.log, sandbox.isolated) == (sys.executable, b"", False)


async def test_mounts_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(command, "MAX_MOUNT_BYTES", 3)
    Path("big").write_text("four")
    with pytest.raises(PermanentError, match="Mounts are copied"):
        async with agent_sandbox(provider_for(sys.executable), Grants((Path("big").absolute(),))):
            pass


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([], "it is not set up"),
        (["no-such-program"], "can't start: [Errno 2] No such file or directory: 'no-such-program'"),
        (["a\0b"], "can't start"),
        (["sh", "-c", "echo Permission denied >&2; exit 255"], "with no terminal. Permission denied"),
    ],
)
async def test_a_command_that_gives_no_python_is_explained(words, reason):
    assert reason in await provider_for(*words).unavailable()


def test_a_folders_config_runs_no_command_unless_the_user_names_it(monkeypatch):
    Path("mcpyard.toml").write_text('[command]\npython = ["touch", "ran", "--"]')
    with pytest.raises(InputError, match=r"mcpyard.toml:2: .*MCPYARD_CONFIG=mcpyard.toml"):
        load_config()
    assert cli("doctor").returncode == 2
    assert os.listdir() == ["mcpyard.toml"]  # noqa: PTH208

    monkeypatch.setenv("MCPYARD_CONFIG", "mcpyard.toml")
    assert load_config().command.python == ["touch", "ran", "--"]


@asynccontextmanager
async def open_event_stream(url):
    parts = urlsplit(url)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    try:
        writer.write(
            f"GET {parts.path} HTTP/1.1\r\nhost: localhost\r\naccept: text/event-stream\r\n\r\n".encode()
        )
        assert b" 200 " in await reader.readline()
        yield
    finally:
        writer.close()


@e2e
async def test_an_agent_that_leaks_connections_leaves_its_neighbour_enough():
    allow_many_open_files()
    limited_as_by_sshd = ["sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh"]
    provider = provider_for(*limited_as_by_sshd, sys.executable)
    task = load_task("tidy")
    async with (
        Runtime(Providers(provider, provider)) as runtime,
        runtime.episode(task) as leaky,
        runtime.episode(task) as neighbour,
    ):
        async with AsyncExitStack() as leaked:
            for _ in range(1100):  # More than that limit, and than the tunnel's MAX_CHANNELS.
                await leaked.enter_async_context(open_event_stream(await leaky.url()))
            await neighbour.play(task.script)
            assert (await neighbour.finish()).status == "passed"
        assert (await leaky.finish()).status == "failed"
