"""The HTTP headers that repeat parts of a request, as 2026-07-28 wants."""

import base64
import json
import re
from typing import Any

from mcpyard.jsonrpc import Json

VERSION_HEADER = "mcp-protocol-version"

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_HEADER_NAME = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")


def is_modern(message: Json) -> bool:
    """Return whether a request names its revision itself, as those of 2026-07-28 do."""
    match message:
        case {"method": _, "params": {"_meta": dict(meta)}}:
            return _VERSION_KEY in meta
    return False


def mirrored_headers(message: Json, input_schema: Any = None) -> dict[str, str]:
    """Return a request's headers, which for a call depend on its tool's schema. Older ones need none."""
    if not is_modern(message):
        return {}

    params = message["params"]
    values = {
        VERSION_HEADER: params["_meta"][_VERSION_KEY],
        "mcp-method": message["method"],
        "mcp-name": params.get("name", params.get("uri")),
    }
    values |= _marked_arguments(input_schema, params.get("arguments"))
    return {name: header_value(value) for name, value in values.items() if isinstance(value, str)}


def header_value(text: str) -> str:
    """Return the text itself if a header can hold it, and otherwise MCP's base64 form of it."""
    is_safe = text.isascii() and text.isprintable() and text == text.strip()
    if is_safe and not text.startswith("=?base64?"):
        return text
    encoded = base64.b64encode(text.encode()).decode()
    return f"=?base64?{encoded}?="


def _marked_arguments(schema: Any, value: Any) -> dict[str, str]:
    """Return the text of each argument that a schema marks with `x-mcp-header`, by its header's name."""
    match schema, value:
        case {"x-mcp-header": str(name)}, str() | int() if _HEADER_NAME.fullmatch(name):
            text = value if isinstance(value, str) else json.dumps(value)
            return {f"mcp-param-{name.lower()}": text}
        case {"properties": dict(properties)}, dict():
            marked: dict[str, str] = {}
            for key, argument in value.items():
                marked |= _marked_arguments(properties.get(key), argument)
            return marked
    return {}
