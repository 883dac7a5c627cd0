"""The ready drivers, on real clients whose flaws are known, and two real proxies."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compatibility import CLIENTS, run
from support import PATIENCE, ROOT, need

pytestmark = pytest.mark.e2e

# What each client fails, with words from the reason. Each must also pass `plain`, and a driver `stdio`.
KNOWN = {
    "mcp1": {
        "fault-429": "call write_after",
        "fault-lost-reply": "call write_after",
        "fault-stream-end": "It hung",
        "fault-expired-session": "Expected a new initialize",
    },
    "mcp2": {
        "large-sse": "byte limit",
        "fault-lost-reply": "call write_after",
        "fault-expired-session": "Expected a new initialize",
        "schema-unicode-pattern": "is not a 'regex'",
    },
    "fastmcp": {},
    "typescript1": {
        "big-integers": "is 9007199254740992",
        "fault-stream-end": "It hung",
        "schema-boolean": "expected the tools' names",
    },
    "typescript2": {"big-integers": "is 9007199254740992", "fault-expired-session": "a new initialize"},
    "ai-sdk": {"schema-open": "forbids the valid"},
    "openai-agents": {"input-required": "the store has none", "structured-only": "the model was given []"},
    "openai-agents-retrying": {"fault-lost-reply": "the store has 2", "fault-502-applied": "the store has 2"},
    "pydantic-ai": {"list-changed": "In 2026-07-28: Step 3 (list): expected 2 tools"},
    "langchain": {
        "argument-names": "arguments.config is missing",
        "cursor-empty": "lacks 1",
        "structured-only": "the model was given []",
    },
    "mcp-remote": {"session-delete": "Expected a DELETE"},
    "mcp-proxy": {"list-changed": "to reach the caller", "elicitation": "the proxy drops that"},
}
# What each must also pass. These show that the optional parts of its driver work.
PASSES = {
    "mcp1": ["oauth", "task-required"],
    "mcp2": ["oauth", "prompt-arguments", "roots"],
    "typescript1": ["oauth", "task-required", "resource-pages"],
    "pydantic-ai": ["structured-only"],
    "mcp-remote": ["list-changed"],
}
HANGING = [client for client in CLIENTS if "It hung" in KNOWN[client].values()]
OTHERS = [client for client in CLIENTS if client not in HANGING]
HANG_SECONDS = 25


def run_known_flaws(client):
    """Return a client's report on the scenarios that it is known to fail, and on some that it must pass."""
    peer = CLIENTS[client][1] or "mcp1"
    need((ROOT / ".peers" / peer / ".installed").exists(), "needs `make peers` and .ci/setup/node.sh")

    timeout = HANG_SECONDS if client in HANGING else PATIENCE
    passes = ["plain", *PASSES.get(client, [])]
    if CLIENTS[client][0]:
        passes.append("stdio")
    only = ",".join([*passes, *KNOWN[client]])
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
