"""`serve` runs on uvloop, which starts programs in its own way. A sandbox must not be able to tell."""

import asyncio
import os
import socket
import sys

from mcpyard.cli.options import new_uvloop
from mcpyard.runner.sandboxes.fd_passing import FdPassing
from mcpyard.runner.sandboxes.process import start_guest


def log_of(program):
    async def run():
        process = await start_guest([sys.executable, "-IS", "-c", program], {})
        log = await process.stderr.read()
        await process.stdout.read()
        process.stdin.close()
        await process.wait()
        return log.decode()

    with asyncio.Runner(loop_factory=new_uvloop) as runner:
        return runner.run(run())


def test_a_program_can_open_its_standard_error_by_name():
    assert log_of("with open('/dev/stderr', 'w') as log: log.write('hello')") == "hello"


def test_a_file_that_the_runner_inherited_stays_outside(tmp_path):
    with (tmp_path / "secret").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert "Bad file descriptor" in log_of(f"import os; os.fstat({file.fileno()})")


def test_a_connection_from_one_sandbox_is_not_inherited_by_the_next():
    passing = FdPassing()
    with socket.socket(socket.AF_UNIX) as connection:
        socket.send_fds(passing.guest_end, [b"1"], [connection.fileno()])
    with passing.take("1") as received:
        assert not received.get_inheritable()
    passing.close()
