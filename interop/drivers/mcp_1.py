"""The Python SDK, 1.x. It gives one page at a time by design, so the driver follows the cursor."""

from contextlib import asynccontextmanager
from datetime import timedelta

import httpx
import plan
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client
from mcp.shared.auth import OAuthClientMetadata


class Login:
    """Keeps the tokens in memory, and stands in for a browser. The login is approved at once."""

    tokens = None
    client_info = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client_info

    async def set_client_info(self, client_info):
        self.client_info = client_info

    async def open_url(self, url):
        async with httpx.AsyncClient() as browser:
            self.redirect = httpx.URL((await browser.get(url)).headers["location"])

    async def code_and_state(self):
        return self.redirect.params["code"], self.redirect.params.get("state")


def transport():
    if plan.TRANSPORT == "stdio":
        return stdio_client(StdioServerParameters(command=plan.COMMAND, args=plan.ARGS))
    if plan.TRANSPORT == "sse":
        return sse_client(plan.URL)

    auth = None
    if plan.OAUTH:
        login = Login()
        metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1/never-opened"])
        auth = OAuthClientProvider(plan.URL, metadata, login, login.open_url, login.code_and_state)
    return streamable_http_client(plan.URL, http_client=create_mcp_http_client(plan.HEADERS, auth=auth))


async def accept(context, params):
    await plan.let_user_think()
    return types.ElicitResult(action="accept", content={})


async def sample(context, params):
    return types.CreateMessageResult.model_validate(plan.SAMPLED)


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri=plan.ROOT)])


async def call_as_task(session, step):
    created = await session.experimental.call_tool_as_task(step["tool"], step["arguments"])
    async for _ in session.experimental.poll_task(created.task.taskId):
        pass
    return await session.experimental.get_task_result(created.task.taskId, types.CallToolResult)


@asynccontextmanager
async def connected():
    callbacks = {
        "elicitation_callback": accept,
        "sampling_callback": sample,
        "list_roots_callback": list_roots,
        "message_handler": plan.note_message,
    }
    async with transport() as streams, ClientSession(*streams[:2], **callbacks) as session:
        await session.initialize()

        def call(step):
            if step.get("task"):
                return plan.result_line(call_as_task(session, step))
            timeout = timedelta(seconds=step["timeout"]) if "timeout" in step else None
            on_progress = plan.progress_callback(step)
            return plan.result_line(session.call_tool(step["tool"], step["arguments"], timeout, on_progress))

        def paged(method):
            return lambda cursor: method(params=types.PaginatedRequestParams(cursor=cursor))

        lists = plan.paged_operations(
            tools=paged(session.list_tools),
            resources=paged(session.list_resources),
            templates=paged(session.list_resource_templates),
            prompts=paged(session.list_prompts),
        )
        yield lists | {
            "call": call,
            "resources/read": lambda step: plan.result_line(session.read_resource(step["uri"])),
            "prompts/get": lambda step: plan.result_line(session.get_prompt(step["name"], step["arguments"])),
        }


CAN = "sse stdio token oauth timeout progress notifications slow-user resources prompts tasks"
plan.follow("mcp", CAN.split(), connected)
