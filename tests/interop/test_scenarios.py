"""Every scenario finds the defect that it is about, and fails nothing that the specification allows."""

import asyncio

import pytest
import pytest_asyncio

from mcpyard.interop.revisions import LAST_LEGACY as OLD
from mcpyard.interop.revisions import MODERN as NEW
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS, select

from interop_clients import small

# The client with every feature, against servers of one revision.
FULL_NEW = f"all in {NEW}"
FULL_OLD = f"all in {OLD}"

# For each scenario: a client's revision, a defect that the scenario must find, and what it must say.
DEFECTS = [
    ("plain", NEW, "lies", 'is "done"'),
    ("sse-replies", NEW, "accepts-json", "Expected Accept"),
    ("request-headers", OLD, "no-version", "mcp-protocol-version: 2025-11-25"),
    ("param-headers", NEW, "no-param-headers", "mcp-param-region"),
    ("session-id", OLD, "no-session-id", "carry the session's id"),
    ("session-none", OLD, "needs-a-session", "no session"),
    ("session-delete", OLD, "no-delete", "Expected a DELETE"),
    ("bearer-token", FULL_NEW, "token-once", '"tools/call" lacked it'),
    ("old-sse", "all", "ignores-endpoint", "the store has none"),
    ("stdio", FULL_NEW, "pretty-prints", "a whole message on each line"),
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
    ("list-changed", NEW, "caches-tools", 'lacks 1: ["newcomer"]'),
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
    ("progress", FULL_NEW, "drops-progress", "reported []"),
    ("cancellation", FULL_NEW, "never-cancels", "close the call's stream"),
    ("server-ping", OLD, "wrong-answers", "response to ping"),
    ("server-unknown-request", OLD, "wrong-answers", "with `error`"),
    ("elicitation", FULL_NEW, "empty-answers", "accepts, declines or cancels"),
    ("input-required", NEW, "never-retries", "the store has none"),
    ("input-required-state", NEW, "keeps-state", "requestState null"),
    ("input-required-state", NEW, "one-id", "new request id"),
    ("schema-refs", NEW, "chokes-on:$ref", "unsupported schema"),
    ("schema-keywords", NEW, "chokes-on:anyOf", "unsupported schema"),
    ("schema-open", NEW, "fills-in-nulls", 'has gained "b"'),
    ("schema-draft-07", NEW, "chokes-on:draft-07", "unsupported schema"),
    ("schema-remote-ref", NEW, "fetches-refs", "it fetched that"),
    ("schema-invalid-header", FULL_NEW, "keeps-invalid-tools", 'also has ["invalid"]'),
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
    ("fault-hang", FULL_NEW, "retries-anything", "the store has 2"),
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
    ("concurrent", FULL_NEW, "matches-by-order", "text should be"),
    ("get-stream", FULL_OLD, "ignores-get-stream", "ping on the GET stream"),
    ("get-stream-closed", FULL_OLD, "listens-for-anything", "a GET's Accept"),
    ("redirect", NEW, "never-follows", "it was redirected"),
    ("stdio-junk", FULL_NEW, "parses-junk", "JSONDecodeError"),
    ("stdio-broken-bytes", FULL_NEW, "strict-utf-8", "UnicodeDecodeError"),
    ("stdio-concurrent", FULL_OLD, "matches-by-order", "text should be"),
    ("stdio-crash", FULL_OLD, "new-key", "the store has 2"),
    ("stdio-restart", FULL_NEW, "never-restarts", "start the server again"),
    ("stdio-shutdown", FULL_OLD, "only-terminates", "left behind"),
    ("elicitation-slow", FULL_OLD, "deaf-while-asking", "while the user was thinking"),
    ("sampling", FULL_NEW, "empty-answers", "a role, content and a model"),
    ("roots", FULL_OLD, "bare-paths", "file:// URI"),
    ("schema-boolean", NEW, "chokes-on:true", "unsupported schema"),
    ("schema-unicode-pattern", OLD, "python-patterns", "bad escape"),
    ("schema-open", FULL_NEW, "closes-schemas", 'forbids the valid {"free"'),
    ("structured-only", FULL_OLD, "shows-text", "the model was given []"),
    ("structured-only", NEW, "text-only", "structuredContent is missing"),
    ("error-beside-schema", NEW, "validates-errors", "says 'The shelf is full'"),
    ("model-schemas", FULL_NEW, "flattens-schemas", "allows the invalid"),
    ("model-content", FULL_NEW, "shows-text", 'lacks ["in-file"]'),
    ("model-error", FULL_OLD, "shows-no-errors", "the model to be told"),
    ("resource-pages", FULL_NEW, "one-page", "result.resources should be"),
    ("resource-contents", FULL_OLD, "first-part-only", "result.contents should be"),
    ("resource-templates", FULL_NEW, "unquotes-uris", "nothing with these params"),
    ("prompt-pages", FULL_OLD, "one-page", "result.prompts should be"),
    ("prompt-arguments", FULL_NEW, "drops-falsy", "nothing with these params"),
    ("task-required", FULL_OLD, "never-asks-for-task", "ask for a task"),
    ("task-polling", FULL_OLD, "impatient", "wait 400 ms"),
    ("task-extension", FULL_NEW, "never-polls", "result.content is missing"),
    ("oauth", FULL_NEW, "token-in-query", "in a URL's query"),
    ("oauth-expiry", FULL_OLD, "logs-in-once", "call write_after"),
    ("oauth-refused", FULL_NEW, "logs-in-once", "call write_after"),
    ("oauth-refused-in-call", FULL_OLD, "drops-refused-response", "it was lost"),
    ("oauth-rotation", FULL_NEW, "keeps-refresh-token", "one came again"),
    ("oauth-concurrent", FULL_NEW, "unlocked-refresh", "one came again"),
    ("oauth-other-issuer", FULL_NEW, "trusts-any-issuer", "another authorization server got it"),
    ("token-redirect", FULL_NEW, "sends-token-anywhere", "followed a redirect"),
    # A session that the client throws away first hides nothing.
    ("fault-expired-session", OLD, "keeps-dead-session+probe", "Expected a new initialize"),
    ("session-delete", OLD, "no-delete+probe", "Expected a DELETE"),
    ("handshake", OLD, "no-initialized+probe", "then notifications/initialized"),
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
    ("schema-refs", FULL_NEW, "drops-defs", "is no valid schema"),
    ("plain", OLD, "uses-deleted-session+probe", "expected the tools' names"),
    # The rule came with a later revision.
    ("cursor-empty", OLD, "falsy-cursor", 'lacks 1: ["write"]'),
    ("schema-boolean", OLD, "chokes-on:true", "unsupported schema"),
    ("schema-keywords", REVISIONS[1], "chokes-on:anyOf", "unsupported schema"),
    ("list-changed", OLD, "caches-tools", 'lacks 1: ["newcomer"]'),
    ("list-changed", FULL_OLD, "drops-notifications", "to reach the caller"),
]
# What the specification allows, or asks for in another scenario.
ALLOWED = [
    *((name, NEW, "one-page", "skipped") for name in ("pages-uneven", "cursor-opaque", "cursor-empty")),
    ("elicitation", OLD, "url-only", "skipped"),
    ("elicitation", OLD, "wrong-answers", "skipped"),
    ("fault-expired-session", OLD, "no-session-id", "skipped"),
    ("request-headers", OLD, "old-version", "passed"),
    ("bearer-token", FULL_NEW, "probes-first", "passed"),
    ("input-required-state", NEW, "never-retries", "skipped"),
    (f"revision-{OLD}", NEW, "none", "skipped"),
    ("json-values", FULL_NEW, "prefers-structure", "passed"),
    ("concurrent", FULL_NEW, "one-at-a-time", "skipped"),
    ("get-stream", FULL_OLD, "never-listens", "skipped"),
    ("oauth-rotation", FULL_NEW, "never-refreshes", "skipped"),
    *((name, OLD, "none+probe", "passed") for name in ("handshake", "session-delete", "request-ids")),
]


def test_every_scenario_has_a_defect_to_find_and_a_section_if_it_claims_one():
    assert {name for name, *_ in DEFECTS + NO_BREACH} == set(SCENARIOS) and len(SCENARIOS) >= 50
    assert [s.name for s in SCENARIOS.values() if (s.level == "robustness") != (s.cite(None) is None)] == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def results(request, run):
    """The result of each selected case. They run side by side, because many wait for a timeout."""
    slots = asyncio.Semaphore(8)

    async def result_of(name, revision, habit):
        speaks, _, served = revision.partition(" in ")
        # To name the revision spares the runs that look for a second era.
        chosen = [] if SCENARIOS[name].sets_revisions else [served or speaks]
        async with slots:
            return (await run(small(speaks, habit), [name], revisions=chosen))[name]

    cases = []
    for item in request.session.items:
        if item.path == request.path and "results" in item.fixturenames:
            cases.append(tuple(item.callspec.params[key] for key in ("name", "revision", "habit")))
    return dict(zip(cases, await asyncio.gather(*(result_of(*case) for case in cases)), strict=True))


@pytest.mark.e2e
@pytest.mark.parametrize(("name", "revision", "habit", "says"), DEFECTS + NO_BREACH)
def test_a_defect_is_found_and_named(results, name, revision, habit, says):
    result = results[name, revision, habit]
    assert result.verdict == "failed" and says in " ".join(result.reasons)
    assert result.exchange
    level = "robustness" if (name, revision, habit, says) in NO_BREACH else SCENARIOS[name].level
    assert (result.level, result.spec is None) == (level, level == "robustness")


@pytest.mark.e2e
@pytest.mark.parametrize(("name", "revision", "habit", "verdict"), ALLOWED)
def test_what_the_specification_allows_does_not_fail(results, name, revision, habit, verdict):
    assert results[name, revision, habit].verdict == verdict


@pytest.mark.parametrize(
    ("names", "revisions"),
    [
        (["must"], [NEW]),
        (["robustness"], REVISIONS[:-1]),
        (["must", "robustness"], REVISIONS),
        (["paging"], REVISIONS),
    ],
)
def test_a_level_selects_a_scenario_in_the_revisions_in_which_it_has_that_level(names, revisions):
    [scenario] = [each for each in select(names) if each.name == "cursor-empty"]
    assert list(filter(scenario.exists_in, REVISIONS)) == list(revisions)
