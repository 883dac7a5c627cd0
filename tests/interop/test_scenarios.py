"""Every scenario finds the defect that it is about, and fails nothing that the specification allows."""

import pytest

from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import MODERN as NEW
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS

from interop_clients import small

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


def test_every_scenario_has_a_defect_to_find_and_a_section_if_it_claims_one():
    assert {name for name, *_ in DEFECTS + NO_BREACH} == set(SCENARIOS) and len(SCENARIOS) >= 50
    assert [s.name for s in SCENARIOS.values() if (s.level == "robustness") != (s.cite(None) is None)] == []


@pytest.mark.e2e
@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(("name", "revision", "defect", "says"), DEFECTS + NO_BREACH)
async def test_a_defect_is_found_and_named(run, name, revision, defect, says):
    result = (await run(small(revision, defect), [name]))[name]
    assert result.verdict == "failed" and says in " ".join(result.reasons)
    assert result.exchange
    level = "robustness" if (name, revision, defect, says) in NO_BREACH else SCENARIOS[name].level
    assert (result.level, result.spec is None) == (level, level == "robustness")


@pytest.mark.e2e
@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(("name", "revision", "habit", "verdict"), ALLOWED)
async def test_what_the_specification_allows_does_not_fail(run, name, revision, habit, verdict):
    assert (await run(small(revision, habit), [name]))[name].verdict == verdict
