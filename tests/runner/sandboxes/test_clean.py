"""Which sandboxes `mcpyard clean` removes."""

import pytest

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.runner.sandboxes.provider import Found

from support import cli

DEAD_RUNNER = this_runner().rpartition("-")[0] + "-999999999"  # No system has such a process id.


@pytest.fixture
def existing(monkeypatch):
    """The sandboxes that the provider `process` claims to have, by name."""
    sandboxes = [
        Found("live", this_runner(), stopped=True),
        Found("dead", DEAD_RUNNER, stopped=False),
        Found("far-running", "far-1", stopped=False),
        Found("far-stopped", "far-1", stopped=True),
    ]
    by_name = {sandbox.id: sandbox for sandbox in sandboxes}

    async def found(_):
        return list(by_name.values())

    async def discard(_, name):
        if name == "stuck":
            raise YardError("It is busy.")
        del by_name[name]

    monkeypatch.setattr(Processes, "found", found)
    monkeypatch.setattr(Processes, "discard", discard)
    return by_name


def test_only_a_dead_runners_sandboxes_are_removed(existing):
    done = cli("clean", "--sandbox", "process")
    assert done.stdout.splitlines() == [
        "Left live (process): its run is live.",
        "Removed dead (process).",
        "Left far-running (process): another machine made it.",
        "Left far-stopped (process): another machine made it. Remove it with --other-machines.",
        "Removed 1 sandbox.",
    ]
    assert (done.returncode, list(existing)) == (0, ["live", "far-running", "far-stopped"])


def test_another_machines_sandbox_is_removed_on_request_if_it_is_stopped(existing):
    assert cli("clean", "--sandbox", "process", "--other-machines").stdout.endswith("Removed 2 sandboxes.\n")
    assert list(existing) == ["live", "far-running"]


def test_a_sandbox_that_cannot_be_removed_is_an_error(existing):
    existing["stuck"] = Found("stuck", DEAD_RUNNER, stopped=True)
    done = cli("clean", "--sandbox", "process")
    assert done.returncode == 3 and "Can't remove stuck (process): It is busy." in done.stdout
