"""The benchmark's episode over OpenEnv's WebSocket, against our server and against Seahaven's."""

import json
from typing import Any

from websockets.sync.client import ClientConnection, connect


def open_socket(url: str) -> ClientConnection:
    return connect(f"{url.replace('http', 'ws', 1)}/ws", proxy=None)


def our_episode(url: str, rows: int) -> None:
    with open_socket(url) as socket:
        reset_and_call(socket, rows)
        assert _call(socket, "end_turn")["reward"] == 1
        socket.send('{"type": "close"}')


def seahaven_episode(url: str, rows: int) -> None:
    with open_socket(url) as socket:
        reset_and_call(socket, rows, fixture=f"rows{rows}", clock_mode="tick")
        assert '"new"' in json.dumps(_ask(socket, {"type": "state"}))
        socket.send('{"type": "close"}')


def reset_and_call(socket: ClientConnection, rows: int, **reset_options: str) -> None:
    """Start an episode, add one item and list 20."""
    _ask(socket, {"type": "reset", "data": reset_options})
    added = _call(socket, "items_add_item", item="new")
    assert str(rows + 1) in json.dumps(added["observation"]["result"])
    listed = _call(socket, "list_items", limit=20)
    assert "item-19" in json.dumps(listed["observation"]["result"])


def _call(socket: ClientConnection, tool: str, **arguments: Any) -> Any:
    action = {"type": "call_tool", "tool_name": tool, "arguments": arguments}
    return _ask(socket, {"type": "step", "data": action})


def _ask(socket: ClientConnection, message: dict[str, Any]) -> Any:
    socket.send(json.dumps(message))
    return json.loads(socket.recv())["data"]
