"""Write the agent's moves as the solution of a task and of its turns."""

from typing import Any

from mcpyard.authoring.play.playthrough import ReplyMove
from mcpyard.authoring.play.replaying import PlayedCall
from mcpyard.transcript import MESSAGE_TOOL


def solution_keys(moves: list[PlayedCall | ReplyMove]) -> dict[str, Any]:
    """Return the `solution` and the `solution_reply` that repeat one turn's moves."""
    if moves and isinstance(moves[-1], ReplyMove):
        return {"solution_reply": moves[-1].message, "solution": [_step(move) for move in moves[:-1]]}
    return {"solution": [_step(move) for move in moves]}


def _step(move: PlayedCall | ReplyMove) -> dict[str, Any]:
    if isinstance(move, ReplyMove):
        return {"tool": MESSAGE_TOOL, "arguments": {"message": move.message}}

    step: dict[str, Any] = {"tool": move.move.tool}
    if move.move.arguments:
        step["arguments"] = _literal(move.move.arguments)
    if move.reply.failed:
        step["may_fail"] = True

    result = move.reply.data
    if isinstance(result, dict) and result.get("next_cursor") is not None:
        step["all_pages"] = False  # A script would fetch pages that were not played.
    return step


def _literal(value: Any) -> Any:
    """Return a value as a script must write it, so that no part is read as a reference."""
    if isinstance(value, list):
        return [_literal(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    if value.keys() & {"$from", "$join", "$literal"}:
        return {"$literal": value}
    return {key: _literal(inner) for key, inner in value.items()}
