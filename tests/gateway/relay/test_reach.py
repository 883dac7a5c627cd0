"""A relayed agent can't make the service search, run code or fetch for it."""

import json
from types import SimpleNamespace

import pytest

from mcpyard.clock import AgentClock
from mcpyard.gateway.relay.providers import ServiceAddress
from mcpyard.gateway.relay.reach import ReachesOut
from mcpyard.gateway.relay.relay import ModelRelay
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest
from mcpyard.gateway.relay.service import ModelService
from mcpyard.model_log import ModelLog

URL = "https://example.invalid/a"
INLINE = "data:image/png;base64,AAAA"
FUNCTION = {"type": "function", "name": "fetch", "parameters": {"properties": {"url": {"default": URL}}}}
SEARCH = {"type": "web_search"}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def relayed(api, fields):
    body = {"model": "m", "messages": []} | fields
    return ModelRequest.relayed(WIRE_FORMATS[api], json.dumps(body).encode(), [], "")


IMAGE_BY_URL = {"type": "image", "source": {"type": "url", "url": URL}}
REFUSED = [
    ("chat", {"web_search_options": {}}),
    ("chat", {"plugins": [{"id": "web"}]}),
    ("chat", {"tools": [{"type": "browser_search"}]}),
    ("chat", {"messages": user({"type": "image_url", "image_url": {"url": URL}})}),
    ("responses", {"tools": [FUNCTION, SEARCH]}),
    ("responses", {"tools": [{"type": "mcp", "server_url": URL}]}),
    ("responses", {"tools": [{"type": "code_interpreter"}]}),
    ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
    ("responses", {"tools": [{"type": "not_invented_yet"}]}),
    ("responses", {"tools": [{"type": "namespace", "tools": [SEARCH]}]}),
    ("responses", {"input": [{"type": "tool_search_output", "tools": [SEARCH]}]}),
    ("responses", {"input": user({"type": "input_file", "file_url": URL})}),
    ("responses", {"input": [{"type": "function_call_output", "output": [{"image_url": URL}]}]}),
    ("responses", {"prompt": {"id": "stored"}}),
    ("anthropic", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
    ("anthropic", {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
    ("anthropic", {"messages": user({"type": "tool_addition", "tool": {"definition": SEARCH}})}),
    ("anthropic", {"mcp_servers": [{"type": "url", "url": URL}]}),
    ("anthropic", {"messages": user({"type": "tool_result", "content": [IMAGE_BY_URL]})}),
]
PASSED = [
    ("chat", {"tools": [FUNCTION], "top_k": 5, "web_search_options": None}),
    ("chat", {"messages": user({"type": "image_url", "image_url": {"url": INLINE}}, {"text": URL})}),
    ("responses", {"tools": [{"type": "namespace", "tools": [FUNCTION]}, {"type": "custom"}]}),
    ("responses", {"tools": [{"type": "shell", "environment": {"type": "local"}}]}),
    ("anthropic", {"tools": [{"name": "f", "input_schema": {}}, {"type": "bash_20250124"}]}),
    ("anthropic", {"messages": user({"type": "tool_use", "input": {"url": URL, "tools": [SEARCH]}})}),
]


@pytest.mark.parametrize(("api", "fields"), REFUSED)
def test_a_way_out_is_refused(api, fields):
    with pytest.raises(ReachesOut):
        relayed(api, fields)


@pytest.mark.parametrize(("api", "fields"), PASSED)
def test_the_clients_own_tools_and_data_pass_unchanged(api, fields):
    assert json.loads(relayed(api, fields).body) == {"model": "m", "messages": []} | fields


def test_only_the_checked_one_of_two_equal_keys_is_sent():
    body = b'{"tools": [{"type": "web_search"}], "tools": []}'
    assert ModelRequest.relayed(WIRE_FORMATS["responses"], body, [], "").body == b'{"tools":[]}'


async def test_the_agent_is_told_why_and_the_service_hears_nothing():
    address = ServiceAddress("openai", URL)
    episode = SimpleNamespace(model_log=ModelLog(), clock=AgentClock(), time_limit=60, calls=[])
    relay = ModelRelay(episode, address, ModelService(client=None, address=address, key=""), None)
    response = await relay.answer("POST", "/responses", [], json.dumps({"tools": [SEARCH]}).encode())
    assert response.status == 400
    assert "refuses the tool {'type': 'web_search'}" in json.loads(response.body)["error"]["message"]
