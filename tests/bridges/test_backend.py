"""The calls that seed a foreign server and read its state."""

import json

import pytest
from mcp_types import CallToolResult, TextContent

from mcpyard.bridges.backend import play_calls
from mcpyard.bridges.tables import ForeignServerError
from mcpyard.script import Step


def answering(text, structured=None, is_error=False):
    async def call(tool, arguments):
        content = [TextContent(text=text)]
        return CallToolResult(content=content, structured_content=structured, is_error=is_error)

    return call


@pytest.mark.parametrize(
    ("text", "structured", "value"),
    [
        ('{"a": 1}', None, {"a": 1}),
        ("plain", None, "plain"),
        ('"\\ud800"', None, "?"),
        ("", {"a": 1}, {"a": 1}),
        ("", {"result": 1, "more": 2}, {"result": 1, "more": 2}),
        ("", {"result": []}, []),
        ("", {"result": 0}, 0),
        ("", {"result": '{"a": 1}'}, {"a": 1}),
        ("", {"result": "null"}, None),
        ("[1]", {"result": None}, [1]),
        ("[1]", {"result": ""}, [1]),
        ('{"result": "plain"}', {"result": "plain"}, '{"result": "plain"}'),
    ],
)
async def test_a_result_has_the_value_that_stored_state_hashes_rely_on(text, structured, value):
    assert await play_calls([Step(tool="get")], answering(text, structured)) == [value]


async def test_a_later_call_refers_to_the_unwrapped_result():
    async def call(tool, arguments):
        return CallToolResult(content=[], structured_content={"result": json.dumps({"id": 7} | arguments)})

    steps = [Step(tool="add", save="added"), Step(tool="get", arguments={"asked": {"$from": "added.id"}})]
    assert await play_calls(steps, call) == [{"id": 7}, {"id": 7, "asked": 7}]


async def test_a_refused_call_is_the_servers_error():
    with pytest.raises(ForeignServerError, match=r"call 1 \(get\) failed: no"):
        await play_calls([Step(tool="get")], answering("no", is_error=True))


async def test_a_result_that_nests_too_deeply_is_the_servers_error():
    with pytest.raises(ForeignServerError, match="a result can't be read"):
        await play_calls([Step(tool="get")], answering("[" * 500 + "]" * 500))
