"""An episode as a trajectory in ATIF, the format that Harbor and training pipelines read."""

import json
from collections.abc import Iterable, Iterator
from datetime import timedelta
from statistics import mode
from typing import Any

from pydantic_core import from_json

from mcpyard.calls import Call
from mcpyard.documents import MAX_DEPTH, nests_deeper
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.atif_conversation import OtherSteps, steps_of_others
from mcpyard.results import Result
from mcpyard.transcript import agent_messages, timeline

Json = dict[str, Any]


def trajectory(result: Result) -> Json:
    """Return an episode's trajectory."""
    steps = _steps(result)

    agent: Json = {"name": result.agent, "version": result.harness_version or result.mcpyard_version}
    if result.agent.startswith("model:"):
        agent["model_name"] = result.agent.removeprefix("model:")
    elif result.messages:
        agent["model_name"] = mode(message.model for message in result.messages)
    if result.tool_definitions:
        agent["tool_definitions"] = result.tool_definitions

    totals: Json = {"total_steps": len(steps)}
    if tokens := result.tokens:
        totals["total_prompt_tokens"] = tokens["input"]
        totals["total_completion_tokens"] = tokens["output"]
        totals["total_cached_tokens"] = tokens.get("cached", 0)
        totals["extra"] = _other_tokens(tokens.get("reasoning", 0), tokens.get("cache_write", 0))

    verdict = {"task", "attempt", "status", "score", "reasons", "ending", "state_hash"}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": f"{result.task}-{result.attempt}-{result.started:%Y%m%dT%H%M%S%f}",
        "agent": agent,
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": totals,
        "extra": result.model_dump(mode="json", include=verdict),
    }


def _steps(result: Result) -> list[Json]:
    """Return the prompt, followed by a model's messages or by any other agent's calls and reply."""
    steps: list[Json] = []
    if result.instructions:
        steps.append({"source": "system", "message": result.instructions})
    steps.append({"source": "user", "message": result.prompt, "timestamp": result.started.isoformat()})

    if result.messages:
        return [*steps, *_model_steps(result)]
    for entry in timeline(result.transcript[1:], result.calls):  # The first entry is the prompt.
        if entry.by != "agent":
            steps += steps_of_others(entry)
        elif entry.call is not None:
            steps += _call_steps([entry.call], result)
        else:
            steps.append({"source": "agent", "message": entry.text})
    if result.reply and not agent_messages(result.transcript):
        steps.append({"source": "agent", "message": result.reply})
    return steps


def _model_steps(result: Result) -> Iterator[Json]:
    """Yield a model's messages. A call that none of them asked for by name follows as a step of its own."""
    asked_for: set[int | None] = set()
    for asking in result.messages:
        asked_for.update(request.call for request in asking.requests)

    ends = [message.calls_before for message in result.messages] + [len(result.calls)]
    others = OtherSteps(result.transcript[1:])
    start = 0
    for message, end in zip([*result.messages, None], ends, strict=True):
        yield from _call_steps(
            [call for call in result.calls[start:end] if call.number not in asked_for], result
        )
        start = end
        yield from others.before(message, end)
        if message is not None:
            yield _model_step(message, result)


def _call_steps(calls: Iterable[Call], result: Result) -> Iterator[Json]:
    for call in calls:
        name = f"call-{call.number}"
        yield {
            "source": "agent",
            "message": "",
            "timestamp": (result.started + timedelta(seconds=call.started)).isoformat(),
            "tool_calls": [_tool_call(name, call.tool, call.arguments)],
            "observation": {"results": [_observed(name, answer_text(call), call)]},
        }


def _model_step(message: Message, result: Result) -> Json:
    step: Json = {"source": "agent", "message": message.text}
    if message.reasoning:
        step["reasoning_content"] = message.reasoning
    if message.model:
        step["model_name"] = message.model
    if message.input_tokens is not None:
        step["metrics"] = {
            "prompt_tokens": message.input_tokens,
            "completion_tokens": message.output_tokens,
            "cached_tokens": message.cached_tokens,
            "extra": _other_tokens(message.reasoning_tokens, message.cache_write_tokens),
        }
    if not message.requests:
        return step

    tool_calls = []
    observations = []
    for request in message.requests:
        call = result.calls[request.call - 1] if request.call else None
        tool_calls.append(_tool_call(request.id, request.tool, request_arguments(request)))
        observations.append(_observed(request.id, request.answer, call))
    return step | {"tool_calls": tool_calls, "observation": {"results": observations}}


def _other_tokens(reasoning: int, cache_write: int) -> Json:
    """Return the counts that ATIF has no field for."""
    return {"reasoning_tokens": reasoning, "cache_creation_input_tokens": cache_write}


def request_arguments(request: ToolRequest) -> Any:
    """Return a request's arguments parsed, or as the model wrote them if they are malformed."""
    try:
        arguments = from_json(request.arguments or "{}", allow_inf_nan=False)
    except ValueError:
        return request.arguments
    return request.arguments if nests_deeper(arguments, MAX_DEPTH) else arguments


def _tool_call(name: str, tool: str, arguments: Any) -> Json:
    """Return a tool call. ATIF's arguments must be an object, and an agent's may be anything."""
    kept = arguments if isinstance(arguments, dict) else {"$malformed": arguments}
    return {"tool_call_id": name, "function_name": tool, "arguments": kept}


def _observed(name: str, content: str | None, call: Call | None) -> Json:
    """Return a call's observation. The call is None if the request never reached the gateway."""
    extra: Json = {"is_error": True, "changes": []}
    if call is not None:
        extra = {"is_error": call.outcome != "ok", "changes": call.changes}
    return {"source_call_id": name, "content": content, "extra": extra}


def answer_text(call: Call) -> str:
    """Return what the agent was told, as text."""
    if call.result is None:
        return call.error or ""
    match call.result.get("content"):
        case [{"type": "text", "text": str(text)}]:
            return text
    return json.dumps(call.result, ensure_ascii=False)
