import shlex
from argparse import REMAINDER, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.options import add_json, add_output, positive, run_async
from mcpyard.cli.sandbox_options import add_sandbox, choose_providers
from mcpyard.errors import InputError, Problem
from mcpyard.files import new_folder, undone_if_refused, write_bytes, write_json
from mcpyard.interop.baseline import load_baseline, save_baseline
from mcpyard.interop.results import FILE, ClientReport, Outcome, Report
from mcpyard.interop.scenario import Scenario
from mcpyard.interop.scenarios import GROUP_OF, select
from mcpyard.interop.serving import listening
from mcpyard.interop.suite import JOBS, TIMEOUT_SECONDS, Suite
from mcpyard.packages import package_folder
from mcpyard.reports.junit import Case, junit_xml
from mcpyard.runner.runtime import Runtime

DRIVERS = {
    "mcp1": "mcp_1.py",
    "mcp2": "mcp_2.py",
    "fastmcp": "fastmcp_client.py",
    "openai-agents": "openai_agents.py",
    "langchain": "langchain_adapters.py",
    "typescript1": "typescript_1.cjs",
    "typescript2": "typescript_2.cjs",
}
_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim", "known": "yellow"}


def configure(parser: ArgumentParser) -> None:
    parser.usage = "mcpyard interop [options] -- CMD..."
    add = parser.add_argument
    add("--driver", choices=DRIVERS, help="add a ready driver to CMD, which is then only python or node")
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
    scenarios = select([name for names in options.only for name in names.split(",")])
    if options.list:
        for scenario in scenarios:
            _describe(display, scenario)
        return 0
    options.command = options.command[options.command[:1] == ["--"] :]
    if not options.command:
        raise InputError(Problem("There is no client to test.", "Give its command after `--`."))
    return run_async(_run(options, scenarios, display))


async def _run(options: Namespace, scenarios: Sequence[Scenario], display: Display) -> int:
    known = load_baseline(options.baseline) if options.baseline else set()
    drivers = package_folder("interop") / "drivers"
    command = (
        [*options.command, str(drivers / DRIVERS[options.driver])] if options.driver else options.command
    )
    providers = await choose_providers(options, display, trusted=True)
    folder = new_folder(options.output, "interop")
    with undone_if_refused(folder), display.working("Running the scenarios"):
        async with Runtime([], *providers) as runtime, listening(runtime.gateway) as port:
            suite = Suite(runtime, port, command, options.timeout, options.jobs)
            async with aclosing(suite.run(scenarios)) as outcomes:
                async for outcome in outcomes:
                    outcome.known, outcome.rerun = outcome.scenario in known, _rerun(options, outcome)
                    write_json(folder / FILE, Report(clients=[suite.report]))
                    show_row(display, outcome)
    if options.junit:
        write_bytes(options.junit, junit_xml(map(_case, suite.report.scenarios)))
    if options.save_baseline:
        save_baseline(options.save_baseline, suite.report.scenarios)
    return _conclude(display, suite.report, folder)


def _rerun(options: Namespace, outcome: Outcome) -> str:
    words = ["--driver", options.driver] if options.driver else []
    words += ["--timeout", str(options.timeout)] if options.timeout != TIMEOUT_SECONDS else []
    return shlex.join(["mcpyard", "interop", "--only", outcome.scenario, *words, "--", *options.command])


def _describe(display: Display, scenario: Scenario) -> None:
    if display.as_json:
        about = {"group": GROUP_OF[scenario.name], "level": scenario.level, "summary": scenario.summary}
        display.json_line({"scenario": scenario.name, **about, "spec": scenario.cite(None)})
    display.say(f"{GROUP_OF[scenario.name]:<11}{scenario.name:<25}{scenario.level:<12}{scenario.summary}")


def _word(outcome: Outcome) -> str:
    return "known" if outcome.known and outcome.verdict == "failed" else outcome.verdict


def show_row(display: Display, outcome: Outcome) -> None:
    if display.as_json:
        display.json_line(outcome.model_dump(mode="json"))
    about = outcome.reasons[0] if outcome.verdict == "skipped" else outcome.summary
    word = _word(outcome)
    display.say(f"{word.upper():<9}{outcome.scenario:<25}{outcome.level:<12}{about}", _STYLES[word])


def explanation(outcome: Outcome) -> list[str]:
    basis = f"Specification: {outcome.spec}" if outcome.spec else "This is no breach of the specification."
    rerun = [f"Run it alone: {outcome.rerun}"] if outcome.rerun else []
    return [*outcome.reasons, basis, *(f"  {line}" for line in outcome.exchange), *rerun]


def _is_stale(outcome: Outcome) -> bool:
    return outcome.known and outcome.verdict == "passed"


def _case(outcome: Outcome) -> Case:
    case = Case(outcome.group, outcome.scenario, outcome.seconds, outcome.verdict, " ".join(outcome.reasons))
    if _is_stale(outcome):
        return case._replace(status="failed", message="It passes now. Take it out of the baseline.")
    if outcome.verdict != "failed":
        return case
    return case._replace(
        status="skipped" if outcome.known else "failed", detail="\n".join(explanation(outcome))
    )


def _conclude(display: Display, report: ClientReport, folder: Path) -> int:
    failures = [outcome for outcome in report.scenarios if _word(outcome) == "failed"]
    for outcome in failures:
        display.say(f"\n{outcome.scenario} ({outcome.level}): {outcome.summary}", "bold")
        for line in explanation(outcome):
            display.say(f"  {line}", "dim" if line.startswith(" ") else "")
    if stale := [outcome.scenario for outcome in report.scenarios if _is_stale(outcome)]:
        display.warn(f"These pass now. Take them out of the baseline: {', '.join(stale)}")
    counts, levels = Counter(map(_word, report.scenarios)), Counter(outcome.level for outcome in failures)
    failed = (
        f" ({', '.join(f'{count} {level}' for level, count in sorted(levels.items()))})" if levels else ""
    )
    known = f", {counts['known']} known to fail" if counts["known"] else ""
    display.say(f"\n{report.name}, speaking {report.revision or 'no revision'}")
    display.say(
        f"{counts['passed']} passed, {counts['failed']} failed{failed}{known}, {counts['skipped']} skipped "
        f"in {report.seconds:.1f} s. Saved in {folder}"
    )
    return int(bool(failures or stale))
