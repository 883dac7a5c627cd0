"""A2A's two versions, and conversations of several turns."""

from types import SimpleNamespace

import httpx2
import pytest

from mcpyard.agent.a2a_task import A2aConversation
from mcpyard.agent.a2a_versions import choose_interface
from mcpyard.errors import PermanentError

from model_endpoint import http_server


def offer(binding, version, **more):
    return {"url": f"/{binding}/{version}", "protocolBinding": binding, "protocolVersion": version, **more}


@pytest.mark.parametrize(
    ("card", "url", "version"),
    [
        ({"url": "/a"}, "/a", "0.3"),
        ({"url": "/a", "supportedInterfaces": [offer("JSONRPC", "1.0")]}, "/JSONRPC/1.0", "1.0"),
        ({"supportedInterfaces": [offer("GRPC", "1.0"), offer("JSONRPC", "0.3.0")]}, "/JSONRPC/0.3.0", "0.3"),
        ({"supportedInterfaces": [offer("JSONRPC", "2.0"), offer("JSONRPC", "1.0")]}, "/JSONRPC/1.0", "1.0"),
        (
            {
                "url": "/a",
                "preferredTransport": "GRPC",
                "additionalInterfaces": [{"url": "/b", "transport": "JSONRPC"}],
            },
            "/b",
            "0.3",
        ),
    ],
)
def test_the_cards_first_interface_that_we_speak_is_chosen(card, url, version):
    interface = choose_interface(card)
    assert (interface.url, interface.version.number) == (url, version)


def test_a_card_with_no_such_interface_is_refused_for_good():
    with pytest.raises(PermanentError, match="JSON-RPC"):
        choose_interface({"supportedInterfaces": [offer("HTTP+JSON", "1.0")]})


async def test_a_later_turn_that_fails_is_the_agents_crash_and_each_request_names_the_tenant():
    requests = []

    def answer(path, headers, body):
        requests.append((headers["A2A-Version"], body["method"], body["params"]["tenant"]))
        if "contextId" in body["params"]["message"]:
            return 200, {"error": {"code": -32603, "message": "Oops"}}
        return 200, {"result": {"message": {"contextId": "c", "parts": [{"text": "a"}, {"text": "b"}]}}}

    episode = SimpleNamespace(time_limit=1, calls=[], supervise=lambda work, seconds: work)
    with http_server(answer) as url:
        card = {"supportedInterfaces": [offer("JSONRPC", "1.0", url=url, tenant="t")]}
        async with httpx2.AsyncClient(trust_env=False) as http:
            conversation = A2aConversation(http, choose_interface(card), episode)
            assert (await conversation.reply("one")).text == "a\nb"
            assert (await conversation.reply("two")).ending == "crashed"
    assert requests == [("1.0", "SendMessage", "t")] * 2
