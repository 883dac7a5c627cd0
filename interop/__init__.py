"""Interop testing: scenarios that an MCP client is put through, and their verdicts."""
