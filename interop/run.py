"""A whole interop run: the suite, its baseline and the files that it writes. This is `mcpyard interop`."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from mcpyard.errors import Notify
from mcpyard.files import new_folder, undone_if_refused, write_json
from mcpyard.interop.baseline import load_baseline, save_baseline
from mcpyard.interop.client_runner import JOBS, ClientCommand
from mcpyard.interop.junit import save_junit
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.suite import Suite
from mcpyard.reports.interop_results import FILE, ClientReport, InteropReport, ScenarioResult
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import SandboxChoice


@dataclass(frozen=True)
class InteropSettings:
    """Where an interop run keeps its store, and which files it reads and writes."""

    sandbox: SandboxChoice
    jobs: int = JOBS
    output: Path | None = None
    """A new folder for `interop.json`. The default is one in `mcpyard-runs`."""
    baseline: Path | None = None
    save_baseline: Path | None = None
    junit: Path | None = None


async def run_interop(
    client: ClientCommand,
    scenarios: Sequence[Scenario],
    settings: InteropSettings,
    on_result: Callable[[ScenarioResult], None],
    notify: Notify,
) -> tuple[ClientReport, Path]:
    """Put a client through scenarios. Return its report, and the folder in which that is saved."""
    baseline = load_baseline(settings.baseline) if settings.baseline else None
    providers = await settings.sandbox.providers(trusted=True, notify=notify)
    folder = new_folder(settings.output, "interop")

    with undone_if_refused(folder):
        async with Runtime(providers) as runtime:
            suite = Suite(runtime, client, settings.jobs, baseline)
            async with aclosing(suite.run(scenarios)) as results:
                async for result in results:
                    # Saved after each scenario, so that an interrupted run keeps what it has.
                    write_json(folder / FILE, InteropReport(clients=[suite.report]))
                    on_result(result)

    if settings.junit:
        save_junit(settings.junit, suite.report.scenarios)
    if settings.save_baseline:
        save_baseline(settings.save_baseline, suite.report.scenarios)
    return suite.report, folder
