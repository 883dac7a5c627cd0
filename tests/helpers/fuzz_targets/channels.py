"""What comes out of a sandbox: the control channel of an environment, and the records of Vercel's relay."""

import asyncio
import base64
from types import SimpleNamespace
from unittest.mock import AsyncMock, patch

import pytest

from fuzz_targets import as_lines, target
from mcpyard.env_server.control import READY
from mcpyard.env_server.control_client import ControlClient
from mcpyard.errors import YardError


async def control_outcomes(pieces):
    """Return the notices and the answers to two requests, when a program's output comes in these pieces."""
    reader = asyncio.StreamReader()
    channel = SimpleNamespace(reader=reader, write=len, close=bool)
    client = ControlClient(SimpleNamespace(fault="", last_words=""), channel, "environment")
    notices = []
    client.subscribe(notices.append)

    async def ask():
        try:
            return await client.ask("call")
        except YardError:
            return "failed"

    answers = asyncio.gather(ask(), ask())
    for piece in pieces:
        await asyncio.sleep(0)
        reader.feed_data(piece)
    reader.feed_eof()
    return await answers, notices, await client.lost.wait()


@target(
    b"noise"
    + READY
    + as_lines({"notice": {"token": "t"}}, b"", {"id": 2, "error": "No."}, {"id": 1, "ok": 7})
)
def control_channel(data):
    """Every request must get an answer or an error, and the same one wherever the output is split."""
    whole = asyncio.run(control_outcomes([data]))
    pieces = [data[start : start + 7] for start in range(0, len(data), 7)]
    assert repr(asyncio.run(control_outcomes(pieces))) == repr(whole)
    return whole[0] != ["failed", "failed"]


class CutOutput:
    """A connection to a Vercel command's output. It starts at the first character, and ends at a cut."""

    def __init__(self, text):
        self._unread = text

    async def read(self, size=-1):
        piece = self._unread[:size]
        self._unread = self._unread[size:]
        return piece

    async def aclose(self):
        pass


class CuttingSession:
    """A Vercel sandbox whose relay has printed a text. Each connection gives `step` more characters of it."""

    def __init__(self, text, step):
        self._text = text
        self._step = step
        self._given = 0

    async def get_process(self, _):
        self._given += self._step
        status = 0 if self._given >= len(self._text) else None
        output = CutOutput(self._text[: self._given])
        return SimpleNamespace(
            id="", stdin=AsyncMock(), stdout=output, stderr=CutOutput(""), returncode=status
        )

    async def create_process(self, program, arguments):
        """The command that prints a handed-over pipe prints nothing."""
        return await CuttingSession("", 1).get_process("")


async def vercel_streams(text, step):
    """Return the tunnel's bytes and the log, as a box decodes them."""
    from mcpyard.runner.sandboxes.vercel import box, command

    session = CuttingSession(text, step)
    relay = command.Command(session, await session.get_process(""))
    api = SimpleNamespace(describe=str, trouble="")
    with patch.object(command, "RECONNECT_SECONDS", 0):
        opened = box.VercelBox("name", {}, None, api, session, SimpleNamespace(why_lapsed=""), relay)
        return await opened.output.read(), await opened.log.read()


def record(kind, data):
    encoded = base64.b64encode(data)
    return b"%d%07d%b" % (kind, len(encoded), encoded)


@target(
    record(1, b"\0one") + record(2, b"log") + record(1, b"two") + record(4, b""),
    record(1, b"a") + record(3, b"p"),
)
def vercel_records(data):
    """Records must give the same streams wherever the connection is cut, and any bytes must pass in one."""
    pytest.importorskip("vercel.sandbox")
    text = data.decode(errors="replace")
    whole = asyncio.run(vercel_streams(text, len(text)))
    assert asyncio.run(vercel_streams(text, 1 + len(text) // 5)) == whole

    wrapped = (record(1, data) + record(4, b"")).decode()
    assert asyncio.run(vercel_streams(wrapped, 1 + len(wrapped) // 3)) == (data, b"")
    return bool(whole[0])
