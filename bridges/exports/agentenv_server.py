"""One episode of one task, as an AgentEnv environment: `agentenv_server TASK KEY`.

AgentEnv's agent can reach the data plane. So it changes nothing here, and answers only to the verifier's key.
"""

import hmac
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from mcpyard import jsonrpc
from mcpyard.calls import Reply
from mcpyard.deadline import interrupt_slow_tools
from mcpyard.env_server.data_plane import OPERATION_FAILED, OPERATIONS, serve_with_plane
from mcpyard.env_server.episode import Episode
from mcpyard.env_server.mcp_server import mcp_server
from mcpyard.env_server.template import template_state
from mcpyard.errors import InputError, YardError


def dispatch(episode: Episode, key: str, request: dict[str, Any]) -> dict[str, Any]:
    """Return the data plane's answer to a request. Only `data/get` with the verifier's key does anything."""
    method = request["method"]
    if method not in OPERATIONS:
        return jsonrpc.error(jsonrpc.METHOD_NOT_FOUND, "Method not found")
    if method == "data/reset" and not episode.calls:
        return jsonrpc.result({})  # The state is the seed already.

    match request:
        case {"method": "data/get", "params": {"key": str(given), "reply": str(reply)}}:
            if given.isascii() and hmac.compare_digest(given, key):
                return _verdict(episode, reply)
    return _failure(method, "This environment holds a graded episode.")


def _verdict(episode: Episode, reply: str) -> dict[str, Any]:
    try:
        verdict = episode.grade(reply)
    except YardError as error:
        return _failure("data/get", str(error))
    data = {"passed": verdict.passed, "score": verdict.score, "reasons": verdict.reasons}
    return jsonrpc.result({"parts": [{"kind": "data", "data": data}]})


def _failure(method: str, message: str) -> dict[str, Any]:
    code = f"{method.removeprefix('data/')}_failed"
    return jsonrpc.error(OPERATION_FAILED, message, data={"code": code})


def main(task: str, key: str) -> None:
    """Serve the episode until the container stops. A container that has restarted refuses to serve."""
    marker = Path(tempfile.gettempdir(), f"mcpyard-started-{key[:8]}")
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        sys.exit("This container has run before, and its episode's state is lost.")

    episode = Episode(task)

    async def call(request: object, tool: str, arguments: dict[str, Any]) -> Reply:
        return episode.call(tool, arguments)

    name = template_state(episode.task).environment.name
    server = mcp_server(name, episode.tools, call, instructions=episode.instructions)
    interrupt_slow_tools()
    try:
        serve_with_plane(server, partial(dispatch, episode, key))
    except InputError as error:
        marker.unlink()  # Nothing was served, so no state is lost.
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
