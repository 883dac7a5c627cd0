"""`mcpyard interop`: put an MCP client through the scenarios."""

from argparse import REMAINDER, ArgumentParser, Namespace
from collections import Counter
from functools import partial
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.options import add_json, add_output, positive, run_async
from mcpyard.cli.sandbox_options import add_sandbox, sandbox_choice
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.interop.client_runner import JOBS, TIMEOUT_SECONDS, ClientCommand
from mcpyard.interop.ready_drivers import DRIVERS
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.run import InteropSettings, run_interop
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import GROUP_OF, select
from mcpyard.reports.interop_results import ClientReport, ScenarioResult

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim", "known": "yellow"}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "mcpyard interop [options] -- CMD..."
    add = parser.add_argument
    add("--driver", choices=DRIVERS, help="add a ready driver to CMD, which is then only python or node")
    add("--proxy", action="store_true", help="CMD is a proxy, from its standard streams to the URL")
    add(
        "--revision",
        action="append",
        default=[],
        help="test in this revision of MCP (default: in each era that the client speaks)",
    )
    add("--only", action="append", default=[], metavar="NAME", help="a scenario, a group or a level")
    add("--list", action="store_true", help="show the scenarios, and run nothing")
    add("--baseline", type=Path, metavar="FILE", help="the scenarios that are expected to fail")
    add("--save-baseline", type=Path, metavar="FILE", help="write this run's failures as a baseline")
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    add(
        "--timeout",
        type=positive,
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="for a client to start, and again for its steps (default: %(default)g)",
    )
    add(
        "--jobs", type=positive, default=JOBS, metavar="N", help="most clients at once (default: %(default)s)"
    )
    add_sandbox(parser)
    add_output(parser)
    add_json(parser)
    add("command", nargs=REMAINDER, metavar="CMD", help="gets the URL as its last argument, and MCPYARD_PLAN")


def main(options: Namespace) -> int:
    display = Display(as_json=options.json)
    scenarios = select(_split_at_commas(options.only))
    if options.list:
        for scenario in scenarios:
            _show_scenario(display, scenario)
        return 0

    client = _client(options)
    settings = InteropSettings(
        sandbox=sandbox_choice(options),
        jobs=options.jobs,
        output=options.output,
        baseline=options.baseline,
        save_baseline=options.save_baseline,
        junit=options.junit,
    )
    with display.working("Running the scenarios"):
        run = run_interop(client, scenarios, settings, partial(show_row, display), display.warn)
        report, folder = run_async(run)

    _show_failures(display, report)
    spoken = " and ".join(report.revisions) or "no revision"
    display.say(f"\n{report.name}, speaking {spoken}")
    display.say(f"{_totals(report)} in {report.seconds:.1f} s. Saved in {folder}")
    return 0 if report.passed else 1


def _split_at_commas(values: list[str]) -> list[str]:
    names = []
    for value in values:
        names += value.split(",")
    return names


def _client(options: Namespace) -> ClientCommand:
    if options.proxy and options.driver:
        raise InputError(Problem("A proxy needs no driver.", "Drop --driver or --proxy."))

    revisions = list(dict.fromkeys(_split_at_commas(options.revision)))
    for revision in revisions:
        if revision not in REVISIONS:
            raise InputError(Problem(f"There is no revision {revision!r}.", suggest(revision, REVISIONS)))
    return ClientCommand(_command_words(options), options.driver, options.timeout, options.proxy, revisions)


def _command_words(options: Namespace) -> list[str]:
    """Return the client's command, without the `--` that argparse leaves in front of it."""
    words: list[str] = options.command
    if words and words[0] == "--":
        words = words[1:]
    if not words:
        raise InputError(Problem("There is no client to test.", "Give its command after `--`."))
    return words


def _show_scenario(display: Display, scenario: Scenario) -> None:
    group = GROUP_OF[scenario.name]
    if display.as_json:
        display.json_line(
            {
                "scenario": scenario.name,
                "group": group,
                "level": scenario.level,
                "summary": scenario.summary,
                "spec": scenario.cite(None),
            }
        )
    display.say(f"{group:<11}{scenario.name:<25}{scenario.level:<12}{scenario.summary}")


def show_row(display: Display, result: ScenarioResult) -> None:
    """Print a scenario's verdict on one line."""
    if display.as_json:
        display.json_line(result.model_dump(mode="json"))
    label = _label(result)
    about = result.reasons[0] if result.verdict == "skipped" else result.summary
    if result.verdict == "failed" and "passed" in result.revisions.values():
        about += f" (only in {', '.join(result.failed_revisions)})"
    display.say(f"{label.upper():<9}{result.scenario:<25}{result.level:<12}{about}", _STYLES[label])


def _label(result: ScenarioResult) -> str:
    return "known" if result.is_known_failure else result.verdict


def _show_failures(display: Display, report: ClientReport) -> None:
    """Explain each new failure, and say where the baseline is out of date."""
    for result in report.scenarios:
        if not result.is_new_failure:
            continue
        display.say(f"\n{result.scenario} ({result.level}): {result.summary}", "bold")
        for line in result.explanation():
            is_exchange = line.startswith(" ")
            display.say(f"  {line}", "dim" if is_exchange else "")

    uncovered = [result.scenario for result in report.scenarios if result.uncovered]
    if uncovered:
        display.warn(
            f"These fail, and count as known because a baseline of format 1 doesn't cover them: "
            f"{', '.join(uncovered)}. Write a new one with --save-baseline."
        )

    passing_now = []
    for result in report.scenarios:
        passing_now += result.mended
    if passing_now:
        display.warn(f"These pass now. Take them out of the baseline: {', '.join(passing_now)}")


def _totals(report: ClientReport) -> str:
    """Return a line such as "5 passed, 2 failed (1 must, 1 should), 0 skipped"."""
    counts = Counter(_label(result) for result in report.scenarios)
    failed_levels = Counter(result.level for result in report.scenarios if result.is_new_failure)

    text = f"{counts['passed']} passed, {counts['failed']} failed"
    if failed_levels:
        by_level = ", ".join(f"{count} {level}" for level, count in sorted(failed_levels.items()))
        text += f" ({by_level})"
    if counts["known"]:
        text += f", {counts['known']} known to fail"
    return f"{text}, {counts['skipped']} skipped"
