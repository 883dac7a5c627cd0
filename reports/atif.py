"""An episode as a trajectory in ATIF, the format that Harbor and training pipelines read."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from pydantic_core import from_json

from mcpyard.calls import Call
from mcpyard.documents import MAX_DEPTH, nests_deeper
from mcpyard.results import Message, Result, ToolRequest

Json = dict[str, Any]


def trajectory(result: Result) -> Json:
    """A model's steps are its messages. Of any other agent we know the calls and the reply."""
    steps = [{"source": "system", "message": result.instructions}] if result.instructions else []
    steps.append({"source": "user", "message": result.prompt, "timestamp": result.started.isoformat()})
    steps += (_model_step(m, result) for m in result.messages) if result.messages else _gateway_steps(result)
    agent = {"name": result.agent, "version": result.mcpyard_version}
    if result.agent.startswith("model:"):
        agent["model_name"] = result.agent.removeprefix("model:")
    totals = {"total_steps": len(steps)}
    if tokens := result.tokens:
        totals |= {"total_prompt_tokens": tokens["input"], "total_completion_tokens": tokens["output"]}
    verdict = {"task", "attempt", "status", "score", "reasons", "ending", "state_hash"}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": f"{result.task}-{result.attempt}-{result.started:%Y%m%dT%H%M%S%f}",
        "agent": agent,
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": totals,
        "extra": result.model_dump(mode="json", include=verdict),
    }


def _gateway_steps(result: Result) -> Iterator[Json]:
    for call in result.calls:
        name = f"call-{call.number}"
        yield {
            "source": "agent",
            "message": "",
            "timestamp": (result.started + timedelta(seconds=call.started)).isoformat(),
            "tool_calls": [_tool_call(name, call.tool, call.arguments)],
            "observation": {"results": [_observed(name, answer_text(call), call)]},
        }
    if result.reply:
        yield {"source": "agent", "message": result.reply}


def _model_step(message: Message, result: Result) -> Json:
    step: Json = {"source": "agent", "message": message.text}
    if message.reasoning:
        step["reasoning_content"] = message.reasoning
    if message.input_tokens is not None:
        step["metrics"] = {"prompt_tokens": message.input_tokens, "completion_tokens": message.output_tokens}
    if requests := message.requests:
        step["tool_calls"] = [_tool_call(each.id, each.tool, _arguments(each)) for each in requests]
        observed = [_observed(r.id, r.answer, result.calls[r.call - 1] if r.call else None) for r in requests]
        step["observation"] = {"results": observed}
    return step


def _arguments(request: ToolRequest) -> Any:
    try:
        arguments = from_json(request.arguments or "{}", allow_inf_nan=False)
    except ValueError:
        return request.arguments
    return request.arguments if nests_deeper(arguments, MAX_DEPTH) else arguments


def _tool_call(name: str, tool: str, arguments: Any) -> Json:
    """ATIF's arguments must be an object, and an agent's may be anything."""
    kept = arguments if isinstance(arguments, dict) else {"$malformed": arguments}
    return {"tool_call_id": name, "function_name": tool, "arguments": kept}


def _observed(name: str, content: str | None, call: Call | None) -> Json:
    extra = {"is_error": not call or call.outcome != "ok", "changes": call.changes if call else []}
    return {"source_call_id": name, "content": content, "extra": extra}


def answer_text(call: Call) -> str:
    """What the agent was told, as text."""
    if call.result is None:
        return call.error or ""
    match call.result.get("content"):
        case [{"type": "text", "text": str(text)}]:
            return text
    return json.dumps(call.result, ensure_ascii=False)
