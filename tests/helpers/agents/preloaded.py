"""Have preloading.py run a driver in this process's place: preloaded.py SOCKET DRIVER URL."""

import json
import os
import socket
import sys

connection = socket.socket(socket.AF_UNIX)
connection.connect(sys.argv[1])
socket.send_fds(connection, [b"."], [0, 1, 2])
connection.sendall(json.dumps([sys.argv[2:], dict(os.environ)]).encode() + b"\n")
sys.exit(1 if connection.recv(1) else 0)
