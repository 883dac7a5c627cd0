"""What passes between an agent and a model in three APIs, and what judges, model users and harnesses say."""

import json
import tomllib
from dataclasses import replace

from model_answers import BODIES, EVENTS, Said, encode_events

from fuzz_targets import target
from mcpyard import Result
from mcpyard.agent.harnesses.codex import Codex
from mcpyard.agent.harnesses.harness import HarnessTurn
from mcpyard.env_server.model_user import END_MARK, move_of
from mcpyard.errors import YardError
from mcpyard.gateway.relay.request import WIRE_FORMATS, ModelRequest
from mcpyard.gateway.relay.response import ModelRefusal, read_response, without_usage_chunk
from mcpyard.gateway.relay.transcript import Transcript
from mcpyard.grader.judge_prompt import judge_messages, read_answer
from mcpyard.model_log import Message, ModelLog, ToolRequest
from mcpyard.relaying import WholeResponse
from mcpyard.reports.atif import trajectory
from mcpyard.reports.run_index import Summary

SAID = Said("Done.", (("c1", "add", '{"n": 1}'),), "Hm.")
TOKENS = {"input": 9, "output": 5, "cached": 2, "reasoning": 1}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Add one."},
    {
        "role": "tool",
        "tool_call_id": "c1",
        "content": [{"type": "image_url", "image_url": {"url": "data:,"}}],
    },
]
TOOLS = [{"type": "function", "function": {"name": "add", "description": "", "parameters": {}}}]
FIELDS = {"model": "m", "stream": True}


def stream_of(api, said):
    body = BODIES[api](said, "m", TOKENS)
    return encode_events(EVENTS[api](body, {"stream_options": {"include_usage": True}}))


def answer_in(api, content_type, body):
    """Return the answer in a response, or None if that is refused."""
    try:
        return read_response(WIRE_FORMATS[api], WholeResponse(200, content_type, body), "", 0).answer
    except ModelRefusal as refusal:
        assert refusal.words
        return None


def check_saved(**fields):
    """Check that a result with these fields can be saved, indexed and read again."""
    result = Result(task="t", **fields)
    saved = Result.model_validate_json(result.model_dump_json())
    assert saved.messages == result.messages
    trajectory(saved)
    summary = Summary.of(saved)
    for count in (summary.input_tokens, summary.output_tokens):
        assert 0 <= (count or 0) < 2**63, "no count of tokens"


@target(*(ModelRequest.written(each, HISTORY, TOOLS, FIELDS).body for each in WIRE_FORMATS.values()))
def request(data):
    """What the relay forwards must pass the relay again, unchanged, and fit in the record."""
    is_read = False
    for wire_format in WIRE_FORMATS.values():
        try:
            relayed = ModelRequest.relayed(wire_format, data, [], "")
        except ValueError:
            continue
        assert ModelRequest.relayed(wire_format, relayed.body, [], "").body == relayed.body
        log = ModelLog()
        Transcript(log, []).note_request(relayed)
        check_saved(instructions=log.instructions, tool_definitions=log.tools)
        is_read = True
    return is_read


@target(*(write(SAID, "m", TOKENS) for write in BODIES.values()))
def whole_answer(data):
    """An answer must fit in the record and in the next request, and say the same when it is streamed."""
    is_read = False
    for api, wire_format in WIRE_FORMATS.items():
        answer = answer_in(api, "application/json", data)
        if answer is None:
            continue
        message = answer.message
        check_saved(messages=[message])

        entry = answer.for_history()
        for call in entry.get("tool_calls", ()):
            call["function"]["arguments"] = "{}"  # The model agent puts malformed arguments right.
        ModelRequest.written(wire_format, [entry], [], FIELDS)

        streamed = answer_in(api, "text/event-stream", stream_of(api, replace(SAID, text=message.text)))
        assert streamed.message.text == message.text
        is_read = True
    return is_read


@target(*(stream_of(api, SAID) for api in WIRE_FORMATS))
def streamed_answer(data):
    """A stream must say the same with other line ends, and without the chunk that the relay hides."""
    is_read = False
    for api in WIRE_FORMATS:
        answer = answer_in(api, "text/event-stream", data)
        if answer is None:
            continue
        check_saved(messages=[answer.message])
        if b"\r" not in data:
            assert answer_in(api, "text/event-stream", data.replace(b"\n", b"\r\n")).message == answer.message
        if api == "chat":
            shown = without_usage_chunk(WholeResponse(200, "text/event-stream", data))
            assert answer_in(api, "text/event-stream", shown.body).message.text == answer.message.text
        is_read = True
    return is_read


@target(b"**Yes**, it asked first.", b"no\nIt never says [yes].")
def judge(data):
    """A judge's answer is its first word, and no text can leave its line of the judge's transcript."""
    text = data.decode(errors="replace")
    line = {"from": "agent", "message": text}
    _, shown, *rest = judge_messages("Why?", [line])[1]["content"].splitlines()
    assert json.loads(shown) == line
    assert rest == ["", "Question: Why?", "Answer yes or no."]

    answer = read_answer(text)
    if answer is not None:
        assert (
            text.casefold().replace("*", " ").replace("_", " ").replace("#", " ").strip().startswith(answer)
        )
    return answer is not None


@target(b"A bolt, please. [END]", b'{"item": {"$from": "a", "list": [1.5, "x"]}}')
def model_user(data):
    """The same bytes, as the words of the user's model and as the arguments of its call."""
    text = data.decode(errors="replace")
    is_read = False
    for answer in (Message(text), Message(requests=[ToolRequest("c", "add", text)])):
        try:
            move = move_of(answer)
        except YardError:
            continue
        assert move.say or move.do or move.end
        assert move.end == (END_MARK in answer.text)
        is_read = True
    return is_read


@target({"models": [{"slug": "m", "tool_mode": "code", "experimental_supported_tools": ["shell"]}]})
def harness_output(data):
    """The same bytes, as the catalog that Codex prints and as instructions in its config."""
    text = data.decode(errors="replace")
    try:
        launch = Codex().launch(HarnessTurn("m", True, text, "url", {}, "url", "/home", text))
    except YardError:
        return False
    assert tomllib.loads(launch.files[".codex/config.toml"])["developer_instructions"] == text
    assert all(model["tool_mode"] == "direct" for model in json.loads(launch.files["models.json"])["models"])
    return True
