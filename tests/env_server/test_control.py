import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from deployments import plain_runtime

from mcpyard import YardError, load_task
from mcpyard.env_server.control import HEARTBEAT, READY
from mcpyard.env_server.control_client import MISSED_HEARTBEATS, ControlClient

from support import PATIENCE, run_one


class FakeChannel:
    """Answers the first request with fixed output, and then ends."""

    def __init__(self, output):
        self.reader = asyncio.StreamReader()
        self.is_closed = False
        self.writes = []
        self._output = output

    def write(self, data):
        self.writes.append(data)
        self.reader.feed_data(self._output)
        self.reader.feed_eof()

    def close(self):
        self.is_closed = True


async def ask(channel):
    client = ControlClient(SimpleNamespace(fault="", last_words="Killed."), channel, "environment")
    async with asyncio.timeout(PATIENCE):
        return await client.ask("describe")


@pytest.mark.parametrize("printed", [b"", b"hello\n", b"no newline", b'{"ok": 1}\n', b"\xff\n"])
async def test_output_before_the_channel_starts_is_skipped(printed):
    assert await ask(FakeChannel(printed + READY + b'\n{"id": 1, "ok": 2}\n')) == 2


@pytest.mark.parametrize(
    "stray", [b"hello", b"42", b"{}", b'{"id": 7}', b'{"id": 1}', b"[" * 5000], ids=range(6)
)
async def test_a_later_stray_line_stops_the_program_with_an_error(stray):
    channel = FakeChannel(READY + stray + b'\n{"id": 1, "ok": 2}\n')
    with pytest.raises(YardError, match="wrote a line that is no reply"):
        await ask(channel)
    assert channel.is_closed


@pytest.mark.parametrize("output", [b"", READY, READY + b'{"ok": [1,'])
async def test_a_program_that_dies_is_reported_with_its_last_words(output):
    with pytest.raises(YardError, match=r"process died, and its state is lost\. Killed\."):
        await ask(FakeChannel(output))


async def test_a_postponed_operation_goes_ahead_of_the_next_request_in_one_write():
    channel = FakeChannel(READY + b'{"id": 1, "ok": 2}\n')
    client = ControlClient(SimpleNamespace(fault="", last_words=""), channel, "environment")
    client.postpone("close", token="a")
    assert channel.writes == []
    assert await client.ask("describe") == 2
    [written] = channel.writes
    assert [json.loads(line)["op"] for line in written.splitlines()] == ["close", "describe"]


@pytest.mark.e2e
async def test_a_closed_episodes_state_is_gone_by_the_next_request():
    async with plain_runtime() as runtime:
        async with runtime.episode(load_task("demo")) as episode:
            assert await episode.state.rows()
        with pytest.raises(YardError, match="the episode's state is lost"):
            await episode.state.rows()


@pytest.mark.parametrize("is_beating", [True, False])
async def test_only_a_program_without_a_heartbeat_is_stopped(is_beating, monkeypatch):
    monkeypatch.setattr("mcpyard.env_server.control_client.HEARTBEAT_SECONDS", 0)
    channel = FakeChannel(b"")
    channel.reader.feed_data(READY)
    client = ControlClient(SimpleNamespace(fault="", last_words=""), channel, "environment")
    for _ in range(3 * MISSED_HEARTBEATS):
        if is_beating:
            channel.reader.feed_data(HEARTBEAT)
        await asyncio.sleep(0)
    assert channel.is_closed is not is_beating
    channel.reader.feed_eof()
    await client.lost.wait()


@pytest.mark.e2e
def test_a_run_survives_a_python_that_prints_at_start_up(tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        "import pathlib, sys\n"
        "if 'mcpyard.env_server.worker' in sys.orig_argv:\n"
        "    print('hello', flush=True)\n"
        f"    pathlib.Path({str(tmp_path / 'printed')!r}).touch()"
    )
    result = run_one("demo", "--sandbox", "process", env={"PYTHONPATH": str(tmp_path / "site")})
    assert Path("printed").exists()
    assert result["status"] == "passed"
