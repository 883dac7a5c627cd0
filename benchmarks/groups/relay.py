"""Measure the CPU time that the model relay adds to a streamed answer."""

import asyncio
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
from harness import Effort, Samples
from table import SideBySide, TableRow

from mcpyard import load_task
from mcpyard.gateway.relay.providers import ServiceAddress
from mcpyard.gateway.relay.relay import open_relay
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

CHUNKS = 500
PROMPT = "Ten chars." * 5000


def event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


class CannedStream(BaseHTTPRequestHandler):
    """Answers every request with the same stream, each event in an HTTP chunk of its own."""

    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        with suppress(ConnectionResetError):  # A client may leave before it has read the last chunk.
            super().handle()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for data in [*[event({"content": "word "})] * CHUNKS, event({}, "stop"), b"data: [DONE]\n\n", b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def canned_service() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), CannedStream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def read_answers(url: str, count: int) -> float:
    """Read answers with OpenAI's library, and return its CPU milliseconds for each."""
    messages = [{"role": "user", "content": PROMPT}]
    with openai.OpenAI(base_url=url, api_key="made-up") as client:
        start = time.thread_time()
        for _ in range(count):
            stream = client.chat.completions.create(model="m", messages=messages, stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "word " * CHUNKS
        return (time.thread_time() - start) / count * 1000


async def cpu_times(url: str, rounds: int, count: int) -> tuple[Samples, Samples]:
    """Return the relay's times, which are those of this thread, and those of the library without it."""
    address = ServiceAddress("openai", url)
    ours = []
    theirs = []
    async with Runtime(Providers.plain_processes()) as runtime, runtime.episode(load_task("demo")) as episode:
        await open_relay(episode, address, max_tokens=None)
        relay_url = address.variables(await episode.url())["OPENAI_BASE_URL"]
        await asyncio.to_thread(read_answers, relay_url, 1)
        for _ in range(rounds):
            start = time.thread_time()
            await asyncio.to_thread(read_answers, relay_url, count)
            ours.append((time.thread_time() - start) / count * 1000)
            theirs.append(await asyncio.to_thread(read_answers, url, count))
        assert episode.model_log.messages[-1].text == "word " * CHUNKS
    return Samples(ours), Samples(theirs)


def measure(effort: Effort) -> Iterator[TableRow]:
    with canned_service() as url:
        ours, theirs = asyncio.run(cpu_times(url, effort.rounds, effort.scaled(10)))
    title = f"CPU that the relay adds to a streamed answer of {CHUNKS} chunks"
    yield SideBySide(title, ours, "`openai` reading it", theirs, " ms").at_most(1, ours / theirs)
