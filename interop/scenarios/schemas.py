"""The legal range of JSON Schema for input and output, and awkward names."""

from collections.abc import Iterator

from mcpyard.interop.observation import Observation
from mcpyard.interop.revisions import LAST_LEGACY, MODERN
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import sections
from mcpyard.interop.server_state import ServerConfig
from mcpyard.interop.steps import LIST, CallStep, ListStep
from mcpyard.jsonrpc import Json

_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}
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
_A_COMPOSITION = {"id": "7", "note": None, "shape": {"side": 2}, "size": 3, "mode": 0}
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
_LETTERS: Json = {"type": "object", "properties": {"name": {"type": "string", "pattern": r"^\p{L}+$"}}}
_COUNT: Json = {"type": "object", "properties": {"count": _NUMBER}, "required": ["count"]}
_BAD_HEADER = CallStep(
    "invalid", schema={"properties": {"a": {"type": "string", "x-mcp-header": "has space"}}}
)
_RESERVED_NAMES = [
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


def _echo_call(schema: Json, value: Json) -> CallStep:
    """Return a call whose arguments and structured result are one value, with one schema."""
    return CallStep(arguments=value, schema=schema, output_schema=schema, result={"structuredContent": value})


def _call_with_argument(name: str) -> CallStep:
    return CallStep(f"with_{name}", {name: "kept", "other": "kept"})


def _check_fetches_nothing(observed: Observation) -> Iterator[str]:
    if any(entry.request.query == "schema" for entry in observed.wire):
        yield "Expected the client to leave a $ref to a network address alone, and it fetched that."


SCENARIOS = [
    Scenario(
        "schema-refs",
        "must",
        "Input and output schemas with $defs and a recursive $ref",
        sections.JSON_SCHEMA,
        [LIST, _echo_call(_TREE, _A_TREE)],
        since="2025-06-18",
        rule_since=LAST_LEGACY,
    ),
    Scenario(
        "schema-keywords",
        "must",
        "anyOf, oneOf, allOf, not, if, lists of types, prefixItems and unevaluatedProperties as input",
        sections.JSON_SCHEMA,
        [LIST, CallStep("composed", _A_COMPOSITION, _COMPOSED), CallStep("recent", _A_PAIR, _RECENT)],
        rule_since=LAST_LEGACY,
    ),
    Scenario(
        "model-schemas",
        "robustness",
        "The schemas that the model is offered still forbid what $ref, anyOf and the like forbid",
        steps=[
            LIST,
            CallStep("tree", _A_TREE, _TREE, invalid_arguments=[{}, {"root": {"children": [{"name": 1}]}}]),
            CallStep(
                "composed",
                _A_COMPOSITION,
                _COMPOSED,
                invalid_arguments=[{"id": []}, {"shape": "line"}, {"size": 0}, {"mode": "slow"}],
            ),
            CallStep("recent", _A_PAIR, _RECENT, invalid_arguments=[_A_PAIR | {"pair": [1, "a"]}]),
        ],
        features=["model"],
    ),
    Scenario(
        "schema-boolean",
        "must",
        "`true` and `false` as the schemas of arguments",
        sections.JSON_SCHEMA,
        [LIST, CallStep(arguments={"any": [1]}, schema={"properties": {"any": True, "never": False}})],
        rule_since=MODERN,  # Before, the protocol's own schema said that each property is an object.
    ),
    Scenario(
        "schema-unicode-pattern",
        "robustness",
        "Input and output schemas with a Unicode class, \\p{L}, in a pattern",
        steps=[LIST, _echo_call(_LETTERS, {"name": "Zoë"})],
        since="2025-06-18",
    ),
    Scenario(
        "schema-open",
        "robustness",
        "A tool with no arguments, one that takes any, and optional arguments that are left out",
        steps=[
            LIST,
            CallStep("nothing", {}, {"additionalProperties": False}),
            CallStep("anything", {"free": {"form": [1]}}, {"additionalProperties": True}),
            CallStep("optional", {"a": "x"}, {"properties": {"a": _TEXT, "b": _TEXT}}),
        ],
    ),
    Scenario(
        "schema-draft-07",
        "robustness",
        "Schemas that declare draft-07, where `items` may be a list",
        steps=[LIST, _echo_call(_DRAFT_7, {"pair": ["a", 1]})],
        since="2025-06-18",
    ),
    Scenario(
        "schema-remote-ref",
        "must",
        "A $ref to a network address is never fetched",
        sections.REMOTE_REFS,
        [
            ListStep(checked=False),
            CallStep(
                output_schema={"type": "object", "properties": {"a": {"$ref": "{url}?schema"}}},
                result={"structuredContent": {"a": 1}},
                expect="either",
                may_repeat=True,
            ),
        ],
        since="2025-06-18",
        rule_since=MODERN,
        check=_check_fetches_nothing,
    ),
    Scenario(
        "schema-invalid-header",
        "must",
        "A tool with an invalid x-mcp-header is left out of the list, and the others work",
        sections.PARAM_HEADERS,
        server=ServerConfig(invalid_tools=[_BAD_HEADER.listing]),
        since=MODERN,
        features=["tool-checks"],
    ),
    Scenario(
        "output-2020-12",
        "must",
        "An output schema with no $schema is read as 2020-12",
        sections.JSON_SCHEMA,
        [LIST, CallStep(output_schema=_RECENT, result={"structuredContent": _A_PAIR})],
        since=LAST_LEGACY,
    ),
    Scenario(
        "output-mismatch",
        "should",
        "A structured result that breaks its schema is refused",
        sections.OUTPUT_SCHEMA,
        [
            LIST,
            CallStep(
                output_schema=_COUNT,
                result={"structuredContent": {"count": "three"}},
                expect="error",
                may_repeat=True,
            ),
        ],
        since="2025-06-18",
        for_proxies=False,
    ),
    Scenario(
        "output-any-value",
        "robustness",
        "Structured results that are a list or a number, and `true` as a schema",
        steps=[
            LIST,
            CallStep(
                "list", output_schema={"type": "array", "items": True}, result={"structuredContent": [1, "a"]}
            ),
            CallStep(
                "zero",
                {"a": 1},
                schema={"properties": {"a": True}},
                output_schema=_NUMBER,
                result={"structuredContent": 0},
            ),
        ],
        since=MODERN,
    ),
    Scenario(
        "tool-names",
        "robustness",
        "Tool names with dots and hyphens, of 128 characters, or that differ only in case",
        steps=[LIST, *map(CallStep, ["admin.tools-v2", "getUser", "getuser", "7", "n" * 128])],
    ),
    Scenario(
        "argument-names",
        "robustness",
        "Arguments called config, runtime, self and the like, or with spaces, dots and dollars",
        steps=[
            LIST,
            *map(_call_with_argument, _RESERVED_NAMES),
            CallStep("punctuated", dict.fromkeys(["a b", "a.b", "a-b", "$top", "größe", "A", "a"], "kept")),
        ],
    ),
]
