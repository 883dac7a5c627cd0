"""Runs the guest inside a Vercel sandbox, whose commands can print only text.

Each piece of output becomes a record: 1 or 2 for its stream, seven digits of size, and base64.

The service repeats a command's whole output at each reconnection. So after a given number of bytes, a record
of kind 3 names a pipe, and the records go on in a new command that the runner starts to print that pipe.
A record of kind 4 comes last, because the end of a stream may be only a cut.
"""

from __future__ import annotations

import base64
import ctypes
import os
import select
import subprocess
import sys
import tempfile
from pathlib import Path

PR_SET_DUMPABLE = 4
PR_SET_NO_NEW_PRIVS = 38
STDOUT = 1
STDERR = 2
HANDOVER = 3
END = 4


def main() -> None:
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # Vercel's images give their user sudo.

    handover_bytes = float(sys.argv[2])
    printed = 0

    argv = [sys.executable, "-I", "-S", "-c", sys.argv[1]]
    guest = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert guest.stdout and guest.stderr

    streams = {guest.stdout.fileno(): STDOUT, guest.stderr.fileno(): STDERR}
    while ready := _readable(streams):
        for descriptor in ready:
            if data := os.read(descriptor, 2**16):
                printed += _print_record(streams[descriptor], data)
            else:
                del streams[descriptor]
        if printed > handover_bytes and STDOUT in streams.values():
            _hand_over()
            printed = 0
    _print_record(END, b"")


def _hand_over() -> None:
    """Name a new pipe, wait for its reader, and make it our standard output."""
    with tempfile.TemporaryDirectory(prefix="mcpyard-relay-") as folder:
        path = Path(folder, "output")
        os.mkfifo(path)
        _print_record(HANDOVER, bytes(path))
        with path.open("wb") as pipe:
            os.dup2(pipe.fileno(), STDOUT)


def _readable(streams: dict[int, int]) -> list[int]:
    """Return the descriptors that can be read. Once the guest's stdout has ended, this no longer waits."""
    timeout = None if STDOUT in streams.values() else 0
    readable, _, _ = select.select(list(streams), [], [], timeout)
    return readable


def _print_record(stream: int, data: bytes) -> int:
    """Print a record, and return the size of its data."""
    encoded = base64.b64encode(data)
    sys.stdout.buffer.write(b"%d%07d%b" % (stream, len(encoded), encoded))
    sys.stdout.buffer.flush()
    return len(encoded)


if __name__ == "__main__":
    main()
