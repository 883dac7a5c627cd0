"""Hostile input, heavy load and a failing machine: each gets a clear answer, and spoils nothing else."""

import asyncio
import json
import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import (
    MCPYARD,
    PATIENCE,
    ROOT,
    descendants,
    eventually,
    http_get,
    http_post,
    json_lines,
    mcpyard,
    need_bwrap,
    started,
)

pytestmark = pytest.mark.e2e

SLOW_TOOLS = '''
import time
from mcpyard import Context
from mcpyard.env_server.bundled.items import env

@env.tool
def stuck(ctx: Context, how: str) -> None:
    """Write, then never return."""
    ctx.insert("items", name="from a stuck tool")
    if how == "query":
        ctx.value("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")
    while how == "memory":
        bytearray(2**40)
    time.sleep(9999)
'''


def task(name, environment="items", count=1):
    expect = f'[[expect]]\nadded = "items"\nrow = {{ name = "{name}" }}\ncount = {count}\n'
    solution = f'[[solution]]\ntool = "items_add_item"\narguments = {{ item = "{name}" }}\n' * count
    Path(f"{name}.toml").write_text(f'prompt = "p"\nenvironment = "{environment}"\n{expect}{solution}')
    return f"{name}.toml"


def call(arguments, tool="items_add_item"):
    params = f'{{"name":"{tool}","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'


HOSTILE = {
    call(json.dumps({"item": "x" * 2**25})): "larger than",
    call('{"item":' + "[" * 100_000 + "]" * 100_000 + "}"): "recursion limit",
    call('{"item":' + "[" * 100 + "]" * 100 + "}"): "nest at most",
    call(r'{"item":"\ud800"}'): "Parse error",
    call(r'{"item":"a\u0000b"}'): "NUL",
    call('{"item":"x","times":NaN}'): "finite",
    call(f'{{"item":"x","times":{2**70}}}'): "64 bits",
    call('{"item":"x","times":1000000000}'): "less than or equal to 1000",
    call(json.dumps({"item": "x" * 10**6, "times": 1000})): "at most 32 MiB",
    call('{"item":"x"}')[:-5]: "Parse error",
    call('{"how":"query"}', "stuck"): "Nothing was changed",
    call('{"how":"sleep"}', "stuck"): "Nothing was changed",
    call('{"how":"memory"}', "stuck"): "Nothing was changed",
}


def connect(url, body, *, sent):
    parts = urlsplit(url)
    client = socket.create_connection((parts.hostname, parts.port), timeout=PATIENCE)
    head = f"POST {parts.path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    client.sendall(f"{head}content-length: {len(body)}\r\n\r\n{body[:sent]}".encode())
    return client


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with prlimit")
def test_hostile_input_changes_nothing_and_leaves_every_episode_working():
    Path("slow.py").write_text(SLOW_TOOLS)
    with started(MCPYARD, "serve", task("a", "slow.py"), task("b", "slow.py"), "--json") as server:
        urls = {
            line["task"]: line["mcp_url"] for line in (json.loads(server.stdout.readline()) for _ in "ab")
        }
        for pid in (server.pid, *descendants(server.pid)):
            resource.prlimit(pid, resource.RLIMIT_DATA, (512 * 2**20,) * 2)

        def post(name, body):
            return http_post(
                urls[name], content=body, headers={"content-type": "application/json"}, timeout=60
            )

        connect(urls["a"], call('{"item":"vanished"}'), sent=-1).close()
        with connect(urls["a"], call('{"item":"slow"}'), sent=10) as slow:
            for body, words in HOSTILE.items():
                assert words in post("a", body).text, body[:120]
                assert all('"items":[]' in post(name, call("{}", "list_items")).text for name in "ab")
            assert slow.recv(99).startswith(b"HTTP/1.1 408")
        for name in "ab":
            post(name, call(json.dumps({"item": name})))
        server.send_signal(signal.SIGINT)
        lines = json_lines(server.communicate(timeout=PATIENCE)[0])
    assert [line["status"] for line in lines] == ["passed", "passed"]


def test_200_clients_at_once_lose_cross_and_hide_nothing(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from load import crowded_episodes

    assert asyncio.run(crowded_episodes(clients=200, seconds=2)) >= 200


def test_200_conversations_at_once_each_keep_their_own_transcript(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from load import crowded_conversations

    assert asyncio.run(crowded_conversations(clients=200, seconds=2)) >= 200


def on_a_small_disk(size, script):
    need_bwrap()
    Path("disk").mkdir()
    disk = ["--size", str(size), "--tmpfs", str(Path("disk").absolute())]
    return subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", *disk, "sh", "-c", script],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def test_a_full_disk_is_named_and_finished_results_survive_it():
    run = ["run", "demo", "--attempts", "40", "--sandbox", "process", "--json", "--output"]
    done = on_a_small_disk(
        400_000, f"{shlex.join([MCPYARD, *run])} disk/out; s=$?; cp -r disk/out .; exit $s"
    )
    assert done.returncode == 3 and "No space left" in done.stderr and "Traceback" not in done.stderr
    printed = json_lines(done.stdout)
    assert 0 < len(printed) < 40 and {line["status"] for line in printed} == {"passed"}
    assert len(list(Path("out").glob("episodes/demo/*/result.json"))) >= len(printed)
    assert mcpyard(*run, "out", "--resume").returncode == 0
    assert len(list(Path("out").glob("episodes/demo/*/result.json"))) == 40


@pytest.mark.parametrize("command", [["demo"], ["run", "demo"]])
def test_an_unwritable_output_folder_is_named(command):
    Path("file").touch()
    done = mcpyard(*command, "--output", "file/out")
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("file/out: can't be made")


def test_an_environment_that_dies_mid_job_costs_no_result():
    with started(
        MCPYARD, "run", task("a", count=5), "--attempts", 60, "--jobs", 4, "--output", "out", "--json"
    ) as job:
        first = json.loads(job.stdout.readline())
        job.send_signal(signal.SIGSTOP)  # Or it might finish while we look.
        [server] = [pid for pid, line in descendants(job.pid).items() if "-m mcpyard.env_server" in line]
        os.kill(server, signal.SIGKILL)
        job.send_signal(signal.SIGCONT)
        lines = [first, *json_lines(job.stdout.read())]
    assert sorted(line["attempt"] for line in lines) == list(range(1, 61))
    assert {(line["status"], line["score"]) for line in lines} == {("passed", 1)}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "argv",
    [
        [MCPYARD, "serve", "demo"],
        [MCPYARD, "serve", "demo", "--openenv"],
        [MCPYARD, "view", "run"],
        [sys.executable, "-m", "mcpyard.env_server"],
        [sys.executable, "-m", "mcpyard.agent"],
    ],
    ids=["serve", "openenv", "view", "store", "agent"],
)
def test_by_default_a_server_is_on_loopback_and_refuses_a_foreign_host(argv):
    def listening(pid):
        sockets = set()
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # A server that is starting opens and closes many files.
                sockets.add(str(link.readlink()).removeprefix("socket:[").removesuffix("]"))
        tables = (Path(f"/proc/net/{name}") for name in ("tcp", "tcp6"))
        rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
        return [row[1].split(":") for row in rows if row[3] == "0A" and row[9] in sockets]

    shutil.copytree(ROOT / "tests/run_format_1", "run")
    with started(*argv, env={"MCP_PORT": "0", "A2A_PORT": "0"}) as server:
        [(address, port)] = eventually(lambda: listening(server.pid))
        assert address == "0100007F"
        for header in ({"host": "evil.example"}, {"origin": "http://evil.example"}):
            assert http_get(f"http://127.0.0.1:{int(port, 16)}/", headers=header, timeout=60).status_code in (
                403,
                421,
            )


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_reader_that_leaves_ends_the_job_quietly(form):
    argv = [MCPYARD, "run", "demo", "--agent", "nop", "--attempts", 10_000, "--output", "out", *form]
    with started(*argv, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        job.stdout.close()
        assert ("Traceback" in job.stderr.read(), job.wait()) == (False, 141)
    sandboxes = json.loads(Path("out/resources.json").read_text())["sandboxes"]
    assert "running" not in [each["state"] for each in sandboxes]
