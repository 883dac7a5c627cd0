"""Run the client under test in episodes of scenarios, a limited number at a time."""

import asyncio
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from mcpyard.cores import usable_cores
from mcpyard.interop.driver_process import DriverProcess
from mcpyard.interop.observation import Observation
from mcpyard.interop.ready_drivers import driver_file, proxy_driver_file
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenario_episode import open_scenario
from mcpyard.runner.runtime import Runtime
from mcpyard.waiting import race

TIMEOUT_SECONDS = 15.0
JOBS = 32


@dataclass(frozen=True)
class ClientCommand:
    """How to run the client under test."""

    words: Sequence[str]
    """The command as the user gave it."""
    driver: str | None = None
    """The name of a ready driver, whose script is added to the command."""
    timeout: float = TIMEOUT_SECONDS
    is_proxy: bool = False
    """Whether the command is a proxy that speaks MCP on its standard streams, and no driver."""
    revisions: Sequence[str] = ()
    """The revisions in which to test the client. With none, it is tested in each era that it speaks."""

    @property
    def argv(self) -> list[str]:
        if self.is_proxy:
            return [sys.executable, "-I", "-S", str(proxy_driver_file()), *self.words]
        if self.driver is None:
            return list(self.words)
        return [*self.words, str(driver_file(self.driver))]

    @property
    def name(self) -> str:
        """What a report calls the client if its driver gives no name."""
        return shlex.join(self.words if self.is_proxy else self.argv)

    def rerun(self, scenario: Scenario) -> str:
        """Return the shell command that runs this client in one scenario."""
        words = ["mcpyard", "interop", "--only", scenario.name]
        if self.revisions:
            words += ["--revision", ",".join(self.revisions)]
        if self.is_proxy:
            words.append("--proxy")
        if self.driver is not None:
            words += ["--driver", self.driver]
        if self.timeout != TIMEOUT_SECONDS:
            words += ["--timeout", str(self.timeout)]
        return shlex.join([*words, "--", *self.words])


class ClientRunner:
    """Runs one client, in up to `jobs` scenarios at once."""

    def __init__(self, runtime: Runtime, client: ClientCommand, jobs: int = JOBS) -> None:
        self.client = client
        self._runtime = runtime
        self._job_slots = asyncio.Semaphore(jobs)
        self._start_slots = asyncio.Semaphore(usable_cores())

    async def observe(self, scenario: Scenario) -> Observation:
        """Run the client in an episode of the scenario."""
        async with self._job_slots, open_scenario(self._runtime, scenario) as opened:
            driver = DriverProcess(self.client.argv, opened, self.client.timeout)
            await race(driver.run(self._start_slots), opened.episode.until_over())
            changes = await opened.finish()
        return Observation(opened.server, opened.wire_log.entries, changes, driver.output)
