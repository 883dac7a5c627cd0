"""Run a Python driver many times, and import its client only once: preloading.py SOCKET DRIVER.

Importing an SDK takes a second or two of CPU, and a scenario a twentieth. This process makes the driver's
imports. For each preloaded.py that connects to the socket it then forks, and runs the driver in its place.
"""

import ast
import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

ADDRESS, DRIVER = sys.argv[1:]
IMPORTED_ON_FIRST_USE = [
    "anyio._backends._asyncio",
    "h11",
    "httpcore",
    "httpcore2",
    "jsonschema",
    "mcp.client",
]


def import_client():
    """Make the driver's own imports, but for `plan`, which reads a scenario's variables."""
    for statement in ast.parse(Path(DRIVER).read_text()).body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and ast.unparse(statement) != "import plan":
            exec(ast.unparse(statement), {})
    for name in IMPORTED_ON_FIRST_USE:
        with suppress(ImportError):
            import_module(name)


def die_with(connection):
    """Once preloaded.py is gone, end this process and its children."""
    connection.recv(1)
    os.killpg(0, signal.SIGKILL)


def run_driver(connection):
    """Take over the streams, the arguments and the variables of a preloaded.py, and run the driver."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, variables = json.loads(connection.makefile().readline())
    os.environ.update(variables)

    threading.Thread(target=die_with, args=[connection], daemon=True).start()
    try:
        runpy.run_path(DRIVER, run_name="__main__")
    except BaseException:
        traceback.print_exc()
        connection.sendall(b"!")
    os._exit(0)


def reap_children(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main():
    gc.disable()
    sys.path[0] = str(Path(DRIVER).parent)
    import_client()

    signal.signal(signal.SIGCHLD, reap_children)
    listener = socket.create_server(ADDRESS, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            run_driver(connection)
        connection.close()


main()
