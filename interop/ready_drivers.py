"""The drivers that come with mcpyard, for `mcpyard interop --driver`."""

from pathlib import Path

from mcpyard.packages import package_folder

DRIVERS = {
    "mcp1": "mcp_1.py",
    "mcp2": "mcp_2.py",
    "fastmcp": "fastmcp_client.py",
    "openai-agents": "openai_agents.py",
    "langchain": "langchain_adapters.py",
    "pydantic-ai": "pydantic_toolset.py",
    "typescript1": "typescript_1.cjs",
    "typescript2": "typescript_2.cjs",
    "ai-sdk": "ai_sdk.cjs",
}


def driver_file(name: str) -> Path:
    """Return the script of a ready driver."""
    return package_folder("interop") / "drivers" / DRIVERS[name]


def proxy_driver_file() -> Path:
    """Return the script of the client that stands behind a proxy under test."""
    return package_folder("interop") / "drivers" / "behind_proxy.py"
