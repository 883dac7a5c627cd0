"""A foreign HTTP server on the 1.x SDK, whose state is a file: `over_http.py TRANSPORT PORT`."""

import sys
from pathlib import Path

from mcp.server.fastmcp import FastMCP

server = FastMCP("pad", port=int(sys.argv[2]))


@server.tool()
def write(path: str, text: str) -> int:
    return Path(path).write_text(text)


server.run(sys.argv[1])
