"""OpenEnv's two dialects: typed messages on the WebSocket, and JSON-RPC that only resembles MCP."""

from typing import Any

from pydantic_core import from_json

from mcpyard import jsonrpc
from mcpyard.bridges.openenv.sessions import Refused, Session, Sessions


def error_message(refusal: Refused) -> dict[str, Any]:
    return {"type": "error", "data": {"message": str(refusal), "code": refusal.code}}


async def answer_message(session: Session, text: bytes) -> dict[str, Any] | None:
    """None for `close`."""
    try:
        try:
            message = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            raise Refused(f"Not valid JSON: {error}.", "INVALID_JSON") from None
        async with session:
            return await _dispatch(session, message)
    except Refused as refusal:
        return error_message(refusal)


async def _dispatch(session: Session, message: Any) -> dict[str, Any] | None:
    match message:
        case {"type": "step", "data": {"tool_name": tool} as call} if call.get("type") in (None, "call_tool"):
            step = await session.call(tool, call.get("arguments"))
        case {"type": "step", "data": {"type": "list_tools"}}:
            tools = [
                {"name": t["name"], "description": t.get("description", ""), "input_schema": t["inputSchema"]}
                for t in await session.tools()
            ]
            step = {"observation": {"tools": tools}, "reward": None, "done": False}
        case {"type": "step"}:
            raise Refused('An action is {"type": "list_tools"} or {"type": "call_tool", "tool_name": ...}.')
        case {"type": "reset"}:
            if not isinstance(wanted := message.get("data") or {}, dict):
                raise Refused("The `data` of a reset must be an object.")
            step = await session.reset(wanted)
        case {"type": "state"}:
            return {"type": "state", "data": session.state()}
        case {"type": "mcp", "data": request}:
            return {"type": "mcp", "data": _envelope(request) | await _tool_method(session, request)}
        case {"type": "close"}:
            return None
        case _:
            raise Refused("A message's `type` is reset, step, state, mcp or close.", "UNKNOWN_TYPE")
    return {"type": "observation", "data": step}


async def answer_rpc(sessions: Sessions, body: bytes) -> dict[str, Any]:
    """`POST /mcp`."""
    try:
        request = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        return _envelope(None) | jsonrpc.error(-32700, f"Parse error: {error}")
    try:
        return _envelope(request) | await _session_method(sessions, request)
    except Refused as refusal:
        return _envelope(request) | _rpc_refusal(refusal)


async def _session_method(sessions: Sessions, request: Any) -> dict[str, Any]:
    match request:
        case {"method": "openenv/session/create"}:
            return {"result": {"session_id": sessions.create(over_http=True).id}}
        case {"method": "openenv/session/close", "params": {"session_id": name}}:
            sessions.close(sessions.find(name))
            return {"result": {"session_id": name, "closed": True}}
        case {"method": str(), "params": {"session_id": name}}:
            async with sessions.find(name) as session:
                return await _tool_method(session, request)
        case {"method": "tools/list" | "tools/call" | "openenv/session/close"}:
            raise Refused("Send the `session_id` that openenv/session/create returned.")
        case {"method": str()}:
            return jsonrpc.error(
                -32601, "Method not found. For real MCP, run `mcpyard serve` without --openenv."
            )
    return jsonrpc.error(-32600, "Invalid request")


async def _tool_method(session: Session, request: Any) -> dict[str, Any]:
    try:
        match request:
            case {"method": "tools/list"}:
                return {"result": {"tools": await session.tools()}}
            case {"method": "tools/call", "params": dict(params)}:
                seen = (await session.call(params.get("name"), params.get("arguments")))["observation"]
                # Its client raises only for a JSON-RPC error, and would pass `is_error` off as a result.
                return (
                    jsonrpc.error(-32603, seen["error"]["message"])
                    if seen["error"]
                    else {"result": seen["result"]}
                )
    except Refused as refusal:
        return _rpc_refusal(refusal)
    return jsonrpc.error(-32601, "Method not found")


def _envelope(request: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request, dict) else None}


def _rpc_refusal(refusal: Refused) -> dict[str, Any]:
    return jsonrpc.error(-32602 if refusal.code == "VALIDATION_ERROR" else -32000, str(refusal))
