"""Keep a relayed agent from using the model's service as a way out of its sandbox."""

import re
from typing import Any

from mcpyard.gateway.relay.wire_format import Json

_CLIENT_TOOL_TYPES = re.compile(
    r"function|custom|namespace|apply_patch|local_shell|computer|computer_use_preview|tool_search"
    r"|(bash|computer|memory|text_editor|tool_search_tool_bm25|tool_search_tool_regex)(_[0-9]{8})?"
)
"""The tools that the client runs itself, or that search only the request's own tools. No other passes."""

_HOSTED_FIELDS = (
    *("prompt", "web_search_options"),  # OpenAI's. A stored prompt can hold tools.
    *("container", "mcp_servers"),  # Anthropic's.
    *("plugins", "search_parameters"),  # OpenRouter's and xAI's.
)
_HISTORY_FIELDS = ("system", "messages", "input")
_TOOL_DATA_FIELDS = ("input", "arguments", "action", "actions", "operation")
"""A call's arguments, and the like. The service reads them as text, so they may hold any URL."""
_FETCHED_FIELDS = ("url", "image_url", "file_url", "audio_url", "video_url")
_CITATION_FIELDS = ("annotations", "citations")


class ReachesOut(ValueError):
    """A request would make the service search, run code or fetch something."""


def refuse_reach(request: Json) -> None:
    """Raise `ReachesOut` if a request asks the service for more than its model's answer."""
    for name in _HOSTED_FIELDS:
        if request.get(name) not in (None, []):
            raise ReachesOut(f"the field {name}")
    _check_tools(request.get("tools"))
    for name in _HISTORY_FIELDS:
        _check_history(request.get(name))


def _check_tools(tools: Any) -> None:
    if not isinstance(tools, list):
        return
    for tool in tools:
        if not _is_client_tool(tool):
            raise ReachesOut(f"the tool {tool!r:.100}")
        _check_tools(tool.get("tools"))  # A namespace holds more.


def _is_client_tool(tool: Any) -> bool:
    match tool:
        case {"type": "shell", "environment": {"type": "local"}}:
            return True
        case {"type": str(kind)}:
            return _CLIENT_TOOL_TYPES.fullmatch(kind) is not None
        case dict():
            return tool.get("type") is None  # Anthropic's functions need no type.
    return False


def _check_history(part: Any) -> None:
    """Look through a part of a history for tools that it adds, and for content that it gives by address."""
    if isinstance(part, list):
        for each in part:
            _check_history(each)
    if not isinstance(part, dict):
        return

    for name, value in part.items():
        if name == "tools":
            _check_tools(value)
        elif name == "definition":  # Anthropic's way to add one tool in the middle of a conversation.
            _check_tools([value])
        elif name in _FETCHED_FIELDS and isinstance(value, str):
            _check_inline(value)
        elif name not in (*_TOOL_DATA_FIELDS, *_CITATION_FIELDS):
            _check_history(value)


def _check_inline(url: str) -> None:
    if not url.startswith("data:"):
        raise ReachesOut(f"the address {url!r:.100}")
