"""Deployments that put the real gateway in front of a server in this process, or of any endpoint."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from types import SimpleNamespace

from pydantic_core import to_jsonable_python

from mcpyard import asgi_server
from mcpyard.catalog import Catalog
from mcpyard.env_server.environment import load_environment
from mcpyard.env_server.registry import EpisodeRegistry
from mcpyard.env_server.sandboxed import SandboxedEnvironment
from mcpyard.env_server.worker import EpisodesApp
from mcpyard.interfaces import FinalState
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.streams import Endpoint


def plain_runtime():
    return Runtime(Providers.plain_processes())


class BareEndpoint:
    """A `Deployment` that is its own `EpisodeState`: a server on a loopback port, with no state to grade."""

    seed_hash = ""
    catalog = Catalog("bare", {}, {})

    def __init__(self, port, path):
        self.tools = Endpoint(partial(asyncio.open_connection, "127.0.0.1", port), path)
        self.facts = {}
        self.lost = asyncio.Event()

    @asynccontextmanager
    async def start(self, task, token):
        yield self

    async def effects(self):
        return []

    async def finish(self):
        return FinalState([], [])


@asynccontextmanager
async def item_store():
    """Give the item store as a run deploys it, but with its worker in this process and not in a sandbox."""
    registry = EpisodeRegistry(load_environment("items"), announce=lambda notice: None)
    app = EpisodesApp(registry)
    listener = asgi_server.listen("127.0.0.1", 0)

    async def ask(operation, **arguments):
        return to_jsonable_python(await registry.perform(operation, arguments))

    def postpone(operation, **arguments):
        getattr(registry, f"op_{operation}")(**arguments)

    async def dial(_):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        connections.callback(writer.close)
        return reader, writer

    sandbox = SimpleNamespace(dial=dial, facts={}, is_metered=False)
    control = SimpleNamespace(
        ask=ask, postpone=postpone, subscribe=lambda _: None, lost=asyncio.Event(), sandbox=sandbox
    )
    async with app.running(), asgi_server.serving(app, listener), AsyncExitStack() as connections:
        yield SandboxedEnvironment(control, registry.environment.catalog, None, "items")
