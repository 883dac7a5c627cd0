"""Asking a model one question, as a user or a judge does."""

import pickle

import pytest
from model_stand_in import KEY, refuses, says, stand_in

from mcpyard.errors import PermanentError
from mcpyard.gateway.relay.model import ServiceModel
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

QUESTION = [{"role": "system", "content": "Judge."}, {"role": "user", "content": "Is it right?"}]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_question_is_retried_and_a_refusal_is_an_error(api, monkeypatch):
    answers = iter([refuses(503, "Down"), says("Yes."), refuses(404, "No model"), refuses(404, "No model")])
    with stand_in(lambda request: next(answers)) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        model = ServiceModel.named("judge", "--judge", api)
        assert KEY.encode() not in pickle.dumps(model)

        async with Runtime(Providers.plain_processes()) as runtime:
            assert (await model.ask(runtime, QUESTION)).text == "Yes."
            with pytest.raises(PermanentError, match="No model"):
                await model.ask(runtime, QUESTION)
    seen = service.requests[0]
    assert (seen.api, seen.system, seen.user_texts, seen.tools) == (api, "Judge.", ["Is it right?"], [])


async def test_an_error_has_no_key_even_with_no_run_to_mask_it(monkeypatch):
    with stand_in(lambda request: refuses(401, f"Incorrect API key provided: {KEY}")) as service:
        for name, value in service.env.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(PermanentError, match=r"provided: \[\$OPENAI_API_KEY\]"):
            await ServiceModel.named("m", "--judge").ask(None, QUESTION)


@pytest.mark.parametrize(
    ("url", "fields", "api"),
    [
        ("", {"temperature": 1}, "responses"),
        ("", {"max_tokens": 5}, "chat"),
        ("http://127.0.0.1:9", {}, "chat"),
    ],
)
def test_the_default_api_is_responses_only_where_it_can_work(url, fields, api, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert ServiceModel.named("m", "--agent", fields=fields).api == api
