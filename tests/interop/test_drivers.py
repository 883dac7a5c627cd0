"""The ready drivers, on real clients whose flaws are known, and our own agent."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from compatibility import CLIENTS, run
from support import PATIENCE, ROOT, cli, json_lines, need

pytestmark = pytest.mark.e2e

# What each client fails, with words from the reason. Each must also pass the plain scenario and stdio.
KNOWN = {
    "mcp1": {
        "fault-429": "call write_after",
        "fault-lost-reply": "call write_after",
        "fault-stream-end": "It hung",
        "fault-expired-session": "Expected a new initialize",
    },
    "mcp2": {"large-sse": "byte limit", "fault-lost-reply": "call write_after"},
    "fastmcp": {},
    "typescript1": {"big-integers": "is 9007199254740992", "fault-stream-end": "It hung"},
    "typescript2": {"big-integers": "is 9007199254740992", "fault-expired-session": "a new initialize"},
    "openai-agents": {"input-required": "the store has none"},
    "openai-agents-retrying": {"fault-lost-reply": "the store has 2", "fault-502-applied": "the store has 2"},
    "langchain": {"argument-names": "arguments.config is missing"},
}
HANGING = [client for client in CLIENTS if "It hung" in KNOWN[client].values()]
OTHERS = [client for client in CLIENTS if client not in HANGING]
HANG_SECONDS = 25


def run_known_flaws(client):
    """Return a client's report on the scenarios that it is known to fail, and on two that it must pass."""
    peer = CLIENTS[client][1] or "mcp1"
    need((ROOT / ".peers" / peer / ".installed").exists(), "needs `make peers` and .ci/setup/node.sh")

    timeout = HANG_SECONDS if client in HANGING else PATIENCE
    only = ",".join(["plain", "stdio", *KNOWN[client]])
    return run(client, "--sandbox", "process", "--timeout", str(timeout), "--only", only)


@pytest.fixture(scope="module")
def hanging_runs():
    """The runs that wait for a timeout. They start first and are read last, so the others hide the wait."""
    with ThreadPoolExecutor() as pool:
        yield {client: pool.submit(run_known_flaws, client) for client in HANGING}


@pytest.mark.parametrize("client", OTHERS + HANGING)
def test_a_real_client_shows_its_known_flaws(client, hanging_runs):
    report = hanging_runs[client].result() if client in HANGING else run_known_flaws(client)
    known = KNOWN[client]
    failed = {each.scenario: " ".join(each.reasons) for each in report.scenarios if each.verdict != "passed"}
    assert failed.keys() == known.keys()
    assert [reason for name, reason in failed.items() if known[name] not in reason] == []


def test_our_scripted_agent_passes_every_must_and_every_fault():
    options = ["--only", "must,faults", "--sandbox", "process", "--timeout", PATIENCE, "--json"]
    done = cli("interop", *options, "--", sys.executable, ROOT / "tests/helpers/agents/scripted_driver.py")
    lines = json_lines(done.stdout)
    assert [line for line in lines if line["verdict"] == "failed"] == []
    assert done.returncode == 0 and sum(line["verdict"] == "passed" for line in lines) >= 25
