"""An agent on the official A2A SDK: `a2a_sdk_agent.py PORT VERSION`.

It adds each message as an item, and streams all that its context has been told as its answer.
A message that ends in a question mark leaves its task waiting for input, and "hang" never ends.
"""

import asyncio
import sys
from collections import defaultdict

import httpx
import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

PORT, VERSION = int(sys.argv[1]), sys.argv[2]
mcp_server = {}
told = defaultdict(list)


class Adder(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.get_user_input()
        told[context.context_id].append(text)
        if context.current_task is None:
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
            task = types.Task(id=context.task_id, context_id=context.context_id, status=status)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.start_work()
        if text == "hang":
            await asyncio.Event().wait()

        await add_item(text)
        chunks = ["Continued" if context.current_task else "New", ": ", "+".join(told[context.context_id])]
        for number, chunk in enumerate(chunks):
            parts = [types.Part(text=chunk)]
            await updater.add_artifact(parts, artifact_id=context.message.message_id, append=number > 0)
        await (updater.requires_input() if text.endswith("?") else updater.complete())

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


async def add_item(item):
    params = {"name": "items_add_item", "arguments": {"item": item}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"accept": "application/json, text/event-stream"}
    async with httpx.AsyncClient(trust_env=False, timeout=None) as http:
        await http.post(mcp_server["url"], json=body, headers=headers)


async def configure(request):
    if request.method == "POST":
        mcp_server.update(await request.json())
    return JSONResponse({})


interface = {
    "url": f"http://127.0.0.1:{PORT}/rpc",
    "protocol_binding": "JSONRPC",
    "protocol_version": VERSION,
}
capabilities = {"extensions": [{"uri": "urn:agentenv:mcp-config/v1"}]}
card = types.AgentCard(name="adder", supported_interfaces=[interface], capabilities=capabilities)
handler = DefaultRequestHandler(Adder(), InMemoryTaskStore(), card)
routes = [
    *create_agent_card_routes(card),
    *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=VERSION == "0.3"),
    Route("/ext/mcp-config", configure, methods=["GET", "POST"]),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT, log_level="warning")
