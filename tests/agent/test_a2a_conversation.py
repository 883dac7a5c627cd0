"""A2A's two versions, and conversations of several turns."""

from types import SimpleNamespace

import httpx2
import pytest

from mcpyard import Task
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


async def reply_to(state, status_text, calls=(), answer=None):
    """Return what becomes of a task that ends in a state, with an answer in its artifact."""
    status = {"state": state, "message": {"parts": [{"text": status_text}]}}
    task = {"id": "t", "status": status, "artifacts": [{"parts": [{"text": "Answer: 13"}]}]}
    episode = SimpleNamespace(time_limit=1, calls=calls, supervise=lambda work, seconds: work)
    episode.task = Task(prompt="p", environment="items", answer=answer)
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={"result": task}))
    async with httpx2.AsyncClient(transport=transport) as http:
        return await A2aConversation(http, choose_interface({"url": "http://agent.test"}), episode).reply("p")


@pytest.mark.parametrize("state", ["failed", "auth-required"])
async def test_a_task_that_fails_before_the_first_tool_call_is_a_mistake_in_the_set_up(state):
    with pytest.raises(PermanentError, match="Wrong key"):
        await reply_to(state, "Wrong key")
    assert (await reply_to(state, "Wrong key", calls=["one"])).ending == "crashed"
    assert (await reply_to("rejected", "I won't.")).ending == "crashed"


async def test_a_status_does_not_hide_the_typed_answer_in_an_artifact():
    typed = {"number": 13}
    assert (await reply_to("completed", "Done.", answer=typed)).text == "Answer: 13"
    assert (await reply_to("completed", "Answer: 15", answer=typed)).text == "Answer: 15"
    assert (await reply_to("completed", "Done.")).text == "Done."
