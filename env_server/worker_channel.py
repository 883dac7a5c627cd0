"""The runner's link to one environment's process, with a journal of what each episode has run there."""

import math
from functools import partial
from typing import Any, NamedTuple

from mcpyard.env_server.control_client import ControlClient, ProcessLost
from mcpyard.errors import Interruption
from mcpyard.sandboxing import Sandbox
from mcpyard.streams import Endpoint

SOCKET = "environment.sock"
_STATEFUL_OPERATIONS = {"call", "counterfactual", "differs"}


class Operation(NamedTuple):
    """An operation on an episode's state, as the process announced it."""

    name: str
    arguments: dict[str, Any]


class WorkerChannel:
    """Asks for operations on behalf of an owner, which is an episode's token or a seed's name."""

    def __init__(self, control: ControlClient) -> None:
        self.sandbox: Sandbox = control.sandbox
        self.lost = control.lost
        self._control = control
        self._journals: dict[str, list[Operation]] = {}
        self._last_owner: str | None = None
        self._spare_connections: list[Any] = []
        control.subscribe(self._note)

    def endpoint(self, token: str) -> Endpoint:
        """Return where an episode's tools are. Time limits make sure that every call there ends."""
        return Endpoint(
            partial(self.sandbox.dial, SOCKET),
            f"/{token}/mcp",
            patience=math.inf,
            is_metered=self.sandbox.is_metered,
            spare_connections=self._spare_connections,
        )

    async def ask(self, operation: str, owner: str, **arguments: Any) -> Any:
        """Return an operation's result. Raise `Interruption` if the process died after another's work."""
        try:
            return await self._control.ask(operation, token=owner, **arguments)
        except ProcessLost as loss:
            if self._last_owner in (None, owner):
                raise
            raise Interruption(str(loss)) from None

    def journal(self, token: str) -> list[Operation]:
        """Return the operations that have made an episode's state, in order. The last may not have ended."""
        return self._journals.get(token, [])

    def close(self, token: str) -> None:
        """Drop an episode's state. The process hears of it with the next request, which saves a message."""
        self._control.postpone("close", token=token)
        self.forget(token)

    def forget(self, owner: str) -> None:
        """Drop an owner that is done. A later death of the process is not that owner's doing."""
        self._journals.pop(owner, None)
        if self._last_owner == owner and not self.lost.is_set():
            self._last_owner = None

    def _note(self, notice: dict[str, Any]) -> None:
        self._last_owner = notice["token"]
        if notice["op"] in _STATEFUL_OPERATIONS:
            operation = Operation(notice["op"], notice["arguments"])
            self._journals.setdefault(notice["token"], []).append(operation)
