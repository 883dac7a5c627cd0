"""The server's side of a WebSocket (RFC 6455), without extensions.

The libraries answer an oversized message by closing the connection, which would end the episode. Here it
is read and thrown away. Their handshake also costs more CPU than the episode that follows it.
"""

import base64
import hashlib
import struct
from asyncio import WriteTransport

from websockets.frames import apply_mask  # type: ignore[attr-defined]

from mcpyard.gateway.wire import HttpError, Request

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
NORMAL, GOING_AWAY, PROTOCOL_ERROR = 1000, 1001, 1002

_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_LENGTH_BYTES = {126: 2, 127: 8}


class TooLarge(Exception):
    """Stands for a message that was dropped. The connection goes on."""


class WebSocket:
    def __init__(self, request: Request, transport: WriteTransport) -> None:
        key, version = request.header("sec-websocket-key"), request.header("sec-websocket-version")
        if request.method != "GET" or request.header("upgrade").lower() != "websocket" or not key:
            raise HttpError(426, "This path takes a WebSocket.")
        if version != "13":
            raise HttpError(426, "The only WebSocket version is 13.")
        accept = base64.b64encode(hashlib.sha1(key.encode("latin-1") + _GUID, usedforsecurity=False).digest())
        transport.write(
            b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\n"
            b"sec-websocket-accept: %b\r\n\r\n" % accept
        )
        self._transport = transport
        self._unread, self._message = bytearray(), bytearray()
        self._to_skip = self._total = 0
        self._begun = False

    def feed(self, data: bytes) -> None:
        self._unread += data[self._to_skip :]
        self._to_skip = max(0, self._to_skip - len(data))

    def receive(self, max_bytes: int) -> bytes | TooLarge | None:
        """The next message, if it has arrived. Pings and a close are answered on the way."""
        unread = self._unread
        while len(unread) >= 2 and not self._transport.is_closing():
            is_last, kind, size = unread[0] & 0x80, unread[0] & 0x7F, unread[1] & 0x7F
            is_control = kind in (CLOSE, PING, PONG) and is_last and size <= 125
            is_data = kind == CONTINUATION if self._begun else kind in (TEXT, BINARY)
            if not (is_control or is_data) or not unread[1] & 0x80:
                self.close(PROTOCOL_ERROR)
                break
            start = 6 + _LENGTH_BYTES.get(size, 0)
            if size in _LENGTH_BYTES:
                size = int.from_bytes(unread[2 : start - 4])
            fits, end = is_control or self._total + size <= max_bytes, start + size
            if len(unread) < (end if fits else start):
                break
            payload = apply_mask(unread[start:end], unread[start - 4 : start]) if fits else b""
            self._to_skip = max(0, end - len(unread))
            del unread[:end]
            if kind == CLOSE:
                self.close(NORMAL)
            elif kind == PING:
                self.send(payload, PONG)
            elif is_data:
                self._message += payload
                self._begun, self._total = not is_last, self._total + size
                if is_last:
                    return self._take(max_bytes)
        return None

    def _take(self, max_bytes: int) -> bytes | TooLarge:
        message, total, self._total = bytes(self._message), self._total, 0
        self._message.clear()
        if total > len(message):
            return TooLarge(f"The message is larger than {max_bytes} bytes, and was dropped.")
        return message

    def send(self, payload: bytes, kind: int = TEXT) -> None:
        if (size := len(payload)) < 126:
            head = struct.pack("!BB", 0x80 | kind, size)
        elif size < 2**16:
            head = struct.pack("!BBH", 0x80 | kind, 126, size)
        else:
            head = struct.pack("!BBQ", 0x80 | kind, 127, size)
        if not self._transport.is_closing():
            self._transport.write(head + payload)

    def close(self, code: int, reason: str = "") -> None:
        if not self._transport.is_closing():
            self.send(code.to_bytes(2) + reason.encode(), CLOSE)
            self._transport.close()
