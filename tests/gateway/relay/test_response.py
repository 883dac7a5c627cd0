"""What we make of a service's response, in each wire format."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_answers import BODIES, EVENTS, MIDWAY_ERRORS, Said, encode_events

from mcpyard.gateway.relay.request import WIRE_FORMATS
from mcpyard.gateway.relay.response import ModelRefusal, read_response
from mcpyard.relaying import WholeResponse

APIS = list(WIRE_FORMATS)
TOKENS = {"input": 100, "output": 20, "cached": 60, "reasoning": 5}
COUNTED = {"stream_options": {"include_usage": True}}
CALL = ("c1", "add", '{"item": "bolt"}')


def whole(api, body, status=200, retry_after=""):
    http = WholeResponse(status, "application/json", json.dumps(body).encode())
    return read_response(WIRE_FORMATS[api], http, retry_after, 0).answer


def streamed(api, events):
    http = WholeResponse(200, "text/event-stream; charset=utf-8", encode_events(events))
    return read_response(WIRE_FORMATS[api], http, "", 0).answer


def chat(message, finish_reason="stop"):
    return {"choices": [{"message": message, "finish_reason": finish_reason}]}


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(text=st.text(min_size=1), reasoning=st.text(), items=st.lists(st.text(), max_size=3))
def test_an_answer_is_the_same_streamed_or_whole(api, text, reasoning, items):
    calls = [(f"c{number}", "add", json.dumps({"item": item})) for number, item in enumerate(items)]
    body = BODIES[api](Said(text, tuple(calls), reasoning), "m-1", TOKENS)
    for answer in (whole(api, body), streamed(api, EVENTS[api](body, COUNTED))):
        message = answer.message
        assert (message.text, message.reasoning, message.model) == (text, reasoning, "m-1")
        assert [json.loads(request.arguments)["item"] for request in message.requests] == items
        assert [(request.id, request.tool) for request in message.requests] == [call[:2] for call in calls]
        counts = [
            message.input_tokens,
            message.output_tokens,
            message.cached_tokens,
            message.reasoning_tokens,
        ]
        assert counts == list(TOKENS.values())


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_is_cut_or_fails_anywhere_is_no_answer(api):
    events = EVENTS[api](BODIES[api](Said("Adding.", (CALL,)), "m", TOKENS), {})
    end = len(events) - (api == "chat")  # Some services leave out the closing [DONE].
    for length in range(end):
        for rest in ([], [MIDWAY_ERRORS[api], *events[length:]]):
            with pytest.raises(ModelRefusal) as refusal:
                streamed(api, events[:length] + rest)
            assert refusal.value.is_transient


_JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "text", "message", "tool_use", "function_call"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner)
    ),
    max_leaves=4,
)


def _places(value):
    """Yield each container in a JSON value with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@pytest.mark.parametrize("api", APIS)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(place=st.integers(0, 10**6), junk=_JSON, is_streamed=st.booleans())
def test_a_response_of_the_wrong_shape_is_read_or_refused(api, place, junk, is_streamed):
    body = BODIES[api](Said("Hi", (CALL,), "Hm"), "m", TOKENS)
    value = json.loads(json.dumps(EVENTS[api](body, COUNTED) if is_streamed else body))
    places = [each for each in _places(value) if not (is_streamed and each[0] is value)]
    container, key = places[place % len(places)]
    container[key] = junk
    try:
        answer = streamed(api, value) if is_streamed else whole(api, value)
    except ModelRefusal as refusal:
        assert refusal.http is not None
    else:
        assert isinstance(answer.message.text, str)


@pytest.mark.parametrize("api", APIS)
def test_a_filter_is_a_refusal_and_a_limit_on_tokens_is_not(api):
    assert whole(api, BODIES[api](Said("Well", stop="length"), "m", TOKENS)).message.cut_short
    with pytest.raises(ModelRefusal, match=r"content_filter|refusal") as refusal:
        whole(api, BODIES[api](Said("Well", stop="filter"), "m", TOKENS))
    assert refusal.value.discarded.input_tokens == 100


@pytest.mark.parametrize(
    ("status", "body", "retry_after", "is_transient", "is_about_quota"),
    [
        (500, {"error": {"code": 500, "message": "Context size has been exceeded."}}, "", True, False),
        (500, {"error": {"type": "model_error"}}, "", True, False),
        (529, {"type": "error", "error": {"type": "overloaded_error"}}, "", True, False),
        (400, {"code": "invalid", "error": "This model's maximum prompt length is 5"}, "", False, False),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 8192."}, "", False, False),
        (400, {"error": {"code": "content_filter"}}, "", False, False),
        (200, {"error": {"code": 400, "message": "Too long"}}, "", False, False),
        (200, {"error": {"code": 429, "message": "Provider returned error"}}, "", True, True),
        (200, {"error": {"type": "rate_limit_error"}}, "", True, True),
        (200, {"choices": [{"finish_reason": "error", "error": {"code": 429}}]}, "", True, True),
        (200, chat({"content": "Done."}, "network_error"), "", True, False),
        (200, chat({}, "function_call_filter: MALFORMED_FUNCTION_CALL"), "", True, False),
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "", True, False),
        (200, chat({"content": ""}, None), "", True, False),
        (200, {"choices": []}, "", True, False),
        (402, {"error": {"code": 402}}, "", False, True),
        (402, {"error": {"code": 402}}, "3", True, True),
        (429, {"error": {"code": "insufficient_quota"}}, "3", False, True),
        (413, {"error": {"code": "rate_limit_exceeded"}}, "", False, True),
        (302, [], "", False, False),
    ],
)
def test_a_refusal_is_known_by_its_status_and_code(status, body, retry_after, is_transient, is_about_quota):
    with pytest.raises(ModelRefusal) as refusal:
        whole("chat", body, status, retry_after)
    assert (refusal.value.is_transient, refusal.value.is_about_quota) == (is_transient, is_about_quota)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("count", [-1, 2**63])
def test_an_impossible_count_of_tokens_is_no_count(api, count):
    body = BODIES[api](Said("Hi."), "m", {"input": count, "output": count, "cached": 0, "reasoning": count})
    for answer in (whole(api, body), streamed(api, EVENTS[api](body, COUNTED))):
        assert answer.message.text == "Hi."
        assert answer.message.input_tokens is None
        assert answer.message.output_tokens in (None, 1)  # Anthropic's stream starts with a count of 1.
        assert answer.message.reasoning_tokens == 0


def test_what_other_services_add_to_a_chat_message_goes_back():
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    said = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}],
        "reasoning_content": "",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "abc"}],
        "tool_calls": [call | {"extra_content": {"google": {"thought_signature": "signed"}}}],
    }
    answer = whole("chat", chat(said | {"annotations": [], "audio": None}))
    assert answer.for_history() == said
    assert (answer.message.text, answer.message.reasoning) == ("", "Hm")


def test_half_a_surrogate_pair_does_not_reach_the_record():
    assert whole("chat", chat({"content": "Done \ud800."})).message.text == "Done ?."
