"""The program in our own agents' sandbox: `python -m mcpyard.agent.worker SOCKET`.

A connection to its Unix socket carries one episode at a time, whose first message says which agent to be.
"""

from mcpyard.startup import pause_gc, resume_gc

if __name__ == "__main__":
    pause_gc()

import asyncio
import sys
from contextlib import closing, suppress
from typing import Any, NoReturn

import httpx2
import uvloop
from mcp_types.version import LATEST_MODERN_VERSION

from mcpyard.agent.mcp_client import describe_failure, http_client, mcp_client
from mcpyard.agent.messages import MessageStream
from mcpyard.agent.model_loop import ModelLoop
from mcpyard.agent.script_player import CLIENT_NAME, play_over
from mcpyard.errors import ScriptError
from mcpyard.script import Script
from mcpyard.waiting import race


async def _serve_episodes(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve one episode after another. Their scripts share a connection to the gateway."""
    async with http_client() as http:
        with closing(MessageStream((reader, writer))) as runner, suppress(OSError):
            while True:
                request = await runner.receive()
                if request["op"] == "play":
                    messages = asyncio.Queue[str]()
                    playing = _play_script(runner, http, request, messages)
                    ending = await race(playing, _queue_messages(runner, messages))
                    # Send this only after the race, or `_queue_messages` could read the next episode.
                    runner.send(**ending)
                else:
                    await _run_model(runner, request)


async def _queue_messages(runner: MessageStream, messages: asyncio.Queue[str]) -> NoReturn:
    """Queue the user's messages until the runner hangs up, which is how it stops a script."""
    while True:
        request = await runner.receive()
        messages.put_nowait(request["message"])


async def _play_script(
    runner: MessageStream, http: httpx2.AsyncClient, request: dict[str, Any], messages: asyncio.Queue[str]
) -> dict[str, str]:
    """Play a script, and return the message that says how it ended."""

    async def say(text: str) -> str:
        runner.send(op="said", reply=text)
        return await messages.get()

    # Every server behind the gateway is one of ours, so it speaks the latest revision.
    client = mcp_client(http, request["url"], CLIENT_NAME, LATEST_MODERN_VERSION)
    try:
        reply = await play_over(
            client,
            Script.model_validate(request["script"]),
            request["prompt"],
            lists_tools=request["lists_tools"],
            say=say if request["talks"] else None,
        )
    except ScriptError as error:
        return {"op": "failed", "reason": str(error)}
    return {"op": "replied", "reply": reply}


async def _run_model(runner: MessageStream, request: dict[str, Any]) -> None:
    try:
        reply = await ModelLoop(request["instructions"], request["prompt"], runner, request["history"]).run(
            request["url"]
        )
    except Exception as error:
        runner.send(op="failed", reason=describe_failure(error))
    else:
        runner.send(op="replied", reply=reply)


async def _serve(socket: str) -> None:
    # The first client imports its transport. That is better done now, while the environment starts too.
    await http_client().aclose()
    server = await asyncio.start_unix_server(_serve_episodes, socket, backlog=2048)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    resume_gc()
    uvloop.run(_serve(sys.argv[1]))
