"""The Python SDK, 2.x. It gives one page at a time by design, so the driver follows the cursor."""

from contextlib import asynccontextmanager

import httpx2
import plan
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client
from mcp_types import CreateMessageResult, ElicitResult, ListRootsResult, Root


async def open_url(url):
    """Stand in for a browser. The login is approved at once, and leads back to the SDK's own listener."""
    async with httpx2.AsyncClient(follow_redirects=True) as browser:
        await browser.get(url)


def transport():
    if plan.TRANSPORT == "stdio":
        return StdioServerParameters(command=plan.COMMAND, args=plan.ARGS)
    if plan.TRANSPORT == "sse":
        return sse_client(plan.URL)

    auth = None
    if plan.OAUTH:
        from mcp.client.oauth import BrowserAuth  # Few scenarios need this import.

        auth = BrowserAuth("driver", open_url=open_url)
    return streamable_http_client(plan.URL, http_client=create_mcp_http_client(plan.HEADERS, auth=auth))


async def accept(context, params):
    await plan.let_user_think()
    return ElicitResult(action="accept", content={})


async def sample(context, params):
    return CreateMessageResult.model_validate(plan.SAMPLED)


async def list_roots(context):
    return ListRootsResult(roots=[Root(uri=plan.ROOT)])


@asynccontextmanager
async def connected():
    async with Client(
        transport(),
        elicitation_callback=accept,
        sampling_callback=sample,
        list_roots_callback=list_roots,
        message_handler=plan.note_message,
    ) as client:

        def call(step):
            on_progress = plan.progress_callback(step)
            request = client.call_tool(step["tool"], step["arguments"], step.get("timeout"), on_progress)
            return plan.result_line(request)

        lists = plan.paged_operations(
            tools=lambda cursor: client.list_tools(cursor=cursor),
            resources=lambda cursor: client.list_resources(cursor=cursor),
            templates=lambda cursor: client.list_resource_templates(cursor=cursor),
            prompts=lambda cursor: client.list_prompts(cursor=cursor),
        )
        yield lists | {
            "call": call,
            "resources/read": lambda step: plan.result_line(client.read_resource(step["uri"])),
            "prompts/get": lambda step: plan.result_line(client.get_prompt(step["name"], step["arguments"])),
        }


CAN = "sse stdio token oauth timeout progress tool-checks notifications slow-user resources prompts"
plan.follow("mcp", CAN.split(), connected)
