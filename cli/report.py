from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mcpyard.cli.display import Display
from mcpyard.cli.numbers import counted, headline
from mcpyard.cli.options import add_json
from mcpyard.cli.text import brief, inert
from mcpyard.files import write_export
from mcpyard.reports.exports import csv_table, junit_report
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.statistics import Comparison, Statistics, Tally, compare, statistics


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's folder")
    parser.add_argument("other", type=Path, nargs="?", metavar="DIR", help="a later run to compare it with")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each episode")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a test case for each episode")
    add_json(parser)


def main(options: Namespace) -> int:
    display = Display(as_json=options.json)
    folders = [RunFolder.open(path) for path in (options.folder, options.other) if path]
    for file, export in ((options.csv, csv_table), (options.junit, junit_report)):
        if file:
            write_export(file, export(folders), *(folder.path for folder in folders))
    runs = [folder.summaries() for folder in folders]
    numbers = list(map(statistics, runs))
    for folder, rows, each in zip(folders, runs, numbers, strict=True):
        plan = Plan.saved_in(folder.path)
        agent = plan.agent if plan else "".join(row.agent for row in rows[:1])
        unrun = sum(1 for _ in plan.lacks(rows)) if plan else 0
        if options.json:
            display.json_line(
                {"format": 1, "run": str(folder.path), "agent": agent, "missing": unrun} | asdict(each)
            )
        display.say(f"{folder.path}: {brief(agent)}, {counted(len(rows), 'episode')}", "bold")
        if unrun:
            display.say(f"Unfinished: {counted(unrun, 'episode')} still to run with --resume", "yellow")
        for line in headline(each):
            display.say(line)
        display.say("")
    if not options.other:
        _show_tasks(display, numbers[0])
    elif options.json:
        display.json_line({"format": 1, "comparison": asdict(compare(*runs))})
    else:
        _show_comparison(display, compare(*runs), *numbers)
    return 0


def _show_tasks(display: Display, numbers: Statistics) -> None:
    rows = [
        [
            name,
            _figure(tally.score, ".3f"),
            "{:.2f} to {:.2f}".format(*tally.interval) if tally.interval else "-",
            *_counts(tally),
            _figure(tally.calls, ".1f"),
            _figure(tally.seconds, ".2f"),
        ]
        for name, tally in numbers.tasks.items()
    ]
    _table(display, ["task", "score", "95% interval", "passed", "errors", "calls", "seconds"], rows)


def _show_comparison(display: Display, comparison: Comparison, first: Statistics, second: Statistics) -> None:
    rows = [
        [name, *_counts(first.tasks[name]), *_counts(second.tasks[name]), f"{difference:+.3f}"]
        for name, difference in sorted(comparison.differences.items(), key=lambda item: item[1])
    ]
    _table(display, ["task", "first", "errors", "second", "errors", "score"], rows)
    for name, why in comparison.left_out.items():
        display.say(f"Left out, {name}: {why}", "yellow")
    if comparison.interval:
        low, high = comparison.interval
        same = len(rows) - comparison.better - comparison.worse
        display.say(f"\nDifference {comparison.mean:+.3f} (95% interval {low:+.3f} to {high:+.3f})", "bold")
        display.say(
            f"{comparison.better} better, {comparison.worse} worse, {same} the same "
            f"(sign test, p = {comparison.p_value:.3f})"
        )


def _counts(tally: Tally) -> list[str]:
    return [f"{tally.passed}/{tally.passed + tally.failed}", str(tally.errors)]


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _table(display: Display, header: list[str], rows: list[list[str]]) -> None:
    lines = [header, *([inert(cell) for cell in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        display.say("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
