"""Tools in the form that chat models and trainers take."""

from collections.abc import Callable
from functools import partial
from typing import Any

Json = dict[str, Any]

_DEFINITIONS = "#/$defs/"
_NOT_SCHEMAS = ("const", "default", "enum", "examples")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")


def function_tool(tool: Json) -> Json:
    """Return a tool that `tools/list` describes as a function of the chat API, with each `$ref` inlined."""
    parameters = {"properties": {}, **with_inlined_refs(tool["inputSchema"])}
    function = {"name": tool["name"], "description": tool.get("description", ""), "parameters": parameters}
    return {"type": "function", "function": function}


def with_inlined_refs(schema: Json) -> Json:
    """Return a copy of one of our schemas, with each definition written out where it is used.

    A type that holds itself can't be written out. Its inner `$ref` stays, and so does `$defs`.
    """
    definitions = schema.get("$defs", {})
    recursive: set[str] = set()

    def inline(part: Json, enclosing: tuple[str, ...]) -> Json:
        inlined = map_subschemas(part, partial(inline, enclosing=enclosing))
        inlined.pop("discriminator", None)  # It points into `$defs`, and says nothing that `oneOf` doesn't.
        name = part.get("$ref", "").removeprefix(_DEFINITIONS)
        if name in enclosing:
            recursive.add(name)
        elif name in definitions:
            del inlined["$ref"]
            return inline(definitions[name], (*enclosing, name)) | inlined
        return inlined

    inlined = inline({key: value for key, value in schema.items() if key != "$defs"}, ())
    if recursive:
        inlined["$defs"] = definitions
    return inlined


def map_subschemas(schema: Json, change: Callable[[Json], Json]) -> Json:
    """Return a copy of a schema, in which each schema directly inside it has been changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        if isinstance(value, dict):
            return change(value)
        return value

    copy = {}
    for key, value in schema.items():
        if key in _NOT_SCHEMAS:
            copy[key] = value
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[key] = {name: changed(each) for name, each in value.items()}
        else:
            copy[key] = changed(value)
    return copy
