"""The guest, in a plain process."""

import pytest

from mcpyard.grants import NO_GRANTS
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

LEAVES_A_DAEMON = """
import subprocess, sys
subprocess.Popen(["sleep", "100000"], start_new_session=True)
sys.stdout.write("x" * int(sys.argv[1]))
"""


@pytest.mark.e2e
async def test_output_ends_whole_at_the_exit_although_a_daemon_holds_it_open():
    async with Runtime(Providers.plain_processes()) as runtime:
        sandbox = await runtime.sandboxes.start("agent", NO_GRANTS)
        for size in (0, 5, 100_000, 900_000):
            process = await sandbox.spawn([sandbox.python, "-c", LEAVES_A_DAEMON, str(size)], stdin=False)
            # The last part stays unread until the exit, so some of it waits in the pipe.
            start = await process.channel.reader.readexactly(max(size - 60_000, 0))
            assert await sandbox.wait(process) == 0
            assert len(start + await process.channel.reader.read()) == size
