"""Our own MCP clients pass the suite, but for the exceptions that docs/interop.md lists."""

import re
import sys

import pytest

from mcpyard.interop.baseline import Baseline
from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import MODERN as NEW
from mcpyard.interop.scenarios import select

from compatibility import AGENTS, preloaded
from interop_clients import having
from support import ROOT

pytestmark = [pytest.mark.e2e, pytest.mark.asyncio(loop_scope="module")]

RELAY = "serve --stdio"


def exceptions_of(client):
    """Return a client's rows of the manual's table as a baseline."""
    section = (ROOT / "docs/interop.md").read_text().partition("## Our own clients")[2]
    failures = []
    for scenarios, clients in re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE):
        if f"`{client}`" in clients:
            failures += re.findall("`(.*?)`", scenarios)
    return Baseline(format=2, failures=failures)


@pytest.mark.parametrize(
    ("client", "revision", "only", "least_passed"),
    [
        ("model", NEW, [], 50),
        ("model", OLD, ["faults"], 8),
        ("scripted", OLD, [], 55),
        ("scripted", NEW, ["faults"], 8),
        ("bridge", OLD, [], 55),
        ("bridge", NEW, ["paging"], 5),
        (RELAY, NEW, [], 55),
        (RELAY, OLD, ["interplay"], 10),
    ],
)
async def test_it_fails_just_the_scenarios_that_the_manual_lists(
    run, monkeypatch, client, revision, only, least_passed
):
    monkeypatch.setenv("OWN_CLIENT", client)
    script = AGENTS / ("stdio_relay.py" if client == RELAY else "own_drivers.py")
    names = [scenario.name for scenario in select(only)]
    with preloaded(sys.executable, script) as python:
        command = [str(word) for word in (*python, script)]
        results = await run(command, names, revisions=[revision], is_proxy=client == RELAY)

    baseline = exceptions_of(client)
    judged = [baseline.applied_to(result, revision) for result in results.values()]
    assert {result.scenario: result.reasons for result in judged if result.is_new_failure} == {}
    assert [result.mended for result in judged if result.mended] == []
    assert len(having("passed", results)) >= least_passed
