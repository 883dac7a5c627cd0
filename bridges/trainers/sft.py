"""A run's episodes as chat transcripts, for supervised fine-tuning."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from mcpyard.bridges.trainers.offers import system_message, tools_by_turn
from mcpyard.errors import InputError
from mcpyard.model_log import Message, ToolRequest
from mcpyard.reports.atif import answer_text, request_arguments
from mcpyard.reports.atif_conversation import OtherSteps
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result
from mcpyard.task_files import load_task
from mcpyard.transcript import agent_messages, timeline

Json = dict[str, Any]


class _LeftOut(Exception):
    """An episode can't be an example. The message says why."""


class SftExport:
    """Turns runs into JSON Lines, and counts the episodes that it has to leave out, by the reason."""

    def __init__(self) -> None:
        self.left_out: Counter[str] = Counter()
        self._offer = lru_cache(1)(_offer)  # A task's attempts come one after another.

    def lines(self, folders: Sequence[RunFolder]) -> Iterator[bytes]:
        """Yield a line for each episode that has a score."""
        for folder in folders:
            for result in folder.results():
                try:
                    example = self._example(result)
                except _LeftOut as reason:
                    self.left_out[str(reason)] += 1
                    continue
                yield to_json(example) + b"\n"

    def _example(self, result: Result) -> Json:
        if result.score is None:
            raise _LeftOut("it is an error, and has no reward")

        if result.messages:
            instructions = result.instructions
            tools = result.tool_definitions
            later_messages = _models_messages(result)
        else:
            instructions, tools = self._offer(result.task_source, result.setup_checksum)
            later_messages = _messages_from_calls(result)

        messages: list[Json] = [{"role": "user", "content": result.prompt}]
        if instructions:
            messages.insert(0, {"role": "system", "content": instructions})
        for message in later_messages:
            _append(messages, message)
        if not any(message["role"] == "assistant" for message in messages):
            raise _LeftOut("the agent neither called a tool nor replied")

        return {
            "task": result.task,
            "attempt": result.attempt,
            "reward": result.score,
            "messages": messages,
            "tools": to_json(tools).decode(),  # As text, or a table's loader would merge all the schemas.
        }


def _offer(source: str, setup_checksum: str) -> tuple[str, list[Json]]:
    """Return the system message and the tools that a model would have had, which only the task knows."""
    try:
        task = load_task(source)
        if task.setup_checksum != setup_checksum:
            raise _LeftOut("its task has changed, so its tools are not known")
        if task.own_environment is None:
            raise _LeftOut("no model played it, and its tools are on a foreign server")

        tools: dict[str, Json] = {}
        for turn in tools_by_turn(task):
            tools |= {tool["function"]["name"]: tool for tool in turn}
        return system_message(task), list(tools.values())
    except InputError:
        raise _LeftOut("its task can't be loaded, so its tools are not known") from None


def _models_messages(result: Result) -> Iterator[Json]:
    """Yield what a model said and was told."""
    others = OtherSteps(result.transcript[1:])
    for message in result.messages:
        for step in others.before(message, message.calls_before):
            if step["source"] == "user":
                yield {"role": "user", "content": step["message"]}
        yield from _exchange(message)


def _messages_from_calls(result: Result) -> Iterator[Json]:
    """Yield the work of an agent whose model we never saw, or that has none, with one call a message."""
    for entry in timeline(result.transcript[1:], result.calls):  # The first entry is the prompt.
        call = entry.call
        if entry.by == "agent" and call is not None:
            arguments = to_json(call.arguments).decode()
            request = ToolRequest(f"call-{call.number}", call.tool, arguments, answer_text(call))
            yield from _exchange(Message(requests=[request]))
        elif entry.by == "agent":
            yield {"role": "assistant", "content": entry.text}
        elif entry.text is not None:
            yield {"role": "user", "content": entry.text}
    has_ended_a_turn = bool(result.reply) or (result.ending == "replied" and bool(result.calls))
    if has_ended_a_turn and not agent_messages(result.transcript):
        yield {"role": "assistant", "content": result.reply}


def _exchange(message: Message) -> Iterator[Json]:
    """Yield one message of the assistant, and the answers to its calls."""
    said: Json = {"role": "assistant", "content": message.text}
    if message.reasoning:
        said["reasoning_content"] = message.reasoning
    if message.requests:
        said["tool_calls"] = [_tool_call(request) for request in message.requests]
    yield said

    for request in message.requests:
        if request.answer is not None:
            yield {
                "role": "tool",
                "tool_call_id": request.id,
                "name": request.tool,
                "content": request.answer,
            }


def _tool_call(request: ToolRequest) -> Json:
    """Return a call as chat templates take it, with an object as its arguments."""
    arguments = request_arguments(request)
    if not isinstance(arguments, dict):
        arguments = {"$malformed": arguments}
    return {"id": request.id, "type": "function", "function": {"name": request.tool, "arguments": arguments}}


def _append(messages: list[Json], message: Json) -> None:
    """Add a message. The user's words come as the agent got them: joined, and only once."""
    last = messages[-1]
    if message["role"] != "user" or last["role"] == "assistant":
        messages.append(message)
    elif last["role"] == "user":
        last["content"] += f"\n\n{message['content']}"
    # After a tool's answer, the words were in that answer: the agent had called `message_user`.
