import asyncio
import os

import pytest

from mcpyard.runner.sandboxes.tunnel import DATA, HEADER, OPEN, WINDOW, Tunnel, pump


async def echo(channel, request):
    await (pump(channel.reader, channel) if request == "echo" else channel.ended.wait())


async def test_a_stuck_channel_holds_up_no_other_and_buffers_little():
    to_far, to_near = asyncio.StreamReader(), asyncio.StreamReader()
    near, far = Tunnel(to_far.feed_data, echo, 1), Tunnel(to_near.feed_data, echo, 2)
    running = asyncio.gather(near.run(to_near), far.run(to_far))
    stuck, live, data = near.open("stuck"), near.open("echo"), os.urandom(10 * WINDOW)
    stuck.write(data)
    live.write(data)
    assert await live.reader.readexactly(len(data)) == data
    assert len(await far.channels[1].reader.read(len(data))) <= 2 * WINDOW
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert await live.reader.read() == b""


@pytest.mark.parametrize(
    "frames",
    [
        b"an agent's stray output",
        HEADER.pack(OPEN, 1, 2) + b"{}",
        HEADER.pack(OPEN, 2, 1) + b"0" + (HEADER.pack(DATA, 2, 2**16) + bytes(2**16)) * 9,
    ],
    ids=["noise", "our number", "past the window"],
)
async def test_a_peer_that_breaks_the_protocol_is_cut_off(frames):
    reader, tunnel = asyncio.StreamReader(), Tunnel(len, echo, 1)
    reader.feed_data(frames)
    await tunnel.run(reader)
    assert tunnel.closed and not tunnel.channels
