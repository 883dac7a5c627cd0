"""What the model client makes of a service's refusals."""

import pytest

from mcpyard.agent.model_session import ModelSession
from mcpyard.agent.model_turns import ServiceTurns
from mcpyard.clock import AgentClock
from mcpyard.errors import ModelRefusal, PermanentError

from model_endpoint import http_server, says
from support import PATIENCE


@pytest.mark.parametrize(("status", "code"), [(402, None), (400, "insufficient_quota")])
async def test_credit_that_pays_for_the_first_request_but_not_a_longer_one_is_an_error(status, code):
    pytest.importorskip("openai")
    from mcpyard.agent.model_service import ModelService

    def answer(path, headers, body):
        if len(body["messages"]) == 1:
            return says("Hello.")
        return status, {"error": {"message": "Buy more credit.", "code": code}}

    message = {"role": "user", "content": "Hi"}
    with http_server(answer) as url:
        session = ModelSession(ModelService(url, "", "m", {}), ServiceTurns(), AgentClock(), PATIENCE)
        await session.complete([message], [])
        with pytest.raises(PermanentError, match="Buy more credit"):
            await session.complete([message, message], [])


async def test_an_empty_answer_is_a_reply_only_if_the_model_is_said_to_have_stopped():
    pytest.importorskip("openai")
    from mcpyard.agent.model_service import ModelService

    def answer(path, headers, body):
        return 200, {"choices": [{"message": {"content": None}, "finish_reason": body["reason"]}]}

    with http_server(answer) as url:
        message, _ = await ModelService(url, "", "m", {"reason": "stop"}).complete([], [])
        assert message.text == ""
        with pytest.raises(ModelRefusal, match="empty answer"):
            await ModelService(url, "", "m", {"reason": None}).complete([], [])
