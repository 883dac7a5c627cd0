"""`mcpyard report`."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.numbers import cost_line, headline, money, range_of
from mcpyard.cli.options import add_json, add_prices
from mcpyard.cli.text import brief, counted, inert
from mcpyard.reports.comparison import Comparison, compare
from mcpyard.reports.cost import Prices
from mcpyard.reports.exports import export_runs, write_export
from mcpyard.reports.intervals import Interval
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_report import RunReport
from mcpyard.reports.statistics import Statistics, Tally

MAX_LEFT_OUT_LINES = 50


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's folder")
    parser.add_argument("other", type=Path, nargs="?", metavar="DIR", help="a later run to compare it with")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each episode")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a test case for each episode")
    parser.add_argument(
        "--sft", type=Path, metavar="FILE", help="write messages, tools and reward for each episode"
    )
    add_prices(parser)
    add_json(parser)


def main(options: Namespace) -> int:
    display = Display(as_json=options.json)
    prices = Prices.read(options.prices) if options.prices else None
    folders = [RunFolder.open(path) for path in (options.folder, options.other) if path]
    export_runs(folders, csv_file=options.csv, junit_file=options.junit)
    if options.sft:
        _write_sft(display, folders, options.sft)

    runs = [RunReport.of(folder, prices) for folder in folders]
    for run in runs:
        _show_run(display, run)
    if len(runs) == 1:
        _show_tasks(display, runs[0])
        return 0

    first, second = runs
    comparison = compare(first.rows, second.rows, first.unrun, second.unrun, first.families | second.families)
    _show_comparison(display, comparison, first, second)
    return 0


def _write_sft(display: Display, folders: list[RunFolder], file: Path) -> None:
    from mcpyard.bridges.trainers.sft import SftExport  # It loads environments, which no other report needs.

    export = SftExport()
    write_export(file, export.lines(folders), *(folder.path for folder in folders))
    for reason, count in export.left_out.items():
        display.warn(f"Left out of {file}, {counted(count, 'episode')}: {reason}.")


def _show_run(display: Display, run: RunReport) -> None:
    if display.as_json:
        display.json_line(run.line())
        return

    display.say(f"{run.path}: {brief(run.agent)}, {counted(len(run.rows), 'episode')}", "bold")
    for suite in run.suites:
        display.say(f"Suite {suite}")
    if run.missing:
        display.say(f"Unfinished: {counted(run.missing, 'episode')} still to run with --resume", "yellow")
    for line in headline(run.statistics):
        display.say(line)
    if run.cost:
        display.say(cost_line(run.cost))
    display.say("")


def _show_tasks(display: Display, run: RunReport) -> None:
    header = ["task", "score", "95% interval", "passed", "errors", "calls", "seconds"]
    rows = {name: _task_row(name, tally) for name, tally in _by_cluster(run.statistics).items()}
    if run.cost:
        costs: dict[str, float] = defaultdict(float)
        for task, cost in run.cost.tasks.items():
            costs[run.families.get(task, task)] += cost
        header.append("cost")
        for name, row in rows.items():
            row.append(money(costs[name]))
    _show_table(display, header, list(rows.values()))


def _by_cluster(numbers: Statistics) -> dict[str, Tally]:
    """Return the figures of each task that has no family, and of each family."""
    return {name: numbers.tasks[name] for name in numbers.loose_tasks} | numbers.families


def _task_row(name: str, tally: Tally) -> list[str]:
    return [
        name,
        range_of(tally.score_range) if tally.score_range else "-",
        _interval(tally.interval),
        *_counts(tally),
        _figure(tally.calls, ".1f"),
        _figure(tally.seconds, ".2f"),
    ]


def _show_comparison(display: Display, comparison: Comparison, first: RunReport, second: RunReport) -> None:
    same_suites = first.has_same_suites(second)
    if display.as_json:
        display.json_line({"format": 1, "comparison": asdict(comparison) | {"same_suites": same_suites}})
        return

    before = first.statistics.tasks | first.statistics.families
    after = second.statistics.tasks | second.statistics.families
    worst_first = sorted(comparison.cluster_ranges.items(), key=lambda item: item[1])
    rows = [
        [name, *_counts(before.get(name)), *_counts(after[name]), range_of(difference, "+.3f")]
        for name, difference in worst_first
    ]
    _show_table(display, ["task", "first", "errors", "second", "errors", "score"], rows)
    for name, why in list(comparison.left_out.items())[:MAX_LEFT_OUT_LINES]:
        display.say(f"Left out, {name}: {why}", "yellow")
    if len(comparison.left_out) > MAX_LEFT_OUT_LINES:
        more = len(comparison.left_out) - MAX_LEFT_OUT_LINES
        display.say(f"Left out: {more:,} more, which --json lists", "yellow")
    if not same_suites:
        display.say("The suites' digests differ, so the two scores are not on the same tasks.", "yellow")

    _show_difference(display, comparison)


def _show_difference(display: Display, comparison: Comparison) -> None:
    """Print the mean difference and the sign test, if any task could be compared."""
    if comparison.mean_range is None or comparison.interval is None:
        return

    low, high = comparison.interval
    difference = range_of(comparison.mean_range, "+.3f")
    display.say(f"\nDifference {difference} (95% interval {low:+.3f} to {high:+.3f})", "bold")

    same = len(comparison.cluster_ranges) - comparison.better - comparison.worse
    split = f"{comparison.better} better, {comparison.worse} worse, {same} the same"
    least, most = comparison.mean_range
    if least == most:
        display.say(f"{split} (sign test, p = {comparison.p_value:.3f})")
    else:
        display.say("The range counts each error against the second run, and in its favour.")
        display.say(f"At worst {split} (sign test, p at most {comparison.p_value:.3f})")


def _counts(tally: Tally | None) -> list[str]:
    if tally is None:  # The tasks were put into a family after this run.
        return ["-", "-"]
    return [f"{tally.passed}/{tally.episodes}", str(tally.errors)]


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _interval(interval: Interval | None) -> str:
    if interval is None:
        return "-"
    low, high = interval
    return f"{low:.2f} to {high:.2f}"


def _show_table(display: Display, header: list[str], rows: list[list[str]]) -> None:
    """Print a table, with its first column aligned left and the others right."""
    lines = [header]
    for row in rows:
        lines.append([inert(cell) for cell in row])

    name_width, *widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        figures = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        display.say("  ".join([name.ljust(name_width), *figures]))
