"""What a model is told of a tool's result."""

import pytest
from mcp import MCPError
from mcp_types import CallToolResult

from mcpyard.agent.mcp_client import UNKNOWN_FATE
from mcpyard.agent.script_player import run_script
from mcpyard.agent.tool_results import NO_CONTENT, as_text, error_content, result_content
from mcpyard.errors import ScriptError
from mcpyard.script import Script, Step

from model_endpoint import http_server

PNG = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
PNG_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.mark.parametrize(
    ("blocks", "structured", "told"),
    [
        ([], {"code": "K"}, '{"code": "K"}'),
        ([text("Found 1.")], {"code": "é"}, 'Found 1.\n{"code": "é"}'),
        ([text('{\n "b": 1, "a": 2}')], {"a": 2, "b": 1}, '{\n "b": 1, "a": 2}'),
        ([text("[1]")], {"result": [1]}, "[1]"),
        ([text("plain")], {"result": "plain"}, "plain"),
        ([], None, NO_CONTENT),
        ([text("")], None, NO_CONTENT),
        ([], {}, "{}"),
        ([PNG], {"code": "K"}, [PNG_PART, text('{"code": "K"}')]),
        ([PNG | {"mimeType": "image/bmp"}], None, "[image of type image/bmp, which can't be shown]"),
        ([PNG | {"type": "audio", "mimeType": "a/b"}], None, "[audio of type a/b, which can't be shown]"),
        ([resource(text="code K")], None, "[resource file:///a]\ncode K"),
        ([resource(blob="AAAA", mimeType="image/png")], None, [text("[resource file:///a]"), PNG_PART]),
        ([resource(blob="AAAA")], None, "[resource file:///a of type unknown, which can't be shown]"),
        (
            [{"type": "resource_link", "uri": "file:///a", "name": "K"}],
            None,
            '[link: {"name": "K", "uri": "file:///a"}]',
        ),
    ],
)
def test_the_model_gets_all_of_a_result_once(blocks, structured, told):
    result = CallToolResult.model_validate({"content": blocks, "structuredContent": structured})
    assert result_content(result) == told


@pytest.mark.parametrize(
    ("blocks", "structured", "told"),
    [
        ([text("Invalid")], {"field": "K"}, 'Error: Invalid\n{"field": "K"}'),
        ([], None, "Error: the call failed."),
        ([PNG], None, "Error: the call failed.\n[image]"),
    ],
)
def test_an_error_keeps_its_details(blocks, structured, told):
    fields = {"content": blocks, "structuredContent": structured, "isError": True}
    assert as_text(result_content(CallToolResult.model_validate(fields))) == told


def test_only_a_rejected_request_is_known_not_to_have_run():
    assert error_content(MCPError(-32602, "Invalid", {"field": "K"})) == 'Error: Invalid\n{"field": "K"}'
    for code in (-32603, -32001, 0):
        assert error_content(MCPError(code, "Oops.")) == f"Error: Oops. {UNKNOWN_FATE}"


async def played_on_a_server(output_schema, status):
    """Return a script's reply after one write, which the server answers with this status."""
    tool = {"name": "put", "inputSchema": {"type": "object"}, "outputSchema": output_schema}
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [], "structuredContent": {"v": "abc"}},
    }

    def answer(path, headers, body):
        method = (body or {}).get("method")
        if method not in results:
            return 405, {}
        if method == "tools/call" and status != 200:
            return status, {}
        return 200, {"jsonrpc": "2.0", "id": body["id"], "result": results[method]}

    script = Script(calls=[Step(tool="put", save="put")], reply={"$from": "put.v"})
    with http_server(answer) as url:
        return await run_script(script, "p", url)


@pytest.mark.parametrize("schema", [{"type": "integer"}, {"type": "string", "pattern": r"^\p{L}+$"}])
async def test_a_write_does_not_fail_for_its_results_schema(schema):
    assert await played_on_a_server({"type": "object", "properties": {"v": schema}}, 200) == "abc"


async def test_a_script_is_told_that_a_proxys_error_leaves_the_call_in_doubt():
    with pytest.raises(ScriptError, match=UNKNOWN_FATE):
        await played_on_a_server({"type": "object"}, 502)
