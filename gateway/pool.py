"""Kept-alive connections to one HTTP server. Nothing is ever sent twice."""

import json
from collections.abc import Sequence
from typing import Any

from mcpyard.gateway.wire import encode_request, read_body, read_response
from mcpyard.streams import Dial, Stream

MAX_IDLE = 256


class Pool:
    def __init__(self, dial: Dial, host: str = "localhost") -> None:
        self.host = host
        self._dial = dial
        self._idle: list[Stream] = []

    async def take(self) -> Stream:
        while self._idle:
            reader, writer = stream = self._idle.pop()
            if not reader.at_eof() and not writer.is_closing():
                return stream
            writer.close()
        return await self._dial()

    def give_back(self, stream: Stream, *, reusable: bool) -> None:
        if reusable and len(self._idle) < MAX_IDLE:
            self._idle.append(stream)
        else:
            stream[1].close()

    async def post_json(
        self, path: str, value: Any, limit: int = 2**28, headers: Sequence[tuple[str, str]] = ()
    ) -> Any:
        reader, writer = stream = await self.take()
        reusable = False
        try:
            fields = [("host", self.host), ("content-type", "application/json"), *headers]
            writer.write(encode_request("POST", path, fields, json.dumps(value).encode()))
            response = await read_response(reader)
            body = await read_body(reader, response, limit)
            reusable = response.keep_alive
        finally:
            self.give_back(stream, reusable=reusable)
        return json.loads(body)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()
