import pytest_asyncio

from mcpyard.interop.client_runner import ClientCommand
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.interop.suite import Suite
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers

from support import PATIENCE


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def run():
    """A function that puts a client through scenarios, and returns the results by name."""
    async with Runtime(Providers.plain_processes()) as runtime:

        async def run(command, names=SCENARIOS, timeout=PATIENCE, **options):
            suite = Suite(runtime, ClientCommand(command, timeout=timeout, **options))
            results = suite.run([SCENARIOS[name] for name in names])
            return {result.scenario: result async for result in results}

        yield run
