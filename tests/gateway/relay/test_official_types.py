"""Our requests, and the stand-in's answers, against the types in OpenAI's and Anthropic's own libraries."""

import json
from collections.abc import Iterator
from importlib.util import find_spec

import pytest
from model_answers import BODIES, EVENTS, Said
from pydantic import TypeAdapter

from mcpyard.gateway.relay.model import CHAT_ONLY_FIELDS
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest

from support import need

pytestmark = pytest.mark.e2e

TOKENS = {"input": 100, "output": 20, "cached": 60, "reasoning": 5}
SAID = Said("Looking.", (("c1", "look", "{}"), ("c2", "look", '{"at": 1}')), "Hm.")
TOOL = {"name": "look", "description": "Look.", "parameters": {"type": "object", "properties": {}}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}


@pytest.fixture(scope="module")
def official():
    """For each API, the types of a request, an answer and a stream's event."""
    need(find_spec("openai") and find_spec("anthropic"), "needs the packages openai and anthropic")
    from anthropic import types as anthropic
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
    from openai.types import chat, responses
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    return {
        "chat": (CompletionCreateParamsNonStreaming, chat.ChatCompletion, chat.ChatCompletionChunk),
        "responses": (ResponseCreateParamsNonStreaming, responses.Response, responses.ResponseStreamEvent),
        "anthropic": (MessageCreateParamsNonStreaming, anthropic.Message, anthropic.RawMessageStreamEvent),
    }


def forced(value):
    """Return a validated value as plain JSON. pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: forced(inner) for key, inner in value.items()}
    if isinstance(value, list | Iterator):
        return [forced(inner) for inner in value]
    return value


@pytest.mark.parametrize("api", list(WIRE_FORMATS))
def test_a_request_has_only_what_the_library_could_send(api, official):
    wire_format = WIRE_FORMATS[api]
    said = SAID if api != "chat" else Said(None, SAID.calls)  # OpenAI's own chat messages have no reasoning.
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Look twice."},
        wire_format.read_answer(BODIES[api](said, "m", TOKENS), 0).for_history(),
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "See:"}, IMAGE]},
        {"role": "tool", "tool_call_id": "c2", "content": "Nothing."},
        wire_format.read_answer(BODIES[api](Said("A dot."), "m", TOKENS), 1).for_history(),
        {"role": "user", "content": "Thanks."},
    ]
    request = ModelRequest.written(
        wire_format, history, [{"type": "function", "function": TOOL}], {"model": "m"}
    )
    body = json.loads(request.body)
    adapter = TypeAdapter(official[api][0])
    assert forced(adapter.validate_python(body)) == body  # Validation drops a key that it doesn't know.
    assert b"iVBORw0KGgo=" in request.body
    assert request.prompt().tools == [{"type": "function", "function": TOOL}]


@pytest.mark.parametrize("api", list(WIRE_FORMATS))
def test_the_stand_ins_answers_are_the_librarys(api, official):
    _, answer_type, event_type = official[api]
    body = BODIES[api](SAID, "m", TOKENS)
    answer_type.model_validate(body)
    adapter = TypeAdapter(event_type)
    for event in EVENTS[api](body, {"stream_options": {"include_usage": True}}):
        if event not in ("[DONE]", {"type": "ping"}):
            adapter.validate_python(event)


def test_the_fields_that_only_chat_completions_has(official):
    chat_fields = set(official["chat"][0].__annotations__) - {"messages"}
    assert chat_fields - set(official["responses"][0].__annotations__) == CHAT_ONLY_FIELDS
