"""The A2A Agent Card of our scripted agent."""

from typing import Any

from mcpyard import __version__
from mcpyard.agent.a2a_versions import VERSIONS

MCP_CONFIG_EXTENSION = "urn:agentenv:mcp-config/v1"


def agent_card(url: str) -> dict[str, Any]:
    """Return the card of an agent whose JSON-RPC endpoint is at `url`."""
    description = "Plays a fixed script of MCP tool calls, then replies."
    add = {"method": "POST", "request": {"required": ["url"], "optional": ["name", "headers"]}}
    get = {"method": "POST", "request": {"required": ["task_id"]}}
    return {
        "name": "mcpyard-scripted",
        "description": description,
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": each.number} for each in VERSIONS
        ],
        "url": url,  # A client of 0.3 reads this, `protocolVersion` and `preferredTransport`.
        "version": __version__,
        "protocolVersion": "0.3.0",
        "preferredTransport": "JSONRPC",
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "script", "name": "Play a script", "description": description, "tags": ["mcp"]}],
        "capabilities": {
            "streaming": False,
            "extensions": [
                {
                    "uri": MCP_CONFIG_EXTENSION,
                    "params": {"endpoint": "/ext/mcp-config", "methods": {"add": add}},
                },
                {
                    "uri": "urn:agentenv:trajectory/v1",
                    "params": {"endpoint": "/ext/trajectory", "methods": {"get": get}},
                },
            ],
        },
    }
