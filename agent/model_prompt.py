"""What the model agent tells its model, and the changes without which some services refuse that."""

from typing import Any

from mcpyard.tool_schemas import map_subschemas

Json = dict[str, Any]

INSTRUCTIONS = (
    "Do the user's task with the tools. When it is done, reply with a short answer and no tool call."
)

_NO_IMAGE = {"type": "text", "text": "[an image, which this model's service doesn't take]"}


def with_array_items(tool: Json) -> Json:
    """Return a tool's definition with `items` in each array's schema, which OpenAI insists on.

    A tuple's schema has none. The empty schema allows what was allowed before.
    """
    function = tool["function"]
    return tool | {"function": function | {"parameters": _schema_with_items(function["parameters"])}}


def _schema_with_items(schema: Json) -> Json:
    mended = map_subschemas(schema, _schema_with_items)
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        mended.setdefault("items", {})
    return mended


def without_images(history: list[Json]) -> list[Json]:
    """Return a history in which each image in a tool's result is only named."""
    plain = []
    for entry in history:
        if entry["role"] == "tool" and isinstance(entry["content"], list):
            parts = [_NO_IMAGE if part["type"] == "image_url" else part for part in entry["content"]]
            plain.append(entry | {"content": parts})
        else:
            plain.append(entry)
    return plain
