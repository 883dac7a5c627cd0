"""The legal range of JSON Schema for input and output, and awkward names."""

from collections.abc import Iterator

from mcpyard.interop.judge import Seen
from mcpyard.interop.scenario import LAST_LEGACY, LIST, MODERN, Json, Listing, Scenario, Server, Use
from mcpyard.interop.scenarios import sections

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_NODE = {"$ref": "#/$defs/node"}
_TREE: Json = {
    "type": "object",
    "properties": {"root": _NODE},
    "required": ["root"],
    "$defs": {
        "node": {
            "type": "object",
            "properties": {"name": _TEXT, "children": {"type": "array", "items": _NODE}},
        }
    },
}
_A_TREE = {"root": {"name": "a", "children": [{"name": "b", "children": [{"name": "c", "children": []}]}]}}
_COMPOSED: Json = {
    "properties": {
        "id": {"anyOf": [_NUMBER, _TEXT]},
        "note": {"type": ["string", "null"]},
        "shape": {"oneOf": [{"const": "dot"}, {"type": "object", "required": ["side"]}]},
        "size": {"allOf": [_NUMBER, {"minimum": 1}], "not": {"const": 2}},
        "mode": {"enum": ["fast", 0, None]},
    },
    "if": {"properties": {"mode": {"const": 0}}},
    "then": {"required": ["size"]},
}
_PAIR = {"type": "array", "prefixItems": [_TEXT, _NUMBER], "items": False}
_RECENT: Json = {
    "type": "object",
    "properties": {"pair": _PAIR, "labels": {"type": "object", "patternProperties": {"^x-": _TEXT}}},
    "dependentRequired": {"pair": ["labels"]},
    "unevaluatedProperties": False,
}
_A_PAIR = {"pair": ["a", 1], "labels": {"x-team": "blue"}}
_DRAFT_7: Json = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"pair": {"$ref": "#/definitions/pair"}},
    "definitions": {"pair": {"type": "array", "items": [_TEXT, _NUMBER], "additionalItems": False}},
}
_COUNT: Json = {"type": "object", "properties": {"count": _NUMBER}, "required": ["count"]}
_BAD_HEADER = Use("invalid", schema={"properties": {"a": {"type": "string", "x-mcp-header": "has space"}}})
_RESERVED = [
    "config",
    "runtime",
    "self",
    "name",
    "type",
    "from",
    "kwargs",
    "_meta",
    "callbacks",
    "constructor",
]


def _both_ways(tool: str, schema: Json, value: Json) -> Use:
    return Use(tool, value, schema, schema, {"structuredContent": value})


def _fetches_nothing(seen: Seen) -> Iterator[str]:
    if any(entry.request.query == "schema" for entry in seen.wire):
        yield "Expected the client to leave a $ref to a network address alone, and it fetched that."


SCENARIOS = [
    Scenario(
        "schema-refs",
        "must",
        "Input and output schemas with $defs and a recursive $ref",
        sections.JSON_SCHEMA,
        [LIST, _both_ways("write", _TREE, _A_TREE)],
        since=LAST_LEGACY,
    ),
    Scenario(
        "schema-keywords",
        "must",
        "anyOf, oneOf, allOf, not, if, lists of types, prefixItems and unevaluatedProperties as input",
        sections.JSON_SCHEMA,
        [
            LIST,
            Use("composed", {"id": "7", "note": None, "shape": {"side": 2}, "size": 3, "mode": 0}, _COMPOSED),
            Use("recent", _A_PAIR, _RECENT),
        ],
        since=LAST_LEGACY,
    ),
    Scenario(
        "schema-open",
        "robustness",
        "A tool with no arguments, one that takes any, and optional arguments that are left out",
        steps=[
            LIST,
            Use("nothing", {}, {"additionalProperties": False}),
            Use("anything", {"free": {"form": [1]}}, {"additionalProperties": True}),
            Use("optional", {"a": "x"}, {"properties": {"a": _TEXT, "b": _TEXT}}),
        ],
    ),
    Scenario(
        "schema-draft-07",
        "robustness",
        "Schemas that declare draft-07, where `items` may be a list",
        steps=[LIST, _both_ways("write", _DRAFT_7, {"pair": ["a", 1]})],
        since="2025-06-18",
    ),
    Scenario(
        "schema-remote-ref",
        "must",
        "A $ref to a network address is never fetched",
        sections.REMOTE_REFS,
        [
            Listing(checked=False),
            Use(
                output_schema={"type": "object", "properties": {"a": {"$ref": "{url}?schema"}}},
                result={"structuredContent": {"a": 1}},
                ends="either",
                may_repeat=True,
            ),
        ],
        since=MODERN,
        check=_fetches_nothing,
    ),
    Scenario(
        "schema-invalid-header",
        "must",
        "A tool with an invalid x-mcp-header is left out of the list, and the others work",
        sections.PARAM_HEADERS,
        server=Server(invalid_tools=[_BAD_HEADER.listing]),
        since=MODERN,
        feature="tool-checks",
    ),
    Scenario(
        "output-2020-12",
        "must",
        "An output schema with no $schema is read as 2020-12",
        sections.JSON_SCHEMA,
        [LIST, Use(output_schema=_RECENT, result={"structuredContent": _A_PAIR})],
        since=LAST_LEGACY,
    ),
    Scenario(
        "output-mismatch",
        "should",
        "A structured result that breaks its schema is refused",
        sections.OUTPUT_SCHEMA,
        [
            LIST,
            Use(
                output_schema=_COUNT,
                result={"structuredContent": {"count": "three"}},
                ends="error",
                may_repeat=True,
            ),
        ],
        since="2025-06-18",
    ),
    Scenario(
        "output-any-value",
        "robustness",
        "Structured results that are a list or a number, and `true` as a schema",
        steps=[
            LIST,
            Use(
                "list", output_schema={"type": "array", "items": True}, result={"structuredContent": [1, "a"]}
            ),
            Use("zero", {"a": 1}, {"properties": {"a": True}}, _NUMBER, {"structuredContent": 0}),
        ],
        since=MODERN,
    ),
    Scenario(
        "tool-names",
        "robustness",
        "Tool names with dots and hyphens, of 128 characters, or that differ only in case",
        steps=[LIST, *(Use(name) for name in ("admin.tools-v2", "getUser", "getuser", "7", "n" * 128))],
    ),
    Scenario(
        "argument-names",
        "robustness",
        "Arguments called config, runtime, self and the like, or with spaces, dots and dollars",
        steps=[
            LIST,
            *(Use(f"with_{name}", {name: "kept", "other": "kept"}) for name in _RESERVED),
            Use("punctuated", dict.fromkeys(["a b", "a.b", "a-b", "$top", "größe", "A", "a"], "kept")),
        ],
    ),
]
