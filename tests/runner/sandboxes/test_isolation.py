"""What an agent can reach. Each probe must succeed as a plain process, or it would prove nothing."""

import json
import socket
from contextlib import chdir
from pathlib import Path

import pytest

from mcpyard.task_files import BUNDLED_TASKS

from places import on
from support import agent_command, run_one, serving

pytest_plugins = ["places"]
pytestmark = pytest.mark.e2e

PROBE = """
import glob, socket, urllib.parse

def works(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False

def in_any_environ(text):
    return any(works(lambda: text in open(path, 'rb').read()) for path in glob.glob('/proc/[0-9]*/environ'))

def sees_environment():
    mark = b'env_server' + b'.worker'
    return any(works(lambda: mark in open(path, 'rb').read()) for path in glob.glob('/proc/[0-9]*/cmdline'))

found = {name: works(lambda: open(path).read()) for name, path in FILES.items()}
found['variable'] = in_any_environ(b'PLANTED=' + b'secret')
found['control channel'] = sees_environment()
found['loopback server'] = works(lambda: socket.create_connection(('127.0.0.1', PORT)))
found['another episode'] = works(lambda: post(OTHER, {'jsonrpc': '2.0', 'id': 1, 'method': 'ping'})[0] == 200)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def other_episode(tmp_path_factory):
    """The URL of an episode that belongs to no agent of these tests."""
    with chdir(tmp_path_factory.mktemp("other")), serving("demo") as (url, _):
        yield url


def probe(other, sandbox, *options):
    Path("t.toml").write_text('prompt = "p"\nenvironment = "items"\nseed = "seed.json"')
    Path("seed.json").write_text('{"items": ["x"]}')
    Path("planted.txt").write_text("secret")
    files = {
        "task": "t.toml",
        "seed": "seed.json",
        "output": "out/resources.json",
        "planted file": "planted.txt",
        "bundled task": BUNDLED_TASKS / "items/demo.toml",
        "bundled task's source": (BUNDLED_TASKS / "items/demo.toml").resolve(),
    }
    with socket.create_server(("127.0.0.1", 0)) as server:
        facts = f"FILES = { {name: str(Path(path).absolute()) for name, path in files.items()} }\n"
        facts += f"PORT = {server.getsockname()[1]}\nOTHER = {other!r}\n"
        command = agent_command(facts + PROBE)
        arguments = ["--agent-cmd", command, "--sandbox", sandbox, "--output", "out", *options]
        # A mounted checkout holds all the peers, and each file of a mount is hashed.
        line = run_one("t.toml", *arguments, env={"PLANTED": "secret"}, timeout=500)
    return {name for name, reached in json.loads(line["reply"]).items() if reached}


@pytest.mark.skipif(not Path("/proc").exists(), reason="two probes read /proc")
def test_every_probe_works_where_there_is_no_isolation(other_episode):
    assert len(probe(other_episode, "process")) == 10


@on("bwrap", "docker")
def test_a_sandboxed_agent_reaches_nothing(here, other_episode):
    assert probe(other_episode, here.name) == set()


@on("bwrap", "docker")
def test_a_mount_shows_its_files_but_never_a_bundled_task(here, other_episode):
    bundled = (BUNDLED_TASKS / "__init__.py").resolve().parent.parent
    assert probe(other_episode, here.name, "--mount", "planted.txt", "--mount", bundled) == {"planted file"}


@on("bwrap", "docker")
def test_the_agents_port_serves_only_its_own_episode_and_no_control(here):
    code = """
base = URL.rsplit('/', 2)[0]
paths = ['/', '/mcp', '/agentenv', '/' + '0' * 32 + '/mcp', URL[len(base):] + '/../../agentenv']
print({post(base + path, {'op': 'state', 'method': 'data/get'})[0] for path in paths})
print([os.access(path, os.W_OK) for path in ('/', '/usr', '/tmp')])
"""
    line = run_one("demo", "--agent-cmd", agent_command(code), "--sandbox", here.name)
    assert line["reply"] == "{404}\n[False, False, True]"
