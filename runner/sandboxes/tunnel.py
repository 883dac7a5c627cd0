"""Many two-way channels over one pipe: all that crosses a sandbox's wall.

It needs no port, mount or shared kernel, so it works the same for every provider. This file runs on both
sides, inside with whatever Python 3.8+ is there, and it trusts nothing that the other side sends.
"""

from __future__ import annotations

import asyncio
import json
import struct
from collections.abc import Callable, Coroutine
from typing import Any

OPEN, DATA, CREDIT, CLOSE = range(4)
HEADER = struct.Struct("!BII")
"""A frame starts with its kind, its channel's number and the size of its payload."""
FRAME_BYTES = 2**16
WINDOW = 2**18
"""How far a sender may run ahead of its reader. A slow channel then holds up no other."""
MAX_CHANNELS = 1024


class Channel(asyncio.ReadTransport):
    """One two-way stream. Read it through `reader`, and write to it as to an `asyncio.StreamWriter`.

    It is its reader's transport, so a full reader pauses it, and the other side then runs out of credit.
    """

    def __init__(self, tunnel: Tunnel, number: int, limit: int = FRAME_BYTES) -> None:
        super().__init__()
        self.reader = asyncio.StreamReader(limit)
        self.ended = asyncio.Event()
        self._tunnel = tunnel
        self._number = number
        self._unsent = bytearray()
        self._all_sent = asyncio.Event()
        self._credit = WINDOW  # How many more bytes we may send.
        self._unacknowledged = 0  # How many bytes we have received and given no new credit for.
        self._paused = False
        self._closing = False
        asyncio.StreamReaderProtocol(self.reader).connection_made(self)

    def write(self, data: bytes) -> None:
        if not self._closing:
            self._unsent += data
            self._flush()

    async def drain(self) -> None:
        while self._unsent:
            self._all_sent.clear()
            await self._all_sent.wait()
        if self._closing:
            raise ConnectionResetError("the channel is closed")

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._flush()

    def is_closing(self) -> bool:
        return self._closing

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._acknowledge()

    def add_credit(self, credit: int) -> None:
        """Take the other side's permission to send more."""
        self._credit += credit
        self._flush()

    def _flush(self) -> None:
        """Send as much as the credit allows. A closing channel ends once all is sent."""
        while size := min(len(self._unsent), self._credit, FRAME_BYTES):
            self._tunnel.send(DATA, self._number, bytes(self._unsent[:size]))
            del self._unsent[:size]
            self._credit -= size

        if not self._unsent:
            self._all_sent.set()
            if self._closing and self._number in self._tunnel.channels:
                self._tunnel.send(CLOSE, self._number)
                self.end()

    def receive(self, data: bytes) -> None:
        """Pass bytes from the other side to the reader."""
        self._unacknowledged += len(data)
        if self._unacknowledged > WINDOW:
            raise ValueError("the other side sent more than it may")
        self.reader.feed_data(data)
        self._acknowledge()

    def _acknowledge(self) -> None:
        """Give the other side new credit, unless the reader is full."""
        if self._unacknowledged >= WINDOW // 2 and not self._paused:
            self._tunnel.send(CREDIT, self._number, self._unacknowledged.to_bytes(4, "big"))
            self._unacknowledged = 0

    def end(self) -> None:
        """Leave the tunnel, dropping whatever is unsent."""
        del self._tunnel.channels[self._number]
        self._closing = True
        self._unsent.clear()
        self._all_sent.set()
        self.ended.set()
        self.reader.feed_eof()


class Tunnel:
    """One end of the pipe. Either end opens a channel with a JSON request, for the other's `accept`."""

    def __init__(
        self,
        write: Callable[[bytes], object],
        accept: Callable[[Channel, Any], Coroutine[Any, Any, None]],
        first_number: int,
        max_channels: int = MAX_CHANNELS,
    ) -> None:
        self.channels: dict[int, Channel] = {}
        self.closed = False
        self._write = write
        self._accept = accept
        self._next_number = first_number  # One side's are odd and the other's even.
        self._max_channels = max_channels  # How many the other side may have open.
        self._serving: set[asyncio.Task[None]] = set()

    def open(self, request: Any, limit: int = FRAME_BYTES) -> Channel:
        """Open a channel. If the tunnel is closed, the channel has already ended."""
        number = self._next_number
        self._next_number += 2

        channel = Channel(self, number, limit)
        self.channels[number] = channel
        self.send(OPEN, number, json.dumps(request).encode())
        if self.closed:
            channel.end()
        return channel

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        if not self.closed:
            self._write(HEADER.pack(kind, number, len(payload)) + payload)

    async def run(self, reader: asyncio.StreamReader) -> None:
        """Deliver frames until the other side goes away or breaks the protocol."""
        try:
            while True:
                kind, number, size = HEADER.unpack(await reader.readexactly(HEADER.size))
                if size > FRAME_BYTES or kind > CLOSE:
                    return
                self._deliver(kind, number, await reader.readexactly(size))
        except (EOFError, OSError, ValueError, RecursionError):
            return
        finally:
            self.closed = True
            for channel in list(self.channels.values()):
                channel.end()

    def _deliver(self, kind: int, number: int, payload: bytes) -> None:
        if kind == OPEN:
            self._serve_new_channel(number, payload)
            return

        channel = self.channels.get(number)
        if channel is None:  # We closed it while this frame was on its way.
            return
        if kind == DATA:
            channel.receive(payload)
        elif kind == CREDIT:
            channel.add_credit(int.from_bytes(payload[:4], "big"))
        else:
            channel.end()

    def _serve_new_channel(self, number: int, payload: bytes) -> None:
        is_our_number = number % 2 == self._next_number % 2
        if is_our_number or number in self.channels:
            raise ValueError("the other side may not use this number")
        if len(self._serving) >= self._max_channels:
            self.send(CLOSE, number)
            return

        request = json.loads(payload)
        channel = Channel(self, number)
        self.channels[number] = channel
        task = asyncio.ensure_future(self._accept(channel, request))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)


async def pump(reader: asyncio.StreamReader, writer: Channel | asyncio.StreamWriter) -> None:
    """Copy from a reader to a writer until either ends, and then close the writer."""
    try:
        while data := await reader.read(FRAME_BYTES):
            writer.write(data)
            await writer.drain()
    except OSError:
        pass
    finally:
        writer.close()


async def splice(channel: Channel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Join a channel to a connection until either ends."""
    await asyncio.gather(pump(reader, channel), pump(channel.reader, writer))
