"""Hosts and variables: an agent gets what is named and no more, and no value reaches a record."""

import json
import py_compile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import agent_command, mcpyard, need_bwrap, run_one

pytestmark = pytest.mark.e2e

SECRET = 'sk-te"st-0123456789abcdef' + "".join(map(str, range(100)))
FETCH = """
import http.client, urllib.parse

def fetch(address, tunnelled):
    try:
        if not tunnelled:
            return urllib.request.urlopen(f'http://{address}/page?q=1').read().decode()
        connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ['HTTPS_PROXY']).netloc)
        connection.set_tunnel(address)
        connection.request('GET', '/page?q=1')
        return connection.getresponse().read().decode()
    except OSError:
        return None

print(json.dumps([[fetch(address, tunnelled) for tunnelled in (False, True)] for address in ADDRESSES]))
"""


@contextmanager
def web_server(host):
    asked = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with ThreadingHTTPServer((host, 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{host}:{server.server_port}", asked
        finally:
            server.shutdown()


def test_the_agent_reaches_the_allowed_servers_and_no_others():
    need_bwrap()
    # To a sandbox 127.0.0.2 is a host like any other, so it goes through the proxy.
    with (
        web_server("127.0.0.1") as (near, _),
        web_server("127.0.0.2") as (far, _),
        web_server("127.0.0.1") as (other_near, asked_near),
        web_server("127.0.0.2") as (other_far, asked_far),
    ):
        command = agent_command(f"ADDRESSES = {[near, far, other_near, other_far]}{FETCH}")
        grants = ["--allow-host", near, "--allow-host", far]
        line = run_one("demo", "--agent-cmd", command, *grants, "--output", "out")
    assert json.loads(line["reply"]) == [["/page?q=1"] * 2] * 2 + [[None] * 2] * 2
    assert asked_near == asked_far == []
    assert f"{other_far} is not allowed" in next(Path("out/logs").glob("*-agent-*")).read_text()


def test_a_granted_value_reaches_the_agent_and_no_record(local_sandbox):
    code = """
key = os.environ['KEY']
call('items_add_item', item=key)
call(key, **{key: [key]})
os.write(2, key.encode())
print(len(key), key, os.environ['MODE'], os.environ.get('UNNAMED'))
raise SystemExit(1)
"""
    grants = ["--agent-env", "KEY", "--agent-env", "MODE=fast", "--sandbox", local_sandbox]
    arguments = ["run", "demo", "--agent-cmd", agent_command(code), *grants, "--output", "out", "--json"]
    done = mcpyard(*arguments, env={"KEY": SECRET, "UNNAMED": "x"})
    assert json.loads(done.stdout)["reply"] == f"{len(SECRET)} [$KEY] fast None"
    records = [path.read_text("latin-1") for path in Path("out").rglob("*") if path.is_file()]
    assert sum("[$KEY]" in text for text in records) >= 3
    assert not [text for text in (*records, done.stdout, done.stderr) if "0123456789abcdef" in text]


def test_a_mount_shows_no_other_task_run_or_history_and_a_link_works():
    need_bwrap()
    settings = 'prompt = "p"\nenvironment = "items"'
    task = f"{settings}\nsolution = []"
    hidden = {
        "shown/deep/tasks/filtered.toml": task,
        "shown/other.toml": task,
        "shown/.git/HEAD": "history",
        "shown/deep/.git": "gitdir: ../main/.git/worktrees/deep",
        "shown/main/.git/HEAD": "history",
        **{f"shown/many/{number}.toml": task for number in range(3100)},
        "shown/first/episodes/t/1/calls.jsonl": "calls",
    }
    for name, text in (hidden | {"shown/deep/tasks/t.toml": task, "shown/agent.toml": settings}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("link").symlink_to("shown")
    agent = ["--agent-cmd", "sh -c 'grep -rl . shown link/ || true'", "--mount", "link", "--sandbox", "bwrap"]
    line = run_one("shown/deep/tasks", "--name", "t", *agent)
    assert line["reply"].split() == ["shown/agent.toml", "link/agent.toml"]


def test_a_mount_shows_no_bytecode_of_a_check():
    need_bwrap()
    Path("answers.py").write_text("ANSWER = 'forty-two'")
    Path("checks.py").write_text(
        "import answers\ndef right(evidence): return evidence.reply == answers.ANSWER"
    )
    check = '{ file = "checks.py", function = "right" }'
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "items"\npython = [{check}]')
    assert b"forty-two" in Path(py_compile.compile("answers.py")).read_bytes()
    search = "sh -c 'grep -rahos forty-two . || true'"
    line = run_one("t.toml", "--agent-cmd", search, "--mount", ".", "--sandbox", "bwrap")
    assert (line["status"], line["reply"]) == ("failed", "")
