"""The relay of `mcpyard serve --stdio` as a proxy for `mcpyard interop --proxy`: stdio_relay.py URL."""

import asyncio
import sys

from mcpyard.gateway.stdio import relay_stdio


async def stdin_lines():
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        yield line


def write_stdout(line):
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


asyncio.run(relay_stdio(sys.argv[-1], stdin_lines(), write_stdout))
