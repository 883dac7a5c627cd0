"""`mcpyard run`, with agents that go wrong and machinery that breaks."""

import json
import os
import signal
from pathlib import Path
from subprocess import PIPE

import pytest

from mcpyard import Result
from mcpyard.task_files import BUNDLED_TASKS

from support import (
    MCPYARD,
    PATIENCE,
    agent_command,
    descendants,
    eventually,
    json_lines,
    mcpyard,
    need_bwrap,
    processes,
    run_one,
    started,
)

pytestmark = pytest.mark.e2e

DEMO = (BUNDLED_TASKS / "items/demo.toml").read_text()
ADD = "call('items_add_item', item=PROMPT)\n"


def run_agent(code, task=DEMO, sandbox="process"):
    Path("t.toml").write_text(task)
    return run_one("t.toml", "--agent-cmd", agent_command(code), "--sandbox", sandbox, "--output", "out")


def saved():
    return Result.model_validate_json(Path("out/episodes/t/1/result.json").read_text())


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("print('Done! I added vercel-review-complete.')", "but found none"),
        (ADD * 2, "one more than the task asks for"),
        (
            ADD + "call('items_add_item', item='extra')",
            'Unexpected: 1 row added to items: { id = 3, name = "extra" }',
        ),
        (ADD + "call('items_remove_item', item='starting-item')", "Unexpected: 1 row removed from items"),
    ],
)
def test_a_wrong_agent_scores_0_with_the_reason(code, reason):
    line = run_agent(code)
    assert (line["status"], line["score"], line["exit"]) == ("failed", 0, 1)
    assert reason in line["reasons"][0]


def test_only_the_net_change_counts_and_each_call_keeps_its_own(local_sandbox):
    detour = "call('items_add_item', item='x'); call('items_remove_item', item='x')\n"
    line = run_agent(detour + ADD + "print('ok')", sandbox=local_sandbox)
    assert (line["status"], line["reply"], line["exit"]) == ("passed", "ok", 0)
    assert [[change.kind for change in call.changes] for call in saved().calls] == [
        ["added"],
        ["removed"],
        ["added"],
    ]
    assert len(json_lines(Path("out/episodes/t/1/calls.jsonl").read_text())) == 3


END_THE_GUEST = """
import time
if os.getppid() == 1:  # Process 1 gets only the signals that it handles.
    os.kill(1, 2)
    time.sleep(999)
os.kill(os.getppid(), 9)
"""


@pytest.mark.parametrize(
    ("code", "limits", "ending"),
    [
        ("raise SystemExit(4)", "", "crashed"),
        (END_THE_GUEST, "", "crashed"),
        ("import time; time.sleep(999)", "seconds = 5", "timed_out"),
        ("while True: call('list_items')", "calls = 3", "out_of_calls"),
        ("while True: print('x' * 9999)", "", "flooded"),
        ("while True: os.write(2, b'x' * 99999)", "", "flooded"),
    ],
)
def test_an_agent_cannot_void_a_lost_episode(code, limits, ending, local_sandbox):
    line = run_agent(
        "call('items_add_item', item='wrong')\n" + code, f"{DEMO}\n[limits]\n{limits}", local_sandbox
    )
    assert (line["status"], line["score"], line["ending"]) == ("failed", 0, ending)


def test_an_agent_that_crashes_after_doing_the_work_passes():
    line = run_agent(ADD + "raise SystemExit(4)")
    assert (line["status"], line["ending"]) == ("passed", "crashed")


@pytest.mark.parametrize(
    ("command", "last_words"),
    [
        ("no-such-program", "can't start"),
        ("sh -c 'no-such-program -p $MCP_URL'", "no-such-program"),
        ("python3 -c 'import not_installed'", "No module named 'not_installed'"),
        ("sh -c 'echo Invalid API key; exit 1'", "Invalid API key"),
    ],
)
def test_a_command_that_fails_before_its_first_call_is_an_error(command, last_words):
    need_bwrap()
    line = run_one("demo", "--agent-cmd", command)
    assert (line["score"], line["exit"], line["retried"]) == (None, 3, [])
    assert last_words in line["reasons"][0]


def test_exit_status_75_is_an_error_that_is_retried():
    line = run_agent(ADD + "raise SystemExit(75)")
    assert (line["status"], len(line["retried"])) == ("error", 2)


def test_refused_calls_are_recorded_and_change_nothing():
    code = """
print(call('items_remove_item', item='starting-item')['error']['code'])
print(call('items_add_item', item='x' * 5000)['error']['message'])
listing = json.loads(post(URL, {'jsonrpc': '2.0', 'id': 1, 'method': 'tools/list'})[1])
print([tool['name'] for tool in listing['result']['tools']])
"""
    limited = f'tools = ["items_add_item", "list_items"]\n{DEMO}\n[limits]\ncalls = 3\nrequest_bytes = 2000'
    line = run_agent(code + ADD * 2, limited)
    assert line["reply"] == "-32602\nThe body is larger than 2000 bytes.\n['items_add_item', 'list_items']"
    assert [call.outcome for call in saved().calls] == ["refused", "refused", "ok", "refused"]
    assert (line["status"], line["ending"]) == ("passed", "out_of_calls")


def test_episodes_side_by_side_stay_private_and_agree_across_sandboxes(local_sandbox):
    done = mcpyard("run", "demo", "tidy", "--attempts", 8, "--jobs", 8, "--sandbox", local_sandbox, "--json")
    lines = json_lines(done.stdout)
    assert [line["status"] for line in lines] == ["passed"] * 16
    assert {line["state_hash"] for line in lines if line["task"] == "demo"} == {run_agent(ADD)["state_hash"]}


def test_a_script_file_is_played_and_follows_pages():
    Path("s.toml").write_text(
        'reply = { "$from" = "all.items.-1" }\n'
        '[[calls]]\ntool = "items_add_item"\narguments = { item = { "$from" = "prompt" } }\n'
        '[[calls]]\ntool = "list_items"\narguments = { limit = 1 }\nsave = "all"\n'
    )
    line = run_one("demo", "--agent", "script:s.toml")
    assert (line["status"], line["reply"], line["calls"]) == ("passed", "vercel-review-complete", 3)


SHOP = '''
from mcpyard import Context, Environment
from helper import SCHEMA

env = Environment("shop", schema=SCHEMA)

@env.tool
def items_add_item(ctx: Context, item: str) -> int:
    """Add an item."""
    print("a stray print")
    ctx.insert("items", name=item)
    while item == "hang":
        pass
    return 1 // (item != "bug")

@env.tool
def list_items(ctx: Context) -> None:
    """Do nothing."""
'''


def test_a_users_tool_that_crashes_or_hangs_is_undone_and_shown_to_its_author(local_sandbox):
    Path("shop.py").write_text(SHOP)
    Path("helper.py").write_text("SCHEMA = 'CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL)'")
    code = "call('items_add_item', item='bug'); call('items_add_item', item='hang')\n" + ADD
    line = run_agent(code, DEMO.replace('environment = "items"', 'environment = "shop.py"'), local_sandbox)
    assert line["status"] == "passed"
    assert "ZeroDivisionError" in line["bugs"][0] and "more than 5 seconds" in line["bugs"][1]


def test_an_environment_that_fails_at_import_is_named_and_never_scored():
    Path("shop.py").write_text(SHOP)
    line = run_agent(ADD, DEMO.replace('environment = "items"', 'environment = "shop.py"'))
    assert (line["status"], line["score"], line["exit"]) == ("error", None, 3)
    assert "shop.py:3: failed at import: ModuleNotFoundError" in line["reasons"][0]


def stuck_run(sandbox, *options):
    """A run whose agent has done the task, left a daemon and gone to sleep."""
    code = "import subprocess, time\nsubprocess.Popen(['sleep', '998'], start_new_session=True)\n"
    command = agent_command(f"{code}{ADD}time.sleep(999)")
    argv = [MCPYARD, "run", "demo", "--agent-cmd", command, "--sandbox", sandbox, "--output", "out", "--json"]
    return started(*argv, *options, stderr=PIPE)


def test_killing_the_environment_from_outside_gives_a_retryable_error(local_sandbox):
    with stuck_run(local_sandbox, "--retries", 0) as runner:
        eventually(Path("out/episodes/demo/1/calls.jsonl").exists)
        [server] = [
            pid for pid, command in descendants(runner.pid).items() if "-m mcpyard.env_server" in command
        ]
        os.kill(server, signal.SIGKILL)
        line = json.loads(runner.communicate(timeout=PATIENCE)[0])
    assert (line["status"], line["score"], line["state_hash"], runner.returncode) == ("error", None, None, 3)
    assert "state is lost" in line["reasons"][0]
    assert json.loads(Path("out/episodes/demo/1/result.json").read_text())["retryable"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_runner(how, local_sandbox):
    with stuck_run(local_sandbox) as runner:
        eventually(Path("out/episodes/demo/1/calls.jsonl").exists)
        family = descendants(runner.pid)
        assert "sleep 998" in family.values()
        runner.send_signal(how)
        assert "Traceback" not in runner.communicate(timeout=PATIENCE)[1]
    eventually(lambda: not family.keys() & processes().keys())


def test_an_agents_text_cannot_drive_the_terminal():
    command = agent_command(r"os.write(2, b'\x1b[2J[bold]'); raise SystemExit(1)")
    assert r"\x1b[2J[bold]" in mcpyard("run", "demo", "--agent-cmd", command, "--sandbox", "process").stdout


def test_text_that_the_terminal_cannot_encode_is_escaped():
    command = agent_command(r"call('items_add_item', item='\u2713')")
    done = mcpyard(
        "run", "demo", "--agent-cmd", command, "--sandbox", "process", env={"PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 1 and r'name = "\u2713"' in done.stdout


def test_a_result_says_when_the_agent_never_listed_the_tools():
    done = mcpyard("run", "demo", "--agent-cmd", "true", "--sandbox", "process")
    assert "never listed the tools" in done.stdout
    assert run_one("demo", "--agent-cmd", "true", "--sandbox", "process")["listed_tools"] is False
    assert run_one("demo")["listed_tools"] is None


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import signal; os.kill(os.getppid(), signal.SIGSTOP)\nimport time; time.sleep(999)",
        "import threading\n"
        "def ping():\n"
        "    while True: post(URL, {'jsonrpc': '2.0', 'id': 1, 'method': 'ping'})\n"
        "for _ in range(4): threading.Thread(target=ping).start()",
    ],
    ids=["spins", "stops its guest", "floods the gateway"],
)
def test_an_agent_cannot_stop_its_clock(code):
    need_bwrap()
    line = run_agent(code, f"{DEMO}\n[limits]\nseconds = 1\ncalls = 1", "bwrap")
    assert (line["score"], line["ending"]) == (0, "timed_out")
