"""A signal at any moment of start-up leaves no process and no hang."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import pytest

from support import MCPYARD, PATIENCE, agent_command, eventually, need_bwrap, started

pytestmark = pytest.mark.e2e


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def sandboxes_started_here():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "bwrap\n" and (process / "cwd").readlink() == Path.cwd():
                found.append(process)
    return found


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("nth_child", [1, 2, 3])
def test_a_signal_as_a_sandbox_starts_leaves_nothing(how, nth_child):
    need_bwrap()
    with started(MCPYARD, "run", "demo", "--sandbox", "bwrap", "--attempts", 999, stderr=DEVNULL) as runner:
        seen = set()
        while len(seen) < nth_child and not list(Path().glob("mcpyard-runs/*/episodes")):
            assert runner.poll() is None
            seen.update(children(runner.pid))
        runner.send_signal(how)
        runner.communicate(timeout=PATIENCE)
    eventually(lambda: not sandboxes_started_here())


def test_an_agent_that_stops_its_guest_does_not_outlive_a_killed_runner():
    need_bwrap()
    code = "import signal, time\nos.kill(os.getppid(), signal.SIGSTOP)\ncall('list_items')\ntime.sleep(999)"
    job = ["run", "demo", "--agent-cmd", agent_command(code), "--sandbox", "bwrap", "--output", "out"]
    with started(MCPYARD, *job) as runner:
        eventually(Path("out/episodes/demo/1/calls.jsonl").exists)
        assert sandboxes_started_here()
        os.kill(runner.pid, signal.SIGKILL)
    eventually(lambda: not sandboxes_started_here())
