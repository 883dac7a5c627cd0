"""The JSON-RPC 2.0 envelope, for every server and client of ours."""

from typing import Any

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

Json = dict[str, Any]


def request(request_id: Any, method: str, params: Any = None) -> Json:
    """Return a request, which the other side must answer."""
    return {"jsonrpc": "2.0", "id": request_id} | notification(method, params)


def notification(method: str, params: Any = None) -> Json:
    """Return a message that gets no answer."""
    message: Json = {"jsonrpc": "2.0", "method": method}
    if params is not None:
        message["params"] = params
    return message


def response(request_id: Any, answer: Json) -> Json:
    """Return the response that carries an answer, which is `result(...)` or `error(...)`."""
    return {"jsonrpc": "2.0", "id": request_id, **answer}


def result(value: Any) -> Json:
    """Return the answer to a request that succeeded."""
    return {"result": value}


def error(code: int, message: str, **more: Any) -> Json:
    """Return the answer to a request that failed."""
    return {"error": {"code": code, "message": message, **more}}
