"""The revisions of the MCP specification. Their names are dates, so they compare as strings."""

REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
LEGACY = REVISIONS[:-1]
"""The revisions of the first era, in which a client opens a session with `initialize`."""

FIRST = "2024-11-05"
FIRST_STREAMABLE = "2025-03-26"
"""The first revision with the Streamable HTTP transport."""
LAST_LEGACY = "2025-11-25"
MODERN = "2026-07-28"
"""The revision in which every request names its revision and capabilities in `_meta`."""

META_REVISION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
