"""`mcpyard interop`: every scenario can pass and can fail, and the command says so clearly."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import pytest_asyncio
from hypothesis import given
from hypothesis import strategies as st

from mcpyard.interop.judge import differences
from mcpyard.interop.scenario import LAST_LEGACY as OLD
from mcpyard.interop.scenario import MODERN as NEW
from mcpyard.interop.scenario import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.serving import listening
from mcpyard.interop.suite import Suite
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.process import Processes

from support import MCPYARD, PATIENCE, ROOT, eventually, json_lines, mcpyard, processes, started

in_the_yard = pytest.mark.asyncio(loop_scope="module")

# For each scenario: a client's revision, a defect that the scenario must find, and what it must say.
DEFECTS = [
    ("plain", NEW, "lies", 'is "done"'),
    ("sse-replies", NEW, "accepts-json", "Expected Accept"),
    ("request-headers", OLD, "no-version", "mcp-protocol-version: 2025-11-25"),
    ("param-headers", NEW, "no-param-headers", "mcp-param-region"),
    ("session-id", OLD, "no-session-id", "carry the session's id"),
    ("session-none", OLD, "needs-a-session", "no session"),
    ("session-delete", OLD, "no-delete", "Expected a DELETE"),
    ("bearer-token", "all", "token-once", '"tools/call" lacked it'),
    ("old-sse", "all", "ignores-endpoint", "the store has none"),
    ("stdio", "all", "pretty-prints", "a whole message on each line"),
    ("handshake", OLD, "no-initialized", "then notifications/initialized"),
    ("handshake", OLD, "late-initialized", "it came last"),
    ("envelope", NEW, "no-envelope", '"jsonrpc": "2.0"'),
    ("request-headers", OLD, "bare-initialized", "mcp-protocol-version"),
    ("server-ping", OLD, "null-pong", "as an object"),
    ("session-id-in-response", OLD, "bare-responses", "it had none"),
    ("stray-response", NEW, "any-id", "not this"),
    ("request-ids", OLD, "counts-again", "1 came twice"),
    ("request-ids", OLD, "one-id", "1 came twice"),
    ("request-metadata", NEW, "no-metadata", "clientCapabilities"),
    *((f"revision-{each}", OLD, "ignores-offer", "went on with") for each in REVISIONS[:3]),
    (f"revision-{OLD}", "2025-06-18", "ignores-offer", "went on with"),
    ("revision-unknown", OLD, "ignores-offer", "to disconnect"),
    ("fallback-empty-400", "all", "one-fallback", "the store has none"),
    ("fallback-unknown-method", "all", "one-fallback", "Bad request"),
    ("pages", OLD, "one-page", "lacks 291"),
    ("pages-uneven", NEW, "stops-at-short-page", "read on after"),
    ("cursor-opaque", NEW, "trims-cursor", "never gave out that cursor"),
    ("cursor-empty", NEW, "falsy-cursor", 'lacks 1: ["write"]'),
    ("list-changed", OLD, "caches-tools", 'lacks 1: ["newcomer"]'),
    ("sse-comments", NEW, "needs-a-space", "the stream ended"),
    ("sse-multiline", NEW, "last-data-line", "JSONDecodeError"),
    ("sse-crlf", NEW, "only-lf", "the stream ended"),
    ("sse-cr", NEW, "no-bare-cr", "the stream ended"),
    ("sse-bom", NEW, "keeps-bom", "the stream ended"),
    ("sse-split", NEW, "unicode-line-ends", "expected"),
    ("sse-priming", OLD, "parses-empty-data", "JSONDecodeError"),
    ("sse-left-open", NEW, "reads-to-the-end", "timed out"),
    ("sse-resume", OLD, "never-resumes", "Last-Event-ID"),
    ("sse-retry", OLD, "impatient", "wait 1500 ms"),
    ("notifications", OLD, "first-event-wins", "expected a result"),
    ("progress", "all", "drops-progress", "reported []"),
    ("cancellation", "all", "never-cancels", "close the call's stream"),
    ("server-ping", OLD, "wrong-answers", "response to ping"),
    ("server-unknown-request", OLD, "wrong-answers", "with `error`"),
    ("elicitation", "all", "no-action", "accepts, declines or cancels"),
    ("input-required", NEW, "never-retries", "the store has none"),
    ("input-required-state", NEW, "keeps-state", "requestState null"),
    ("input-required-state", NEW, "one-id", "new request id"),
    ("schema-refs", NEW, "chokes-on:$ref", "unsupported schema"),
    ("schema-keywords", NEW, "chokes-on:anyOf", "unsupported schema"),
    ("schema-open", NEW, "fills-in-nulls", 'has gained "b"'),
    ("schema-draft-07", NEW, "chokes-on:draft-07", "unsupported schema"),
    ("schema-remote-ref", NEW, "fetches-refs", "it fetched that"),
    ("schema-invalid-header", "all", "keeps-invalid-tools", 'also has ["invalid"]'),
    ("output-2020-12", NEW, "chokes-on:prefixItems", "unsupported schema"),
    ("output-mismatch", NEW, "never-validates", "expected an error"),
    ("output-any-value", NEW, "text-only", "structuredContent is missing"),
    ("tool-names", NEW, "folds-names", 'lacks 1: ["getUser"]'),
    ("argument-names", NEW, "drops-config", "arguments.config is missing"),
    ("content-types", NEW, "text-only", "call image"),
    ("content-audio-link", NEW, "text-only", "call audio"),
    ("unicode", NEW, "ascii-only", "arguments.text should be"),
    ("json-values", NEW, "drops-falsy", "arguments.zero is missing"),
    ("big-integers", NEW, "rounds", "should be 9007199254740993 and is 9007199254740992"),
    ("large-json", NEW, "small-buffer", "JSONDecodeError"),
    ("large-sse", NEW, "small-buffer", "JSONDecodeError"),
    ("fault-delay", NEW, "short-timeout", "timed out"),
    ("fault-hang", "all", "retries-anything", "the store has 2"),
    ("fault-429", NEW, "impatient", "Retry-After"),
    ("fault-503", NEW, "dies-of-errors", "status 1. Its standard error ends: giving up"),
    ("fault-502-applied", NEW, "retries-anything", "the store has 2"),
    ("fault-rpc-error", NEW, "hides-errors", "says 'The shelf is full'"),
    ("fault-tool-error", NEW, "ignores-is-error", "expected an error"),
    ("fault-cut", NEW, "dies-of-errors", "giving up"),
    ("fault-cut", NEW, "chokes-on:count", "Expected a call of write"),
    ("fault-lost-reply", NEW, "retries-anything", "the store has 2"),
    ("fault-lost-reply", REVISIONS[0], "retries-anything", "the store has 2"),
    ("fault-stream-end", NEW, "new-key", "the store has 2"),
    ("fault-expired-session", OLD, "keeps-dead-session", "Expected a new initialize"),
]
# Failures that the scenario's section doesn't forbid.
NO_BREACH = [
    ("plain", NEW, "writes-twice", "the store has 2"),
    ("plain", OLD, "drops-an-argument", "arguments.tags is missing"),
    ("sse-crlf", OLD, "drops-an-argument", "its rule doesn't cover this"),
    ("sse-crlf", OLD, "lies", "fails plain too"),
    ("server-ping", OLD, "chokes-on:count", "fails plain too"),
    (f"revision-{NEW}", NEW, "lies", 'is "done"'),
    ("pages-uneven", NEW, "stops-at-empty-page", "lacks 1"),
    ("schema-refs", NEW, "text-only", "structuredContent is missing"),
    ("schema-remote-ref", NEW, "dies-of-schemas", "giving up"),
    ("output-mismatch", NEW, "dies-of-schemas", "giving up"),
]
# What the specification allows, or asks for in another scenario.
ALLOWED = [
    *((name, NEW, "one-page", "skipped") for name in ("pages-uneven", "cursor-opaque", "cursor-empty")),
    ("elicitation", OLD, "url-only", "skipped"),
    ("elicitation", OLD, "wrong-answers", "skipped"),
    ("fault-expired-session", OLD, "no-session-id", "skipped"),
    ("request-headers", OLD, "old-version", "passed"),
    ("bearer-token", "all", "probes-first", "passed"),
    ("input-required-state", NEW, "never-retries", "skipped"),
    (f"revision-{OLD}", NEW, "none", "skipped"),
]


def small(revision=NEW, defect="none"):
    return [sys.executable, "-I", "-S", str(ROOT / "tests/helpers/agents/small_client.py"), revision, defect]


def interop(*options, command=None):
    patient = ["--sandbox", "process", "--timeout", PATIENCE]
    return mcpyard("interop", *patient, *options, "--", *(command or small()))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def run():
    async with Runtime([], Processes()) as runtime, listening(runtime.gateway) as port:

        async def run(command, names=SCENARIOS, timeout=PATIENCE):
            outcomes = Suite(runtime, port, command, timeout).run([SCENARIOS[name] for name in names])
            return {outcome.scenario: outcome async for outcome in outcomes}

        yield run


def having(verdict, outcomes):
    return {name: outcome.reasons for name, outcome in outcomes.items() if outcome.verdict == verdict}


@in_the_yard
async def test_a_good_client_fails_nothing_in_any_revision_and_every_scenario_can_pass(run):
    passed = set()
    for revision in ("all", *REVISIONS):
        names = [s.name for s in SCENARIOS.values() if s.level == "must" or revision in ("all", OLD)]
        outcomes = await run(small(revision), names)
        assert having("failed", outcomes) == {}
        passed |= set(having("passed", outcomes))
    assert passed == set(SCENARIOS)


def test_every_scenario_has_a_defect_to_find_and_a_section_if_it_claims_one():
    assert {name for name, *_ in DEFECTS + NO_BREACH} == set(SCENARIOS) and len(SCENARIOS) >= 50
    assert [s.name for s in SCENARIOS.values() if (s.level == "robustness") != (s.cite(None) is None)] == []


@in_the_yard
@pytest.mark.parametrize(("name", "revision", "defect", "says"), DEFECTS + NO_BREACH)
async def test_a_defect_is_found_and_named(run, name, revision, defect, says):
    outcome = (await run(small(revision, defect), [name]))[name]
    assert outcome.verdict == "failed" and says in " ".join(outcome.reasons)
    assert outcome.exchange
    level = "robustness" if (name, revision, defect, says) in NO_BREACH else SCENARIOS[name].level
    assert (outcome.level, outcome.spec is None) == (level, level == "robustness")


@in_the_yard
@pytest.mark.parametrize(("name", "revision", "habit", "verdict"), ALLOWED)
async def test_what_the_specification_allows_does_not_fail(run, name, revision, habit, verdict):
    assert (await run(small(revision, habit), [name]))[name].verdict == verdict


@in_the_yard
async def test_the_clients_own_revision_is_cited_and_what_that_lacks_is_skipped(run):
    outcomes = await run(small("2025-06-18"), ["sse-replies", "sse-priming"])
    assert outcomes["sse-replies"].spec == "2025-06-18 basic/transports#sending-messages-to-the-server"
    assert outcomes["sse-priming"].reasons == ["The client speaks 2025-06-18, which lacks this."]


@in_the_yard
@pytest.mark.parametrize("script", ["true", 'for _ in 1 2 3; do echo \'{"error": "no"}\'; done'])
async def test_a_client_that_does_nothing_passes_nothing(run, script):
    outcomes = await run(["sh", "-c", script])
    assert not having("passed", outcomes) and len(having("failed", outcomes)) > 50
    assert [name for name in having("failed", outcomes) if outcomes[name].level != "robustness"] == ["plain"]


@in_the_yard
async def test_a_client_that_hangs_at_its_start_runs_once_and_is_killed(run):
    outcomes = await run(["sh", "-c", "echo $$ >> pids; exec sleep 600"], timeout=2)
    assert "It hung" in outcomes["plain"].reasons[0] and not having("passed", outcomes)
    [pid] = Path("pids").read_text().split()
    assert int(pid) not in processes()


@in_the_yard
async def test_waiting_clients_do_not_keep_others_from_starting(run):
    """Each waits, after its steps, until all have got that far."""
    names = [name for name in SCENARIOS if name.startswith("schema-") and not SCENARIOS[name].feature]
    wait = f"until [ $(ls *.out | wc -l) -gt {len(names)} ]; do sleep 0.1; done"
    script = (
        f'{shlex.join(small())} "$0" > $$; mv $$ $$.out; [ $(ls *.out | wc -l) = 1 ] || {wait}; cat $$.out'
    )
    assert set(having("passed", await run(["sh", "-c", script], names))) == set(names)


@in_the_yard
async def test_logging_is_passed_over_and_a_flood_is_cut_short(run):
    logs = """echo starting; echo '{"level": 1}'; echo '{"tools": 3}'"""
    chatty = f"{logs}; echo '{{{{'; {shlex.join(small())} $0"
    chatty += """ | sed 's/^{"result"/{"error": null, "result"/'"""
    assert (await run(["sh", "-c", chatty], ["plain"]))["plain"].verdict == "passed"
    [flooded] = (await run(["sh", "-c", "cat /dev/zero"], ["plain"])).values()
    assert "more than 32 MiB" in flooded.reasons[0]


@in_the_yard
async def test_a_client_may_exit_on_meeting_an_unknown_revision(run):
    silent = f"{shlex.join(small(OLD))} $0 | grep -v '^{{.error'"
    assert (await run(["sh", "-c", silent], ["revision-unknown"]))["revision-unknown"].verdict == "passed"


def test_a_failure_shows_the_exchange_and_a_command_that_repeats_it():
    done = interop("--only", "fault-lost-reply,plain", command=small(NEW, "retries-anything"))
    assert done.returncode == 1 and "1 passed, 1 failed (1 robustness), 0 skipped" in done.stdout
    assert "< (connection closed)" in done.stdout and "mcp-name: write" in done.stdout
    again = shlex.split(re.search("Run it alone: mcpyard (.*)", done.stdout)[1])
    assert "0 passed, 1 failed" in mcpyard(*again).stdout


def test_json_junit_the_run_folder_and_a_baseline_agree():
    only, rounding = ["--only", "plain,big-integers,stdio"], small(NEW, "rounds")
    files = ["--junit", "a.xml", "--save-baseline", "known.toml", "--output", "out"]
    done = interop(*only, *files, "--json", command=rounding)
    lines = json_lines(done.stdout)
    assert [(line["scenario"], line["level"], line["verdict"]) for line in lines] == [
        ("plain", "must", "passed"),
        ("stdio", "must", "skipped"),
        ("big-integers", "robustness", "failed"),
    ]
    assert json.loads(Path("out/interop.json").read_text())["clients"][0]["scenarios"] == lines
    totals = ElementTree.parse("a.xml").getroot().attrib
    assert (done.returncode, totals["tests"], totals["failures"], totals["skipped"]) == (1, "3", "1", "1")

    assert interop(*only, "--baseline", "known.toml", command=rounding).returncode == 0
    mended = interop(*only, "--baseline", "known.toml")
    assert mended.returncode == 1 and "out of the baseline: big-integers" in mended.stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--only", "page", "--", "true"], "Did you mean 'pages'?"),
        (
            ["--baseline", "known.toml", "--", "true"],
            "known.toml:1: failures[1]: there is no scenario 'plane'",
        ),
        (["--sandbox", "process", "--", "./no-such-client"], "can't start"),
        ([], "after `--`"),
    ],
)
def test_a_wrong_call_is_refused(arguments, says):
    Path("known.toml").write_text('failures = ["plane"]')
    done = mcpyard("interop", *arguments)
    assert done.returncode == 2 and says in done.stderr
    assert not list(Path().glob("mcpyard-runs/*"))


def test_an_interrupt_leaves_no_client_behind():
    command = ["sh", "-c", "echo $$ > new; mv new pid; exec sleep 600"]
    with started(MCPYARD, "interop", "--sandbox", "process", "--timeout", 600, "--", *command) as process:
        eventually(Path("pid").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert int(Path("pid").read_text()) not in processes()


@pytest.mark.parametrize(
    ("name", "defect", "verdict"),
    [("sse-crlf", "none", "passed"), ("unicode", "lies", "failed"), ("session-id", "none", "skipped")],
)
def test_a_client_that_takes_a_prompt_is_judged_by_the_receipts_that_it_sends_back(name, defect, verdict):
    def follow(*steps):
        env = {"MCPYARD_PLAN": json.dumps([{"op": "list"}, *steps])}
        return subprocess.check_output([*small(NEW, defect), url], env=env, text=True, timeout=PATIENCE)

    with started(MCPYARD, "serve", "--scenario", name, "--sandbox", "process", "--json") as process:
        first = json.loads(process.stdout.readline())
        url = first["config"]["mcpServers"]["mcpyard"]["url"]
        calls = re.findall(r"Call the tool (\w+) with (\{.*\})\.", first["prompt"])
        seen = follow(*({"op": "call", "tool": tool, "arguments": json.loads(text)} for tool, text in calls))
        follow({"op": "call", "tool": "report", "arguments": {"receipts": seen}})
        process.send_signal(signal.SIGINT)
        [line] = json_lines(process.communicate(timeout=PATIENCE)[0])
    assert (line["verdict"], process.returncode) == (verdict, verdict == "failed"), line["reasons"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.text("ab", max_size=1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=4,
)


@given(JSON, JSON)
def test_two_values_differ_exactly_when_their_json_does(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert same == (not list(differences(one, other, "x")))
    assert not list(differences(one, one, "x"))
