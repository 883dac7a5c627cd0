"""Anthropic's Claude Code."""

import json

from mcpyard.agent.harnesses.harness import NO_TIMEOUT_SECONDS, Harness, HarnessLaunch, HarnessTurn

_NO_TIMEOUT_MS = str(NO_TIMEOUT_SECONDS * 1000)
_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",  # The relay retries.
    "API_TIMEOUT_MS": _NO_TIMEOUT_MS,
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": _NO_TIMEOUT_MS,
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": _NO_TIMEOUT_MS,
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": _NO_TIMEOUT_MS,
    "MCP_CONNECT_TIMEOUT_MS": _NO_TIMEOUT_MS,
    "MCP_TIMEOUT": _NO_TIMEOUT_MS,
    "MCP_TOOL_TIMEOUT": _NO_TIMEOUT_MS,
    "ENABLE_TOOL_SEARCH": "false",
}


class ClaudeCode(Harness):
    """`claude --print`, with none of its own tools."""

    program = "claude"
    provider = "anthropic"

    def standard_input(self, message: str) -> str:
        """Return the message, indented if it would be taken for one of Claude Code's own commands."""
        if message.startswith("/"):
            return f" {message}"
        return message

    def launch(self, turn: HarnessTurn) -> HarnessLaunch:
        arguments = [
            "--print",
            f"--model={turn.model}",
            "--tools=",
            "--disable-slash-commands",
            "--strict-mcp-config",
            "--mcp-config=servers.json",
            "--append-system-prompt-file=instructions.txt",  # It cuts those that it gets from the server.
            "--allowedTools=mcp__mcpyard",
        ]
        if not turn.is_first:
            arguments.append("--continue")
        server = {"type": "http", "url": turn.mcp_url, "headers": dict(turn.mcp_headers), "alwaysLoad": True}
        files = {
            "servers.json": json.dumps({"mcpServers": {"mcpyard": server}}),
            "instructions.txt": turn.instructions,
        }
        return HarnessLaunch(arguments, _ENV, files)
