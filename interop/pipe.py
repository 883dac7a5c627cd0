"""The server that a stdio client launches: `pipe.py SOCKET` joins its standard streams to that socket.

With a further argument, `stubborn`, it ignores the end of its input and SIGTERM.
"""

import os
import signal
import socket
import sys
import threading


def main(address: str, *, is_stubborn: bool) -> None:
    """Copy stdin to the socket and the socket to stdout, until the socket closes."""
    if is_stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)

    # More than a pipe holds, so a client that takes standard error and never reads it will hang.
    sys.stderr.write("ERROR: this is only a log line.\n" * 4096 + "The server has started.\n")
    sys.stderr.flush()

    def copy_stdin() -> None:
        while data := os.read(0, 2**16):
            connection.sendall(data)
        if not is_stubborn:
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=copy_stdin, daemon=True).start()
    while data := connection.recv(2**16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1], is_stubborn="stubborn" in sys.argv[2:])
