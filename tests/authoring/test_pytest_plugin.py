"""The fixtures that mcpyard adds to pytest."""

import subprocess
import sys
from pathlib import Path

import pytest

from mcpyard.task_files import BUNDLED_TASKS

from support import PATIENCE

TIDY = (BUNDLED_TASKS / "items/tidy.toml").read_text()


@pytest.mark.e2e
def test_the_pytest_plugin_gives_an_episode_or_a_live_url():
    Path("inner").mkdir()
    Path("inner/mine.toml").write_text(TIDY + '[[reply]]\ncontains = "done"')
    Path("inner/test_it.py").write_text("""
import asyncio, pytest
from mcp import Client

@pytest.mark.parametrize("mcpyard_task", ["tidy", "reprice"], indirect=True)
def test_in_process(mcpyard_episode):
    assert mcpyard_episode.grade(mcpyard_episode.play()).passed

@pytest.mark.mcpyard("mine.toml")
@pytest.mark.parametrize(("reply", "score"), [("Done", 1), ("", 0)])
def test_over_mcp(mcpyard_server, mcpyard_task, reply, score):
    async def agent():
        async with Client(mcpyard_server.url) as client:
            for step in mcpyard_task.solution:
                await client.call_tool(step.tool, step.arguments)

    asyncio.run(agent())
    result = mcpyard_server.grade(reply)
    assert (result.score, len(result.changes)) == (score, 3)
    assert mcpyard_server.grade("Another reply") == result

@pytest.mark.mcpyard("demo")
def test_never_graded(mcpyard_server):
    assert mcpyard_server.prompt
""")
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-W", "error", "-p", "no:asyncio"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "5 passed" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0
