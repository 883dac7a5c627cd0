"""The sections of the MCP specification that scenarios rest on, as paths below a revision's address."""

from mcpyard.interop.revisions import FIRST, LAST_LEGACY, MODERN

_HTTP = "basic/transports/streamable-http"

MESSAGES = {FIRST: "basic/messages", "2025-03-26": "basic#messages"}
SENDING = {
    "2025-03-26": "basic/transports#sending-messages-to-the-server",
    MODERN: f"{_HTTP}#sending-messages",
}
SESSIONS = {"2025-03-26": "basic/transports#session-management"}
VERSION_HEADER = {
    "2025-06-18": "basic/transports#protocol-version-header",
    MODERN: f"{_HTTP}#request-metadata",
}
PARAM_HEADERS = {MODERN: f"{_HTTP}#custom-headers-from-tool-parameters"}
OLD_SSE = {FIRST: "basic/transports#http-with-sse"}
REPLIES = OLD_SSE | SENDING
STDIO = {FIRST: "basic/transports#stdio", MODERN: "basic/transports/stdio"}
TOKENS = {"2025-03-26": "basic/authorization#token-requirements"}
HANDSHAKE = {FIRST: "basic/lifecycle#initialization"}
METADATA = {MODERN: "basic#meta"}
VERSIONS = {
    FIRST: "basic/lifecycle#version-negotiation",
    MODERN: "basic/versioning#protocol-version-negotiation",
}
FALLBACK = {MODERN: f"{_HTTP}#backward-compatibility"}
PAGING = {FIRST: "server/utilities/pagination#implementation-guidelines"}
PAGE_SIZE = {FIRST: "server/utilities/pagination#pagination-model"}
PING = {FIRST: "basic/utilities/ping#behavior-requirements"}
TIMEOUTS = {"2025-03-26": "basic/lifecycle#timeouts", MODERN: "basic/patterns/cancellation#timeouts"}
ROUND_TRIPS = {MODERN: "basic/patterns/mrtr#client-requirements-basic-workflow"}
ELICITATION = {LAST_LEGACY: "client/elicitation#capabilities"} | ROUND_TRIPS
JSON_SCHEMA = {LAST_LEGACY: "basic#json-schema-usage"}
REMOTE_REFS = {MODERN: "basic#ref-resolution"}
OUTPUT_SCHEMA = {"2025-06-18": "server/tools#output-schema"}
LISTENING = {"2025-03-26": "basic/transports#listening-for-messages-from-the-server"}
FRESHNESS = {MODERN: "server/utilities/caching#freshness-calculation"}
TOOL_ERRORS = {LAST_LEGACY: "server/tools#error-handling"}
ROOTS = {FIRST: "client/roots#root"}
RESTART = {MODERN: "basic/transports/stdio#unexpected-termination"}
SHUTDOWN = {FIRST: "basic/lifecycle#stdio", MODERN: "basic/transports/stdio#shutdown"}
TASK_SUPPORT = {LAST_LEGACY: "basic/utilities/tasks#tool-level-negotiation"}
TASK_POLLING = {LAST_LEGACY: "basic/utilities/tasks#getting-tasks"}
REFRESH_TOKENS = {MODERN: "basic/authorization#refresh-tokens"}
