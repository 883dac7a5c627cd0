"""What tests share: running the real command, and finding the outside programs that some tests need."""

import io
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path

import httpx
import pytest

from mcpyard.cli.main import main

ROOT = Path(__file__).parents[2]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
"""The top-level folders that hold the source."""
MCPYARD = str(Path(sys.executable).with_name("mcpyard"))
PATIENCE = 120
"""Only a broken test waits this long. Nothing here is a measure of speed."""

http_get, http_post = (partial(request, timeout=PATIENCE) for request in (httpx.get, httpx.post))


def need(found, reason):
    """Skip for want of an outside program, except in CI, which must have installed it."""
    if not found:
        (pytest.fail if os.environ.get("MCPYARD_TEST_EVERYTHING") else pytest.skip)(reason)
    return found


@cache
def _bwrap_works():
    probe = ["bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--ro-bind", "/", "/", "true"]
    return shutil.which("bwrap") and subprocess.run(probe, capture_output=True, check=False).returncode == 0


def need_bwrap():
    need(_bwrap_works(), "needs a working bubblewrap")


def peer(name):
    """The bin folder of the virtual environment that `make peers` builds from tests/peers/NAME.txt."""
    folder = ROOT / ".peers" / name
    need((folder / ".installed").exists(), f"needs the peer {name}: run `make peers`")
    return folder / "bin"


def mcpyard(*arguments, env=None, **options):
    return subprocess.run(
        [MCPYARD, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=options.pop("timeout", PATIENCE),
        env=os.environ | (env or {}),
        check=False,
        **options,
    )


def cli(*arguments):
    """Run the command in this process, which saves a second of imports. It gives what `mcpyard` does."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run_one(*arguments, **options):
    """The JSON line of a run with one episode, with the exit status added."""
    done = mcpyard("run", *arguments, "--json", **options)
    assert done.stdout, done.stderr
    [line] = json_lines(done.stdout)
    return line | {"exit": done.returncode}


def agent_command(code):
    """`--agent-cmd` for a Python program that can use `call(tool, **arguments)` and `post(url, body)`."""
    return shlex.join(["python3", "-c", (ROOT / "tests/helpers/agents/prelude.py").read_text() + code])


@contextmanager
def started(*argv, env=None, **options):
    process = subprocess.Popen(
        list(map(str, argv)),
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        # A shell's background job ignores SIGINT, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        **options,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(*arguments):
    """Yield the URL of `mcpyard serve`, and a function that ends it and returns its verdict."""
    with started(MCPYARD, "serve", *arguments, "--json") as process:

        def verdict():
            process.send_signal(signal.SIGINT)
            [line] = json_lines(process.communicate(timeout=PATIENCE)[0])
            return line | {"exit": process.returncode}

        yield json.loads(process.stdout.readline())["mcp_url"], verdict


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


# Below the ports that the system hands out, and apart for each test process, so that none is taken meanwhile.
_PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def processes():
    """Each live process on the machine, as {pid: (parent, command line)}."""
    listing = subprocess.check_output(
        ["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace"
    )
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(row[0]): (int(row[1]), row[3]) for row in rows if not row[2].startswith("Z")}


def descendants(pid):
    table, found = processes(), {}
    parents = {pid}
    while parents:
        children = {child: command for child, (parent, command) in table.items() if parent in parents}
        found |= children
        parents = set(children)
    return found
