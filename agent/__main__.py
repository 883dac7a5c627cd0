"""Serve the scripted agent over A2A, on A2A_HOST (127.0.0.1) and A2A_PORT (8000).

A2A_ALLOWED_HOSTS lists the Hosts to accept, with commas between. If MCPYARD_SECRET is set, requests must
carry it as a bearer token. A host beyond loopback needs that secret, or MCPYARD_PRIVATE_NETWORK=1.
"""

import argparse
import os
from pathlib import Path

from mcpyard.access import Access, address
from mcpyard.agent.a2a_server import AgentServer
from mcpyard.agent.script_player import DEFAULT_SCRIPT
from mcpyard.asgi_server import listen, serve_forever
from mcpyard.errors import InputError
from mcpyard.task_files import load_script


def main() -> None:
    parser = argparse.ArgumentParser("python -m mcpyard.agent", description=__doc__)
    parser.add_argument("--script", type=Path, help="a script to play in place of the demo's")
    options = parser.parse_args()
    try:
        script = load_script(options.script) if options.script else DEFAULT_SCRIPT
        host, port, names = address("A2A", 8000)
        access = Access.for_standalone(host, os.environ, names)
        listener = listen(host, port)
    except InputError as error:
        parser.error(str(error))
    app = access.guarding(AgentServer(script).app())
    serve_forever(app, listener)


if __name__ == "__main__":
    main()
