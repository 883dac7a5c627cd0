"""A verdict depends only on what its own agent did: not on --jobs, order, a CPU quota or a suspension."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from mcpyard.reports.run_folder import RunFolder

from support import MCPYARD, agent_command, descendants, eventually, need_bwrap, started

pytestmark = pytest.mark.e2e

AGENT_SECONDS = 2

ENVIRONMENT = '''
import os
import time
from mcpyard import Context, Environment

env = Environment("e", schema="CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT) STRICT")

@env.tool
def add(ctx: Context, name: str) -> int:
    """Add an item."""
    return ctx.insert("items", name=name)["id"]

@env.tool
def work(ctx: Context, seconds: float) -> None:
    """Use the CPU."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass

@env.tool
def nap(ctx: Context, seconds: float) -> None:
    """Sleep."""
    time.sleep(seconds)

@env.tool
def die(ctx: Context) -> None:
    """End the process that holds every episode."""
    os._exit(1)
'''
CHECKS = """
import time

def slow_and_fragile(evidence):
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        pass
    return evidence.reply != "crash" or 1 / 0
"""
TASK = f"""
environment = "e.py"
expect = [{{ added = "items", row.name = "bolt" }}]
python = [{{ file = "checks.py", function = "slow_and_fragile" }}]
solution = [{{ tool = "add", arguments.name = "bolt" }}]
limits = {{ seconds = {AGENT_SECONDS}, calls = 10, call_seconds = 1 }}
"""

ADD = "call('add', name='bolt')\n"
THINK = "end = time.process_time() + {}\nwhile time.process_time() < end: pass\n"
EPISODES = {
    "good": (ADD, "passed", "replied"),
    "wrong": ("call('add', name='nut')", "failed", "replied"),
    "idle": ("print('Done.')", "failed", "replied"),
    "crashes-late": (ADD + "raise SystemExit(1)", "passed", "crashed"),
    "thinks": (THINK.format(0.7) + ADD, "passed", "replied"),
    "waits-for-tools": ("for _ in range(6): call('nap', seconds=0.4)\n" + ADD, "passed", "replied"),
    "busy-tools": ("call('work', seconds=0.5)\n" + ADD, "passed", "replied"),
    "spinning-tool": ("call('work', seconds=999)\n" + ADD, "passed", "replied"),
    "sleeps": ("time.sleep(999)\n" + ADD, "failed", "timed_out"),
    "spins": (THINK.format(999) + ADD, "failed", "timed_out"),
    "floods": ("while True: call('work', seconds=0.02)", "failed", "out_of_calls"),
    "crashes-the-check": (ADD + "print('crash')", "failed", "replied"),
    "kills-when-lost": ("call('add', name='nut')\ncall('die')", "failed", None),
}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """The task files, in a seeded order. Each prompt is the program that its agent runs."""
    need_bwrap()
    folder = tmp_path_factory.mktemp("tasks")
    (folder / "e.py").write_text(ENVIRONMENT)
    (folder / "checks.py").write_text(CHECKS)
    for name, (code, _, _) in EPISODES.items():
        (folder / f"{name}.toml").write_text(f'prompt = """{code}"""\n{TASK}')
    files = sorted(folder.glob("*.toml"))
    random.Random(12).shuffle(files)
    return files


def verdicts(files, jobs, output, meanwhile=lambda runner: None):
    agent = agent_command("import time; exec(PROMPT)")
    options = ["--agent-cmd", agent, "--sandbox", "bwrap", "--jobs", jobs, "--output", output]
    with started(MCPYARD, "run", *files, *options) as runner:
        meanwhile(runner)
        runner.communicate()
    results = RunFolder.open(Path(output)).results()
    return {
        result.task: (result.status, result.score, result.ending, result.state_hash) for result in results
    }


@pytest.fixture(scope="module")
def alone(tasks, tmp_path_factory):
    return verdicts(tasks, 1, tmp_path_factory.mktemp("alone") / "out")


def test_alone_each_episode_gets_the_verdict_that_it_has_earned(alone):
    for name, (_, status, ending) in EPISODES.items():
        assert alone[name][0] == status, name
        assert ending in (alone[name][2], None), name


@pytest.mark.parametrize("order", [list, reversed])
def test_sixteen_at_once_in_either_order(alone, tasks, order):
    assert verdicts(order(tasks), 16, "out") == alone


def test_under_a_cpu_quota(alone, tasks):
    Path("mcpyard.toml").write_text("[limits]\nagent.cpus = 0.2\nenvironment.cpus = 0.4")
    assert verdicts(tasks, 16, "out") == alone


@pytest.mark.parametrize("with_its_sandboxes", [False, True])
def test_across_a_real_suspension(alone, tasks, with_its_sandboxes):
    def suspend(runner):
        eventually(lambda: any(Path("out").glob("episodes/*/1/calls.jsonl")))
        family = [runner.pid, *(descendants(runner.pid) if with_its_sandboxes else ())]
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for pid in family:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
            if number == signal.SIGSTOP:
                time.sleep(3 * AGENT_SECONDS)  # The suspension is the input: it outlasts every limit.

    assert verdicts(tasks, 16, "out", suspend) == alone
