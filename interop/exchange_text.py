"""The wire log as lines for a person to read: `>` for each request, and `<` for its response."""

from collections.abc import Iterable, Sequence

from mcpyard.gateway.wire_log import WireEntry

MAX_REQUESTS = 16
MAX_BODY_LENGTH = 400
MAX_HEADER_LENGTH = 100
_SHOWN_HEADERS = ("mcp-", "accept:", "content-type:", "last-event-id:", "retry-after:")


def exchange_lines(wire: Sequence[WireEntry]) -> list[str]:
    """Return two lines for each of the last requests."""
    lines = []
    if len(wire) > MAX_REQUESTS:
        lines.append(f"({len(wire) - MAX_REQUESTS} earlier requests)")
    for entry in wire[-MAX_REQUESTS:]:
        seconds = entry.at - wire[0].at
        lines.append(f"> {seconds:.2f}s {_request_text(entry)}".rstrip())
        lines.append(f"< {_response_text(entry)}".rstrip())
    return lines


def _request_text(entry: WireEntry) -> str:
    request = entry.request
    headers = [f"{name}: {value}" for name, value in request.headers]
    body = request.body[:MAX_BODY_LENGTH].decode(errors="replace")
    return f"{request.method} {_headers_text(headers)} {_on_one_line(body)}"


def _response_text(entry: WireEntry) -> str:
    if entry.cut:
        return "(connection closed)"
    if not entry.sent:
        return "(no reply)"

    head, _, body = entry.sent.partition(b"\r\n\r\n")
    status_line, *headers = head.decode(errors="replace").split("\r\n")
    status = status_line.split()[1]
    if "transfer-encoding: chunked" in headers:
        body = _join_chunks(body)
    text = body.decode(errors="replace")[:MAX_BODY_LENGTH]
    return f"{status} {_headers_text(headers)} {_on_one_line(text)}"


def _join_chunks(chunks: bytes) -> bytes:
    """Return the data in a chunked body, which the log may have cut anywhere."""
    data = b""
    while b"\r\n" in chunks:
        size_line, _, chunks = chunks.partition(b"\r\n")
        size = int(size_line, 16)
        data += chunks[:size]
        chunks = chunks[size + len(b"\r\n") :]
    return data


def _headers_text(headers: Iterable[str]) -> str:
    shown = [header[:MAX_HEADER_LENGTH] for header in headers if header.startswith(_SHOWN_HEADERS)]
    return f"[{'; '.join(shown)}]"


def _on_one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")
