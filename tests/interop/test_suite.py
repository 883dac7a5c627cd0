"""The suite with good clients, and with clients that hang, flood or do nothing."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from mcpyard.errors import YardError
from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenario import LIST, CallStep
from mcpyard.interop.scenarios import SCENARIOS

from interop_clients import having, small
from support import processes

pytestmark = [pytest.mark.e2e, pytest.mark.asyncio(loop_scope="module")]


async def test_a_good_client_fails_nothing_in_any_revision_and_every_scenario_can_pass(run):
    musts = [scenario.name for scenario in SCENARIOS.values() if scenario.level == "must"]
    passed = set()
    for revision in ("all", *REVISIONS):
        results = await run(small(revision), SCENARIOS if revision in ("all", OLD) else musts)
        assert having("failed", results) == {}
        passed |= set(having("passed", results))
    assert passed == set(SCENARIOS)


async def test_the_clients_own_revision_is_cited_and_what_that_lacks_is_skipped(run):
    results = await run(small("2025-06-18"), ["sse-replies", "sse-priming"])
    assert results["sse-replies"].spec == "2025-06-18 basic/transports#sending-messages-to-the-server"
    assert results["sse-priming"].reasons == ["The client speaks 2025-06-18, which lacks this."]


@pytest.mark.parametrize("script", ["true", 'for _ in 1 2 3; do echo \'{"error": "no"}\'; done'])
async def test_a_client_that_does_nothing_passes_nothing(run, script):
    results = await run(["sh", "-c", script])
    assert not having("passed", results) and len(having("failed", results)) > 50
    assert [name for name in having("failed", results) if results[name].level != "robustness"] == ["plain"]


async def test_a_client_that_hangs_at_its_start_runs_once_and_is_killed(run):
    results = await run(["sh", "-c", "echo $$ >> pids; exec sleep 600"], timeout=2)
    assert "It hung" in results["plain"].reasons[0] and not having("passed", results)
    [pid] = Path("pids").read_text().split()
    assert int(pid) not in processes()


async def test_waiting_clients_do_not_keep_others_from_starting(run):
    """Each waits, after its steps, until all have got that far."""
    names = [name for name in SCENARIOS if name.startswith("schema-") and not SCENARIOS[name].feature]
    wait = f"until [ $(ls *.out | wc -l) -gt {len(names)} ]; do sleep 0.1; done"
    script = (
        f'{shlex.join(small())} "$0" > $$; mv $$ $$.out; [ $(ls *.out | wc -l) = 1 ] || {wait}; cat $$.out'
    )
    assert set(having("passed", await run(["sh", "-c", script], names))) == set(names)


async def test_logging_is_passed_over_and_a_flood_is_cut_short(run):
    logs = """echo starting; echo '{"level": 1}'; echo '{"tools": 3}'"""
    chatty = f"{logs}; echo '{{{{'; {shlex.join(small())} $0"
    chatty += """ | sed 's/^{"result"/{"error": null, "result"/'"""
    assert (await run(["sh", "-c", chatty], ["plain"]))["plain"].verdict == "passed"
    [flooded] = (await run(["sh", "-c", "cat /dev/zero"], ["plain"])).values()
    assert "more than 32 MiB" in flooded.reasons[0]


async def test_a_client_may_exit_on_meeting_an_unknown_revision(run):
    silent = f"{shlex.join(small(OLD))} $0 | grep -v '^{{.error'"
    assert (await run(["sh", "-c", silent], ["revision-unknown"]))["revision-unknown"].verdict == "passed"


async def test_a_crash_of_the_scenarios_server_is_our_error_and_no_verdict(run, monkeypatch):
    async def crash(responder):
        responder.send_status(500)
        raise ZeroDivisionError

    monkeypatch.setitem(
        SCENARIOS, "unicode", replace(SCENARIOS["unicode"], steps=[LIST, CallStep(handler=crash)])
    )
    with pytest.raises(YardError, match="unicode: The scenario's server failed: ZeroDivisionError"):
        await run(small(), ["unicode"])
