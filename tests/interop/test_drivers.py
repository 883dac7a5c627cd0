"""The ready drivers, on real clients whose flaws are known, and our own agent."""

import os
import sys

import pytest

from compatibility import CLIENTS, run
from support import PATIENCE, ROOT, json_lines, mcpyard, need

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


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_shows_its_known_flaws(client):
    peer, known = CLIENTS[client][1], KNOWN[client]
    need(
        (ROOT / ".peers" / (peer or "mcp1") / ".installed").exists(),
        "needs `make peers` and .ci/setup/node.sh",
    )
    timeout = 25 if "It hung" in known.values() else PATIENCE
    only = ",".join(["plain", "stdio", *known])
    report = run(client, "--sandbox", "process", "--timeout", str(timeout), "--only", only)
    failed = {each.scenario: " ".join(each.reasons) for each in report.scenarios if each.verdict != "passed"}
    assert failed.keys() == known.keys()
    assert [reason for name, reason in failed.items() if known[name] not in reason] == []


def test_our_scripted_agent_passes_every_must_and_every_fault():
    need(os.environ.get("MCPYARD_TEST_EVERYTHING"), "takes most of a minute: set MCPYARD_TEST_EVERYTHING=1")
    options = ["--only", "must,faults", "--sandbox", "process", "--timeout", PATIENCE, "--json"]
    done = mcpyard(
        "interop",
        *options,
        "--",
        sys.executable,
        ROOT / "tests/helpers/agents/scripted_driver.py",
        timeout=550,
    )
    lines = json_lines(done.stdout)
    assert [line for line in lines if line["verdict"] == "failed"] == []
    assert done.returncode == 0 and sum(line["verdict"] == "passed" for line in lines) >= 25
