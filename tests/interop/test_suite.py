"""The suite with good clients, and with clients that hang, flood or do nothing."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from mcpyard.errors import YardError
from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import MODERN as NEW
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.steps import LIST, CallStep

from interop_clients import having, small
from support import processes

pytestmark = [pytest.mark.e2e, pytest.mark.asyncio(loop_scope="module")]


async def test_a_good_client_fails_nothing_in_any_revision_and_every_scenario_can_pass(run):
    musts = [scenario.name for scenario in SCENARIOS.values() if scenario.level == "must"]
    results = await run(small("all"))
    assert having("failed", results) == {} and having("skipped", results) == {}
    assert [name for name, result in results.items() if "skipped" in result.revisions.values()] == []

    for revision in REVISIONS[:3]:
        assert having("failed", await run(small(revision), musts)) == {}


async def test_a_client_is_tested_in_each_era_that_it_speaks_and_the_worst_verdict_counts(run):
    results = await run(small("all", "no-version"), ["request-headers", "session-id", "envelope"])
    assert results["envelope"].revisions == {NEW: "passed", OLD: "passed"}
    assert results["session-id"].revisions == {OLD: "passed"}
    assert {reason[:14] for reason in results["request-headers"].reasons} == {f"In {NEW}:", f"In {OLD}:"}

    [mixed] = (await run(small("all", "drops-notifications"), ["list-changed"])).values()
    assert (mixed.verdict, mixed.level, mixed.spec) == ("failed", "robustness", None)
    assert mixed.revisions == {NEW: "passed", OLD: "failed"}


@pytest.mark.parametrize("revision", [OLD, NEW])
async def test_an_era_that_the_client_declines_is_left_out(run, revision):
    assert (await run(small(revision), ["plain"]))["plain"].revisions == {revision: "passed"}


async def test_chosen_revisions_take_the_place_of_the_eras(run):
    chosen = [REVISIONS[1], REVISIONS[2]]
    results = await run(small("all"), ["plain", "request-headers", f"revision-{NEW}"], revisions=chosen)
    assert results["plain"].revisions == dict.fromkeys(chosen, "passed")
    assert results["request-headers"].revisions == {REVISIONS[2]: "passed"}
    assert "wasn't chosen" in results[f"revision-{NEW}"].reasons[0]


async def test_a_chosen_revision_that_the_client_does_not_speak_fails_with_no_breach(run):
    results = await run(small(NEW), ["plain", "pages"], revisions=[OLD])
    assert [(result.verdict, result.level) for result in results.values()] == [("failed", "robustness")] * 2
    assert f"speaks only {OLD}" in results["plain"].reasons[0]


@pytest.mark.parametrize("starved", ["exit 1", f'exec {shlex.join(small(OLD))} "$0"'])
async def test_a_client_that_gives_up_or_falls_back_at_its_start_is_tried_again(run, starved):
    """The second start, which is the scenario's first, goes as it would with no CPU."""
    script = f'echo >> starts; [ $(wc -l < starts) = 2 ] && {starved}; exec {shlex.join(small())} "$0"'
    results = await run(["sh", "-c", script], ["request-metadata"])
    assert results["request-metadata"].verdict == "passed" and Path("starts").read_text() == "\n" * 3


async def test_the_clients_own_revision_is_cited_and_what_that_lacks_is_skipped(run):
    results = await run(small("2025-06-18"), ["sse-replies", "sse-priming"])
    assert results["sse-replies"].spec == "2025-06-18 basic/transports#sending-messages-to-the-server"
    assert results["sse-priming"].reasons == ["The client speaks 2025-06-18, which lacks this."]


async def test_a_driver_that_crashes_does_not_pass_by_skipping_every_chosen_scenario(run):
    results = await run(["false"], ["oauth", "stdio"])
    assert [result.verdict for result in results.values()] == ["skipped", "skipped", "failed"]
    assert "sent no request" in results["plain"].reasons[0]
    assert list(await run(small(OLD), ["oauth"])) == ["oauth"]


@pytest.mark.parametrize("script", ["true", 'for _ in 1 2 3; do echo \'{"error": "no"}\'; done'])
async def test_a_client_that_does_nothing_passes_nothing(run, script):
    results = await run(["sh", "-c", script])
    assert not having("passed", results) and len(having("failed", results)) > 50
    assert [name for name in having("failed", results) if results[name].level != "robustness"] == ["plain"]


async def test_a_client_that_hangs_at_its_start_runs_twice_and_is_killed(run):
    results = await run(["sh", "-c", "echo $$ >> pids; exec sleep 600"], timeout=2)
    assert "It hung" in results["plain"].reasons[0] and not having("passed", results)
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert len(pids) == 2 and not any(pid in processes() for pid in pids)


async def test_waiting_clients_do_not_keep_others_from_starting(run):
    """Each waits, after its steps, until all have got that far."""
    names = [name for name in SCENARIOS if name.startswith("schema-") and not SCENARIOS[name].features]
    wait = f"until [ $(ls *.out | wc -l) -gt {len(names)} ]; do sleep 0.1; done"
    script = (
        f'{shlex.join(small())} "$0" > $$; mv $$ $$.out; [ $(ls *.out | wc -l) = 1 ] || {wait}; cat $$.out'
    )
    assert set(having("passed", await run(["sh", "-c", script], names, revisions=[NEW]))) == set(names)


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
