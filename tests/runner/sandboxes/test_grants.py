"""Hosts and variables: an agent gets what is named and no more, and no value reaches a record."""

import json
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


def test_a_mount_shows_no_history_or_copy_of_mcpyard_and_a_link_works():
    need_bwrap()
    files = {
        "shown/agent.toml": 'prompt = "p"\nenvironment = "items"',
        "shown/.git/HEAD": "history",
        "shown/deep/.git": "gitdir: ../main/.git/worktrees/deep",
        "shown/main/.git/HEAD": "history",
        "shown/a/b/c/site-packages/mcpyard/__init__.py": "copy",
        "shown/a/b/c/site-packages/mcpyard/env_server/items.py": "copy",
        "shown/wheels/mcpyard-0.1.0-py3-none-any.whl": "copy",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("link").symlink_to("shown")
    agent = ["--agent-cmd", "sh -c 'grep -rl . shown link/ || true'", "--mount", "link", "--sandbox", "bwrap"]
    assert run_one("demo", *agent)["reply"].split() == ["shown/agent.toml", "link/agent.toml"]


def test_a_setting_is_recorded_and_a_value_that_the_task_holds_is_not_masked():
    code = """
call('get_order', order_id=101)
lines = [{'sku': os.environ['KEY'], 'quantity': 1}]
call('create_order', customer_id=1, lines=lines, priority=os.environ['SERVICE_TIER'])
print(*(os.environ[name] for name in ('SERVICE_TIER', 'KEY', 'MODEL')))
"""
    grants = [
        "--agent-env",
        "SERVICE_TIER=normal",
        "--agent-env",
        "KEY",
        "--agent-setting",
        "MODEL=small-one",
    ]
    job = ["reprice", "--agent-cmd", agent_command(code), *grants, "--sandbox", "process", "--output", "out"]
    assert run_one(*job, env={"KEY": "sk-0123456789"})["reply"] == "normal [$KEY] small-one"

    result = json.loads(Path("out/episodes/reprice/1/result.json").read_text())
    assert result["calls"][0]["result"]["structuredContent"]["priority"] == "normal"
    assert result["calls"][1]["arguments"]["priority"] == "normal"
    assert result["sandboxes"]["agent"]["settings"] == {"MODEL": "small-one"}
    records = [path.read_text("latin-1") for path in Path("out").rglob("*") if path.is_file()]
    assert not [text for text in records if "[$SERVICE_TIER]" in text or "sk-0123456789" in text]


def test_a_secret_that_one_task_holds_or_a_tool_echoes_is_masked_elsewhere():
    for name, item in {"holds": "hunter22", "lacks": "nut"}.items():
        Path(f"{name}.toml").write_text(f'prompt = "p"\nenvironment = "items"\nseed.items = ["{item}"]')
    command = agent_command("call('items_add_item', item=os.environ['KEY'] + '!'); call('list_items')")
    grants = ["--agent-env", "KEY", "--sandbox", "process", "--output", "out"]
    mcpyard("run", "holds.toml", "lacks.toml", "--agent-cmd", command, *grants, env={"KEY": "hunter22"})
    assert "[$KEY]" not in Path("out/episodes/holds/1/result.json").read_text()
    records = [path.read_text() for path in Path("out/episodes/lacks/1").iterdir()]
    assert all("[$KEY]!" in text and "hunter22" not in text for text in records)
