"""The port on which OpenEnv's clients arrive."""

import asyncio
import gc
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from mcpyard.access import Access
from mcpyard.bridges.openenv.connection import HttpConnection, Port
from mcpyard.bridges.openenv.sessions import Sessions
from mcpyard.errors import InputError, Problem


@asynccontextmanager
async def listening(sessions: Sessions, access: Access, host: str, port: int) -> AsyncIterator[str]:
    """Yield the URL."""
    shared, loop = Port(sessions, access), asyncio.get_running_loop()
    with suppress(ValueError):  # A session is a socket, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard if hard > 0 else 2**16), hard))
    try:
        server = await loop.create_server(
            partial(HttpConnection, shared), host.strip("[]"), port, backlog=4096
        )
    except (OSError, OverflowError) as error:
        what = f"Can't listen on port {port} of {host}: {error}."
        raise InputError(Problem(what, "Choose another with --port or --host.")) from None
    gc.freeze()  # Or each full collection would walk every module and task again.
    address, port = server.sockets[0].getsockname()[:2]
    try:
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    finally:
        server.close()
        for transport in list(shared.transports):
            transport.abort()
        for task in shared.tasks:
            task.cancel()
        await asyncio.gather(*shared.tasks, return_exceptions=True)
