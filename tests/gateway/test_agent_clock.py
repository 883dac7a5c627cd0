"""Only a real wait for the environment pauses the agent's clock."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest
from deployments import plain_runtime

from mcpyard import load_task
from mcpyard.clock import AgentClock

from support import PATIENCE

pytestmark = pytest.mark.e2e

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_items"}}
ACCEPT = {"accept": "application/json, text/event-stream"}


@asynccontextmanager
async def opened():
    """Give an open episode's clock, its URL and an HTTP client."""
    async with (
        plain_runtime() as runtime,
        runtime.episode(load_task("demo")) as episode,
        httpx.AsyncClient(headers=ACCEPT, timeout=PATIENCE, verify=False) as http,
    ):
        yield episode.clock, await episode.url(), http


@asynccontextmanager
async def legacy_session(http, url, **options):
    """Open a 2024-11-05 event stream, and give the query that names its session."""
    async with http.stream("GET", url, **options) as response:
        lines = response.aiter_lines()
        assert await anext(lines) == "event: endpoint"
        yield (await anext(lines)).partition("?")[2]


async def assert_runs(clock: AgentClock):
    async with asyncio.timeout(PATIENCE):
        await clock.run_out(0.01)


async def test_a_call_in_the_body_of_a_get_does_not_pause_the_clock_for_as_long_as_the_stream():
    async with opened() as (clock, url, http), legacy_session(http, url, json=CALL):
        await assert_runs(clock)


async def test_a_call_that_names_another_session_in_a_header_does_not_pause_the_clock_for_good():
    async with (
        opened() as (clock, url, http),
        legacy_session(http, url) as used,
        legacy_session(http, url) as silent,
    ):
        response = await http.post(f"{url}?{used}", json=CALL, headers={"mcp-session-id": silent})
        assert response.status_code == 202
        await assert_runs(clock)


async def test_a_call_that_the_server_reads_as_a_response_does_not_pause_the_clock_for_good():
    async with opened() as (clock, url, http), legacy_session(http, url) as session:
        response = await http.post(f"{url}?{session}", json=CALL | {"params": "wrong", "result": {}})
        assert response.status_code == 202
        await assert_runs(clock)
