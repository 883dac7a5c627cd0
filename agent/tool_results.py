"""Turn all that a tool returned into the content of a chat message."""

import json
from contextlib import suppress
from typing import Any

from mcp import MCPError
from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from mcpyard.agent.mcp_client import describe_call_error

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The kinds of image that model services take."""
NO_CONTENT = "The call succeeded, and returned nothing."

_LINK_FIELDS = {"uri", "name", "title", "description", "mime_type", "size"}

Part = dict[str, Any]
Content = str | list[Part]
"""A text or, if there is an image among them, parts in the form of Chat Completions."""


def result_content(result: CallToolResult) -> Content:
    """Return a tool's result as the model gets it. What no service takes, such as audio, is named."""
    parts: list[Part] = []
    for block in result.content:
        parts += _parts(block)
    if result.structured_content is not None and not _is_repeated_in_text(result):
        parts.append(_text(_json(result.structured_content)))

    if result.is_error:
        parts = _marked_as_error(parts)
    if any(part["type"] != "text" for part in parts):
        return parts
    return as_text(parts) or NO_CONTENT


def error_content(error: MCPError) -> str:
    """Return a JSON-RPC error as the model gets it."""
    if error.data is None:
        return f"Error: {describe_call_error(error)}"
    return f"Error: {describe_call_error(error)}\n{_json(error.data)}"


def as_text(content: Content) -> str:
    """Return content for the record, where an image is only named."""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "[image]") for part in content)


def _parts(block: ContentBlock) -> list[Part]:
    match block:
        case TextContent(text=""):
            return []  # Some services refuse an empty part.
        case TextContent():
            return [_text(block.text)]
        case ImageContent() if block.mime_type in IMAGE_TYPES:
            return [_image(block.mime_type, block.data)]
        case ResourceLink():
            link = block.model_dump(mode="json", by_alias=True, exclude_none=True, include=_LINK_FIELDS)
            return [_text(f"[link: {_json(link)}]")]
        case EmbeddedResource():
            return _resource_parts(block.resource)
        case _:
            return [_text(f"[{block.type} of type {block.mime_type}, which can't be shown]")]


def _resource_parts(resource: TextResourceContents | BlobResourceContents) -> list[Part]:
    if isinstance(resource, TextResourceContents):
        return [_text(f"[resource {resource.uri}]\n{resource.text}")]
    if resource.mime_type in IMAGE_TYPES:
        return [_text(f"[resource {resource.uri}]"), _image(resource.mime_type, resource.blob)]
    kind = resource.mime_type or "unknown"
    return [_text(f"[resource {resource.uri} of type {kind}, which can't be shown]")]


def _is_repeated_in_text(result: CallToolResult) -> bool:
    """Return whether a text block holds the structured content, as MCP advises.

    The SDKs put a value that is no object under the key `result`.
    """
    values: list[Any] = []
    for block in result.content:
        if isinstance(block, TextContent):
            values.append(block.text)
            with suppress(ValueError, RecursionError):
                values.append(json.loads(block.text))
    return any(result.structured_content in (value, {"result": value}) for value in values)


def _marked_as_error(parts: list[Part]) -> list[Part]:
    if parts and parts[0]["type"] == "text":
        return [_text(f"Error: {parts[0]['text']}"), *parts[1:]]
    return [_text("Error: the call failed."), *parts]


def _text(text: str) -> Part:
    return {"type": "text", "text": text}


def _image(media_type: str, base64: str) -> Part:
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{base64}"}}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
