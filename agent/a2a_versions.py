"""How the two versions of A2A spell the parts of its JSON-RPC binding that our client and server use."""

import uuid
from dataclasses import dataclass
from typing import Any

from mcpyard.errors import PermanentError

Json = dict[str, Any]


class A2aVersion03:
    """A2A 0.3, which AgentEnv speaks."""

    number = "0.3"
    send = "message/send"
    get = "tasks/get"
    cancel = "tasks/cancel"

    def send_params(self, text: str, ids: Json, *, wait: bool) -> Json:
        """Return the parameters that send a user's message. With `wait`, the answer comes after the work."""
        parts = [{"kind": "text", "text": text}]
        message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "parts": parts}
        return {"message": message | ids, "configuration": {"blocking": wait}}

    def unwrap(self, result: Json) -> Any:
        """Return the task or the message that answers a sent message."""
        return result

    def state(self, task: Json) -> str:
        """Return a task's state, as 0.3 names it."""
        return str(task["status"]["state"])

    def wants_to_wait(self, params: Json) -> bool:
        """Return whether a client that sends a message wants its answer only after the work."""
        match params:
            case {"configuration": {"blocking": True}}:
                return True
        return False

    def task(self, ids: Json, state: str, reply: str | None) -> Json:
        """Return a task, as our server describes it."""
        status: Json = {"state": state}
        if reply is not None:
            parts = [{"kind": "text", "text": reply}]
            message = {"kind": "message", "role": "agent", "parts": parts}
            status["message"] = message | {"messageId": f"{ids['id']}-reply"}
        return {"kind": "task", **ids, "status": status}

    def wrap(self, task: Json) -> Json:
        """Return the result that answers a sent message with a task."""
        return task


class A2aVersion10:
    """A2A 1.0, whose JSON is that of its Protocol Buffers."""

    number = "1.0"
    send = "SendMessage"
    get = "GetTask"
    cancel = "CancelTask"

    def send_params(self, text: str, ids: Json, *, wait: bool) -> Json:
        message = {"role": "ROLE_USER", "messageId": str(uuid.uuid4()), "parts": [{"text": text}]}
        return {"message": message | ids, "configuration": {"returnImmediately": not wait}}

    def unwrap(self, result: Json) -> Any:
        return result.get("task") or result["message"]

    def state(self, task: Json) -> str:
        return str(task["status"]["state"]).removeprefix("TASK_STATE_").lower().replace("_", "-")

    def wants_to_wait(self, params: Json) -> bool:
        match params:
            case {"configuration": {"returnImmediately": True}}:
                return False
        return True

    def task(self, ids: Json, state: str, reply: str | None) -> Json:
        status: Json = {"state": f"TASK_STATE_{state.upper()}"}
        if reply is not None:
            message = {"role": "ROLE_AGENT", "parts": [{"text": reply}]}
            status["message"] = message | {"messageId": f"{ids['id']}-reply"}
        return {**ids, "status": status}

    def wrap(self, task: Json) -> Json:
        return {"task": task}


A2aVersion = A2aVersion03 | A2aVersion10
VERSIONS: tuple[A2aVersion, ...] = (A2aVersion10(), A2aVersion03())


@dataclass(frozen=True)
class A2aInterface:
    """Where an agent takes JSON-RPC, and in which version."""

    url: str
    version: A2aVersion
    tenant: str = ""
    """Which agent is meant, where several share the URL."""


def choose_interface(card: Json) -> A2aInterface:
    """Return the first interface on an Agent Card that we speak. A card lists them by preference."""
    for offered in card.get("supportedInterfaces") or ():
        number = str(offered.get("protocolVersion")).split(".")[:2]
        for version in VERSIONS:
            if offered.get("protocolBinding") == "JSONRPC" and number == version.number.split("."):
                return A2aInterface(offered["url"], version, offered.get("tenant", ""))

    # These are the keys of a 0.3 card.
    main = {"url": card.get("url"), "transport": card.get("preferredTransport") or "JSONRPC"}
    for offered in [main, *(card.get("additionalInterfaces") or ())]:
        if offered["url"] is not None and offered["transport"] == "JSONRPC":
            return A2aInterface(offered["url"], A2aVersion03())
    raise PermanentError("The A2A agent's card offers neither A2A 1.0 nor 0.3 over JSON-RPC.")
