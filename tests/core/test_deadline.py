"""Time limits count CPU time and blocked time, and nothing else."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcpyard import Episode, Task
from mcpyard.deadline import interrupt_slow_tools

from support import PATIENCE, started

CODE = '''
import time
from mcpyard import Context
from mcpyard.env_server.bundled.items import env

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass

@env.tool
def work(ctx: Context, code: str) -> None:
    """Write, and run some code."""
    ctx.insert("items", name="bolt")
    exec(code)
'''
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


def episode(limits, **keys):
    Path("e.py").write_text(CODE)
    Path("library.py").write_text(CODE.partition("@env")[0] + "spin(0.2)\ntime.sleep(0.3)")
    return Episode(Task(name="t", prompt="p", environment="e.py", limits=limits, **keys))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("spin(999)", "the tool ran for more than 0.1 seconds"),
        (f"ctx.value({ENDLESS!r})", "the tool ran for more than 0.1 seconds"),
        ("time.sleep(999)", "the tool was blocked for more than 0.1 seconds"),
        ("while True: import os", "TooSlow"),
        ("try: spin(999)\nexcept BaseException: pass", "the tool ran for more than 0.1 seconds"),
    ],
)
def test_a_call_over_the_tasks_limit_is_undone(code, words):
    attempt = episode({"call_seconds": 0.1})
    interrupt_slow_tools()
    assert words in attempt.call("work", code=code).bug
    assert attempt.changes() == []


@pytest.mark.parametrize("code", ["spin(0.2)", f"ctx.value({ENDLESS!r})"])
def test_the_limit_holds_on_other_threads(code):
    attempt = episode({"call_seconds": 0.1})
    with ThreadPoolExecutor() as pool:
        assert "TooSlow" in pool.submit(attempt.call, "work", code=code).result().bug
    assert attempt.changes() == []


@pytest.mark.parametrize("code", ["import library", "import importlib; importlib.import_module('library')"])
def test_an_import_in_a_tool_does_not_count(code):
    attempt = episode({"call_seconds": 0.15})
    interrupt_slow_tools()
    assert attempt.call("work", code=code).bug is None


def test_checks_have_their_own_limit_which_leaves_their_imports_out():
    Path("c.py").write_text(
        "import library\ndef quick(evidence): return True\ndef slow(evidence): library.spin(999)"
    )
    checks = [{"file": "c.py", "function": name} for name in ("quick", "slow")]
    attempt = episode({"check_seconds": 0.1}, python=checks)
    interrupt_slow_tools()
    quick, slow = attempt.evidence().functions
    assert quick.value is True
    assert "the check ran for more than 0.1 seconds" in slow.crash
    assert "too long" in attempt.inspector.query(ENDLESS).crash


def test_the_limit_on_checks_is_no_part_of_what_the_agent_meets():
    plain, checks, calls = (
        episode(limits).task for limits in ({}, {"check_seconds": 9}, {"call_seconds": 9})
    )
    assert len({plain.checksum, checks.checksum, calls.checksum}) == 3
    assert plain.setup_checksum == checks.setup_checksum != calls.setup_checksum


TIMED = """
import signal, sys, time
from mcpyard import deadline

deadline.GRACE_SECONDS = 0
deadline.interrupt_slow_tools(or_exit=True)
print(flush=True)
deadline.Timer(0.5, "it").run(lambda: exec(sys.argv[1]))
"""


@pytest.mark.e2e
def test_a_process_that_is_stopped_most_of_the_time_keeps_to_its_limit():
    spin = "end = time.thread_time() + 0.3\nwhile time.thread_time() < end: pass"
    with started(sys.executable, "-c", TIMED, spin) as process:
        process.stdout.readline()
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.03)
    assert process.returncode == 0


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("sum(range(10**15))", -signal.SIGPROF),
        ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); time.sleep(999)", 1),
    ],
)
def test_code_that_cannot_be_interrupted_ends_a_sandboxs_process(code, status):
    assert (
        subprocess.run([sys.executable, "-c", TIMED, code], timeout=PATIENCE, check=False).returncode
        == status
    )
