"""A tool-calling loop on OpenAI's or Anthropic's own library, which knows nothing of the relay.

The prompt starts with the API and "streamed" or "whole". It needs prelude.py before it.
"""

import json
import os

PROMPT = os.environ["TASK_PROMPT"]
API, HOW = PROMPT.split()[:2]
SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}}
TOOL = {"name": "mcp__items_add_item", "description": "Add an item."}


def run_tool(name, arguments):
    return json.dumps(call(name.removeprefix("mcp__"), **arguments))  # noqa: F821


def chat(client):
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
    request = {"model": "m", "tools": [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]}
    while True:
        if HOW == "streamed":
            with client.chat.completions.stream(messages=history, **request) as stream:
                assert all(event.chunk.choices for event in stream if event.type == "chunk")
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(messages=history, **request).choices[0].message
        if not message.tool_calls:
            return message.content
        history.append(message.to_dict())
        for each in message.tool_calls:
            result = run_tool(each.function.name, json.loads(each.function.arguments))
            history.append({"role": "tool", "tool_call_id": each.id, "content": result})


def responses(client):
    history = [{"role": "user", "content": PROMPT}]
    tools = [TOOL | {"type": "function", "parameters": SCHEMA}]
    request = {"model": "m", "instructions": "Be brief.", "tools": tools}
    while True:
        if HOW == "streamed":
            with client.responses.stream(input=history, **request) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(input=history, **request)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        history += [item.to_dict() for item in response.output]
        for each in calls:
            result = run_tool(each.name, json.loads(each.arguments))
            history.append({"type": "function_call_output", "call_id": each.call_id, "output": result})


def messages(client):
    history = [{"role": "user", "content": PROMPT}]
    request = {
        "model": "m",
        "system": "Be brief.",
        "max_tokens": 99,
        "tools": [TOOL | {"input_schema": SCHEMA}],
    }
    while True:
        if HOW == "streamed":
            with client.messages.stream(messages=history, **request) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(messages=history, **request)
        calls = [block for block in message.content if block.type == "tool_use"]
        if not calls:
            return message.content[-1].text
        results = [
            {"type": "tool_result", "tool_use_id": each.id, "content": run_tool(each.name, each.input)}
            for each in calls
        ]
        history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]


if API == "anthropic":
    import anthropic

    print(messages(anthropic.Anthropic()))
else:
    import openai

    print({"chat": chat, "responses": responses}[API](openai.OpenAI()))
