"""JSON messages between the runner and our agents' program in its sandbox."""

import json
from typing import Any

from mcpyard.streams import Stream

_FINAL_OPERATIONS = ("replied", "failed")


class MessageStream:
    """Sends and receives JSON values, each after a line that gives its length."""

    def __init__(self, stream: Stream) -> None:
        self._reader, self._writer = stream
        self.is_reusable = False
        """Whether the last message was an agent's final one, so that another episode can use the stream."""

    def send(self, **message: Any) -> None:
        self.is_reusable = False
        encoded = json.dumps(message).encode()
        self._writer.write(b"%d\n%b" % (len(encoded), encoded))

    async def receive(self) -> dict[str, Any]:
        """Return the next message. Raise `ConnectionError` if the other side has gone."""
        try:
            length = int(await self._reader.readline())
            message = dict(json.loads(await self._reader.readexactly(length)))
        except (EOFError, ValueError):
            raise ConnectionError("the other side has gone") from None
        self.is_reusable = message.get("op") in _FINAL_OPERATIONS
        return message

    def close(self) -> None:
        self._writer.close()
