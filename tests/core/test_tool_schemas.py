"""Tools in the form that chat models take."""

import json
from typing import Annotated, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from mcpyard import Episode, Task
from mcpyard.tool_schemas import with_inlined_refs


class Leaf(BaseModel, extra="forbid"):
    kind: Literal["leaf"]
    default: int = 0


class Pair(BaseModel, extra="forbid"):
    kind: Literal["pair"]
    left: Leaf = Field(description="The first.")


class Flat(BaseModel):
    left: Annotated[Leaf | Pair, Field(discriminator="kind")]


class Tree(BaseModel):
    left: "Tree | Leaf"


VALUES = st.recursive(
    st.sampled_from([{"kind": "leaf"}, {"kind": "leaf", "default": "x"}, {"kind": "pair"}, 1]),
    lambda inner: st.fixed_dictionaries({"left": inner}, optional={"kind": st.just("pair")}),
    max_leaves=4,
)
SCHEMAS = [Flat.model_json_schema(), Tree.model_json_schema()]


@settings(max_examples=60)
@given(VALUES)
def test_an_inlined_schema_accepts_the_same_values(value):
    for schema in SCHEMAS:
        inlined = with_inlined_refs(schema)
        assert Draft202012Validator(inlined).is_valid(value) == Draft202012Validator(schema).is_valid(value)


def test_only_a_type_that_holds_itself_keeps_a_reference():
    flat, tree = map(with_inlined_refs, SCHEMAS)
    assert "$" not in json.dumps(flat)
    assert flat["properties"]["left"]["oneOf"][1]["properties"]["left"]["description"] == "The first."
    assert tree["properties"]["left"]["anyOf"][0] == {"$ref": "#/$defs/Tree"}


def undescribed(schema):
    for name, inner in schema.get("properties", {}).items():
        if not inner.get("description"):
            yield name
        yield from undescribed(inner.get("items", inner))


@pytest.mark.parametrize("environment", ["items", "warehouse", "helpdesk"])
def test_each_bundled_argument_has_a_description_and_no_reference(environment):
    tools = Episode(Task(prompt="Wait.", environment=environment, expect=[], wait=True)).function_tools
    assert "$ref" not in json.dumps(tools)
    assert [name for tool in tools for name in undescribed(tool["function"]["parameters"])] == []
