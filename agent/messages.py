"""JSON messages between the runner and our agents' program in its sandbox."""

import json
from typing import Any

from mcpyard.streams import Stream


class MessageStream:
    """Sends and receives JSON values, each after a line that gives its length."""

    def __init__(self, stream: Stream) -> None:
        self._reader, self._writer = stream

    def send(self, **message: Any) -> None:
        encoded = json.dumps(message).encode()
        self._writer.write(b"%d\n%b" % (len(encoded), encoded))

    async def receive(self) -> dict[str, Any]:
        """Return the next message. Raise `ConnectionError` if the other side has gone."""
        try:
            length = int(await self._reader.readline())
            return dict(json.loads(await self._reader.readexactly(length)))
        except (EOFError, ValueError):
            raise ConnectionError("the other side has gone") from None

    def close(self) -> None:
        self._writer.close()
