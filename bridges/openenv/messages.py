"""OpenEnv's two dialects: typed messages on the WebSocket, and JSON-RPC that only resembles MCP."""

from typing import Any

from pydantic_core import from_json, to_json

from mcpyard import jsonrpc
from mcpyard.bridges.openenv.refusal import RefusedMessage
from mcpyard.bridges.openenv.session import TrainerSession
from mcpyard.bridges.openenv.sessions import SessionPool, SessionSlot
from mcpyard.bridges.openenv.steps import Step, tools_step
from mcpyard.jsonrpc import Json

_SERVER_ERROR = -32000


def encode(answer: Any) -> bytes:
    """Return an answer as JSON. NaN and the infinities, which JSON lacks, become strings."""
    return to_json(answer, inf_nan_mode="strings")


# On the WebSocket


def error_message(refusal: RefusedMessage) -> Json:
    return {"type": "error", "data": {"message": str(refusal), "code": refusal.code}}


async def answer_message(slot: SessionSlot, data: bytes) -> Json | None:
    """Return the answer to a WebSocket message, or None if the message is `close`."""
    try:
        async with slot as session:
            return await _dispatch(session, _parse_message(data, session.max_message_bytes))
    except RefusedMessage as refusal:
        return error_message(refusal)


def _parse_message(data: bytes, max_bytes: int) -> Any:
    if len(data) > max_bytes:
        raise RefusedMessage(f"The message is larger than {max_bytes} bytes, and was dropped.")
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError as error:
        raise RefusedMessage(f"Not valid JSON: {error}.", "INVALID_JSON") from None


async def _dispatch(session: TrainerSession, message: Any) -> Json | None:
    match message:
        case {"type": "step"}:
            return {"type": "observation", "data": await _step(session, message.get("data"))}
        case {"type": "reset"}:
            options = message.get("data") or {}
            if not isinstance(options, dict):
                raise RefusedMessage("The `data` of a reset must be an object.")
            return {"type": "observation", "data": await session.reset(options)}
        case {"type": "state"}:
            return {"type": "state", "data": session.state()}
        case {"type": "mcp", "data": request}:
            return {"type": "mcp", "data": _response(request, await _tool_method(session, request))}
        case {"type": "close"}:
            return None
    raise RefusedMessage("A message's `type` is reset, step, state, mcp or close.", "UNKNOWN_TYPE")


async def _step(session: TrainerSession, action: Any) -> Step:
    match action:
        case {"tool_name": tool} if action.get("type") in (None, "call_tool"):
            return await session.call(tool, action.get("arguments"))
        case {"type": "list_tools"}:
            return tools_step(await session.tools())
    raise RefusedMessage('An action is {"type": "list_tools"} or {"type": "call_tool", "tool_name": ...}.')


# JSON-RPC


async def answer_rpc(sessions: SessionPool, body: bytes) -> Json:
    """Return the response to the body of `POST /mcp`."""
    try:
        request = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        return jsonrpc.response(None, jsonrpc.error(jsonrpc.PARSE_ERROR, f"Parse error: {error}"))

    try:
        answer = await _session_method(sessions, request)
    except RefusedMessage as refusal:
        answer = _rpc_error(refusal)
    return _response(request, answer)


async def _session_method(sessions: SessionPool, request: Any) -> Json:
    match request:
        case {"method": "openenv/session/create"}:
            return jsonrpc.result({"session_id": sessions.create(needs_reset=False).id})
        case {"method": "openenv/session/close", "params": {"session_id": session_id}}:
            await sessions.close(sessions.find(session_id))
            return jsonrpc.result({"session_id": session_id, "closed": True})
        case {"method": str(), "params": {"session_id": session_id}}:
            async with sessions.find(session_id) as session:
                return await _tool_method(session, request)
        case {"method": "tools/list" | "tools/call" | "openenv/session/close"}:
            raise RefusedMessage("Send the `session_id` that openenv/session/create returned.")
        case {"method": str()}:
            message = "Method not found. For real MCP, run `mcpyard serve` without --openenv."
            return jsonrpc.error(jsonrpc.METHOD_NOT_FOUND, message)
    return jsonrpc.error(jsonrpc.INVALID_REQUEST, "Invalid request")


async def _tool_method(session: TrainerSession, request: Any) -> Json:
    try:
        match request:
            case {"method": "tools/list"}:
                return jsonrpc.result({"tools": await session.tools()})
            case {"method": "tools/call", "params": dict(params)}:
                return await _call_tool(session, params)
    except RefusedMessage as refusal:
        return _rpc_error(refusal)
    return jsonrpc.error(jsonrpc.METHOD_NOT_FOUND, "Method not found")


async def _call_tool(session: TrainerSession, params: Json) -> Json:
    step = await session.call(params.get("name"), params.get("arguments"))
    observation = step["observation"]
    if observation["error"]:
        # OpenEnv's client raises only for a JSON-RPC error, and would pass `is_error` off as a result.
        return jsonrpc.error(jsonrpc.INTERNAL_ERROR, observation["error"]["message"])
    return jsonrpc.result(observation["result"])


def _response(request: Any, answer: Json) -> Json:
    request_id = request.get("id") if isinstance(request, dict) else None
    return jsonrpc.response(request_id, answer)


def _rpc_error(refusal: RefusedMessage) -> Json:
    code = jsonrpc.INVALID_PARAMS if refusal.code == "VALIDATION_ERROR" else _SERVER_ERROR
    return jsonrpc.error(code, str(refusal))
