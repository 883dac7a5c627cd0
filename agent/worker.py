"""The program in our own agents' sandbox: `python -m mcpyard.agent.worker SOCKET`.

Each connection to its Unix socket is one episode, whose first message says which agent to be.
"""

import gc

if __name__ == "__main__":
    gc.set_threshold(20_000)  # The default would stop the imports below hundreds of times.

import asyncio
import sys
from contextlib import closing, suppress
from typing import Any

from mcpyard.agent.mcp_client import describe_failure
from mcpyard.agent.messages import MessageStream
from mcpyard.agent.model_loop import ModelLoop
from mcpyard.agent.script_player import run_script
from mcpyard.errors import ScriptError
from mcpyard.script import Script
from mcpyard.waiting import race


async def _serve_episode(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(MessageStream((reader, writer))) as runner, suppress(OSError):
        request = await runner.receive()
        if request["op"] == "play":
            messages = asyncio.Queue[str]()
            await race(_play_script(runner, request, messages), _queue_messages(runner, messages))
        else:
            await _run_model(runner, request)


async def _queue_messages(runner: MessageStream, messages: asyncio.Queue[str]) -> None:
    """Queue the user's messages until the runner hangs up, which is how it stops a script."""
    while True:
        request = await runner.receive()
        messages.put_nowait(request["message"])


async def _play_script(runner: MessageStream, request: dict[str, Any], messages: asyncio.Queue[str]) -> None:
    async def say(text: str) -> str:
        runner.send(op="said", reply=text)
        return await messages.get()

    script = Script.model_validate(request["script"])
    try:
        reply = await run_script(
            script, request["prompt"], request["url"], say=say if request["talks"] else None
        )
    except ScriptError as error:
        runner.send(op="failed", reason=str(error))
    else:
        runner.send(op="replied", reply=reply)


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
    server = await asyncio.start_unix_server(_serve_episode, socket, backlog=2048)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1]))
