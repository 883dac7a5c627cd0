"""What is changed so that a service takes a request."""

from mcpyard.agent.model_prompt import with_array_items


def test_each_array_schema_gets_items_and_no_value_does():
    pair = {"type": "array", "prefixItems": [{"type": "integer"}], "default": {"type": "array"}}
    tool = {"function": {"parameters": {"properties": {"default": {"anyOf": [pair]}}}}}
    mended = with_array_items(tool)["function"]["parameters"]["properties"]["default"]["anyOf"]
    assert mended == [pair | {"items": {}}]
