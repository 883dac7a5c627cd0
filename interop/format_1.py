"""What a baseline of format 1 is about. mcpyard 0.1.0 wrote it, and ran fewer scenarios in one era."""

from mcpyard.interop.revisions import FIRST, LAST_LEGACY, MODERN

_SCENARIOS = """
plain sse-replies request-headers param-headers session-id session-none session-delete bearer-token old-sse
stdio handshake envelope request-ids request-metadata revision-2024-11-05 revision-2025-03-26
revision-2025-06-18 revision-2025-11-25 revision-2026-07-28 revision-unknown fallback-empty-400
fallback-unknown-method pages pages-uneven cursor-opaque cursor-empty list-changed sse-comments
sse-multiline sse-crlf sse-cr sse-bom sse-split sse-priming sse-left-open sse-resume sse-retry notifications
progress cancellation server-ping session-id-in-response stray-response server-unknown-request elicitation
input-required input-required-state schema-refs schema-keywords schema-open schema-draft-07
schema-remote-ref schema-invalid-header output-2020-12 output-mismatch output-any-value tool-names
argument-names content-types content-audio-link unicode json-values big-integers large-json large-sse
fault-delay fault-hang fault-429 fault-503 fault-502-applied fault-rpc-error fault-tool-error fault-cut
fault-lost-reply fault-stream-end fault-expired-session
"""
_SKIPPED_BEFORE = {
    "cursor-empty": MODERN,
    "schema-remote-ref": MODERN,
    "schema-refs": LAST_LEGACY,
    "schema-keywords": LAST_LEGACY,
}


def format_1_covers(scenario: str, revision: str | None, first_revision: str | None) -> bool:
    """Return whether 0.1.0 ran a scenario in a revision, for a client that picks `first_revision`."""
    if scenario not in _SCENARIOS.split() or revision != first_revision:
        return False
    return revision is None or revision >= _SKIPPED_BEFORE.get(scenario, FIRST)
