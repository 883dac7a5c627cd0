"""Other people's environments and clients: objects, messages, addresses, headers and OAuth."""

import asyncio
import base64
import json
from urllib.parse import parse_qs, urlsplit

from mcp_types import jsonrpc_message_adapter
from pydantic_core import from_json

from fuzz_targets import as_lines, target
from mcpyard.bridges.objects.guest.calling import call_tool
from mcpyard.bridges.objects.guest.state import ObjectState
from mcpyard.bridges.objects.guest.worker import PlainControl
from mcpyard.bridges.server_messages import as_event, read_message
from mcpyard.errors import ToolError
from mcpyard.gateway.messages import parse_message
from mcpyard.gateway.mirrored_headers import mirrored_headers
from mcpyard.interop.authorization import AuthorizationServer
from mcpyard.objects import ObjectEnvironment, ObjectTool
from mcpyard.server_access import ServerAddress, is_outside_url

LIMITS = {"call_seconds": 60, "result_bytes": 2000}
MARKED_SCHEMA = {"properties": {"a": {"x-mcp-header": "A"}}}


def put(state, arguments):
    state["rows"][arguments["key"]] = arguments["row"]
    if arguments.get("refuse"):
        raise ToolError("No.")
    return arguments["row"]


ROWS = ObjectEnvironment(lambda: {"rows": {"a": {"n": 1}}}, [ObjectTool("put", "", {}, put)])


@target(
    {"key": "a", "row": {"n": 2, "tags": ["x"], "more": {"m": 0.5}}, "refuse": False}, {"key": "b", "row": 1}
)
def objects_call(data):
    """A reply must cross the control channel as one line. A failed call changes nothing, in any episode."""
    state = ObjectState(ROWS)
    reply = call_tool(state, "put", parse_message(data), LIMITS)
    [line] = PlainControl.encode(None, {"id": 1, "ok": reply}).splitlines()
    assert from_json(line)["ok"]["outcome"] == reply.outcome
    if reply.failed:
        assert not reply.changes and not state.changes()
    assert ObjectState(ROWS).tables() == {"rows": [{"_key": "a", "n": 1}]}
    return not reply.failed


@target({"jsonrpc": "2.0", "id": 3, "result": {"content": []}}, {"jsonrpc": "2.0", "id": "3", "error": "no"})
def server_message(data):
    """Whatever a foreign server prints, the SDK must read the same message from our event."""
    message = read_message(data)
    if message is None:
        return False
    line, _ = as_event(message).splitlines()
    again = jsonrpc_message_adapter.validate_json(line.removeprefix(b"data: "), by_name=False)
    assert repr(again) == repr(message)  # NaN is not equal to itself.
    return True


@target(b"https://a-b.example.:8443/mcp?x=1", b"http://[::1]:80/")
def address(data):
    """A URL that a task may name must have no password, and a host and a port. It is only read."""
    url = data.decode(errors="replace")
    if not is_outside_url(url):
        return False
    found = ServerAddress.of(url)
    assert found.host and found.host in url.lower()
    assert 0 < found.port < 2**16
    assert urlsplit(url).username is None
    return True


@target(
    {
        "method": "tools/call",
        "params": {
            "name": "é",
            "arguments": {"a": " b"},
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"},
        },
    }
)
def headers(data):
    """Each mirrored value must fit in a header, and the tool's name must read back from its own."""
    message = parse_message(data)
    mirrored = mirrored_headers(message, MARKED_SCHEMA)
    assert all(value.isascii() and value.isprintable() for value in mirrored.values())

    name = mirrored.get("mcp-name")
    if name is None:
        return False
    if name.startswith("=?base64?"):
        name = base64.b64decode(name.removeprefix("=?base64?").removesuffix("?=")).decode()
    assert name == message["params"].get("name", message["params"].get("uri"))
    return True


@target(as_lines({"redirect_uris": ["app:/done?a=1"]}, b"redirect_uri=app:/done%3Fa=1&state=x+y", b"code=a"))
def oauth(data):
    """A registration, a login's query and a request for a token. A guessed code must get no token."""
    registration, query, form, *_ = [*data.split(b"\n"), b"", b""]

    async def log_in():
        server = AuthorizationServer("http://issuer.invalid")
        json.dumps((await server.answer("/register", "", registration)).body)
        login = await server.answer("/authorize", query.decode(errors="replace"), b"")
        assert (await server.answer("/token", "", form)).status == 400
        return login.location

    location = asyncio.run(log_in())
    if location is None:
        return False
    assert location.isascii() and location.isprintable()
    assert parse_qs(location[location.rindex("code=code-") :])["code"]
    return True
