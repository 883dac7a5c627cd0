"""`mcpyard check`: find a task's mistakes, and the holes in its grader."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from functools import partial
from pathlib import Path

from mcpyard.authoring.audit_summary import count_findings, save_scripts
from mcpyard.authoring.check_page import export_check_page
from mcpyard.authoring.checking import check_tasks, draft_tasks
from mcpyard.authoring.holes import CheckReport
from mcpyard.authoring.validation import Selection
from mcpyard.cli.authoring import run_with_tools, say_indented, tally
from mcpyard.cli.benchmark_options import add_benchmark, task_arguments
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.options import add_json, add_split, positive
from mcpyard.cli.progress import progress_bar
from mcpyard.cli.sandbox_options import NO_SANDBOX, add_sandbox, sandbox_choice
from mcpyard.errors import InputError, Problem
from mcpyard.task import Task

JSON_SCHEMA_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tasks", nargs="*", metavar="TASK", help="a file of tasks, a folder, a suite or a bundled name"
    )
    add_split(parser)
    parser.add_argument("--sample", type=positive, metavar="N", help="only N tasks of each family")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--draft", action="store_true", help="print expectations for what the solution changes"
    )
    instead.add_argument("--schema", action="store_true", help="print the JSON Schema of a task file")
    instead.add_argument(
        "--html", type=Path, metavar="FILE", help="also write the report as a page, with each hole's run"
    )
    parser.add_argument("--write", action="store_true", help="with --draft: add them to the task files")
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="tasks at once (default: by the tasks and the cores)"
    )
    parser.add_argument(
        "--every-write", action="store_true", help="mutate all of a long solution, and not a sample"
    )
    parser.add_argument(
        "--findings",
        type=Path,
        metavar="DIR",
        help="for a benchmark: save a script that repeats each finding",
    )
    add_benchmark(parser)
    add_sandbox(parser, default=NO_SANDBOX)
    add_json(parser)


def main(options: Namespace) -> int:
    if options.schema:
        print(json.dumps({"$schema": JSON_SCHEMA_DIALECT, **Task.model_json_schema()}, indent=2))
        return 0
    if not options.tasks:
        fix = "Name a task file, a folder or a bundled task."
        raise InputError(Problem("There is nothing to check.", fix))

    if options.write and not options.draft:
        raise InputError(Problem("--write goes with --draft.", "Give both."))
    if options.html and options.html.suffix != ".html":
        fix = "--html takes the file to write, as in `--html check.html`."
        raise InputError(Problem("doesn't end in .html.", fix, str(options.html)))

    display = Display(as_json=options.json)
    sandbox = sandbox_choice(options)
    selection = Selection(options.split, options.sample)
    tasks = task_arguments(options)
    if options.draft:
        show = partial(_show_written if options.write else _show_draft, display)
        run_with_tools(
            draft_tasks(tasks, sandbox, display.warn, show, write=options.write, selection=selection)
        )
        return 0

    with progress_bar(display, "tasks checked") as show_progress:
        checking = check_tasks(
            tasks,
            sandbox,
            display.warn,
            partial(_show_report, display),
            selection=selection,
            jobs=options.jobs,
            every_write=options.every_write,
            on_progress=show_progress,
        )
        reports = run_with_tools(checking)

    counts = Counter[str](report.status for report in reports)
    killed = sum(report.killed for report in reports)
    display.say(f"{tally(counts)} {killed} mutants killed.")
    _conclude_audit(display, reports, options.findings)
    if options.html:
        export_check_page(reports, options.html)
        display.say(f"Saved {options.html}")
    return exit_status(counts)


def _conclude_audit(display: Display, reports: list[CheckReport], folder: Path | None) -> None:
    """Say how many of a benchmark's tasks have each kind of finding, and how to repeat one."""
    counts = count_findings(reports)
    if not counts:
        return
    for title, is_defect in (("Tasks with defects", True), ("Tasks with notes", False)):
        kinds = [f"{count} {kind}" for kind, count in counts.items() if kind.is_defect == is_defect]
        display.say(f"{title}: {', '.join(kinds) or 'none'}.")

    if folder is None:
        display.say("`--findings DIR` saves a script that repeats each finding.")
    else:
        display.say(f"Saved a script for each finding. To repeat the first:\n{save_scripts(reports, folder)}")


def _show_draft(display: Display, task: Task, draft: str) -> None:
    if display.as_json:
        display.json_line({"task": task.name, "draft": draft})
    display.say(f"# {task.name}")
    display.say(draft or "# The solution changes nothing.")


def _show_written(display: Display, task: Task, draft: str) -> None:
    if display.as_json:
        display.json_line({"task": task.name, "draft": draft, "written": bool(draft)})
    if draft:
        display.say(f"# Added to {task.location}:")
        display.say(draft)
    else:
        display.say(f"# Nothing to add to {task.location}.")


def _show_report(display: Display, report: CheckReport) -> None:
    if display.as_json:
        display.json_line(report.line())
        return

    display.say(_headline(report), "bold green" if report.status == "passed" else "bold red")
    if report.error:
        say_indented(display, report.error)

    if report.is_sampled:
        sample = f"{report.mutated_writes} of the solution's {report.writes} writes"
        say_indented(display, f"Sampled {sample}. `--every-write` mutates them all.")

    first_hole_by_fix: dict[str, str] = {}
    for hole in report.holes:
        first_hole = first_hole_by_fix.setdefault(hole.expectation or hole.name, hole.name)
        fix = f"{hole.fix}\n{hole.expectation}"
        if first_hole != hole.name:
            fix = f"The fix for [{first_hole}] closes it."

        say_indented(display, f"{report.place_of(hole)}: [{hole.name}] {hole.what.rstrip()}\n{fix}")

    for note in report.notes:
        say_indented(display, f"{report.place_of(note)}: note [{note.name}] {note.what.rstrip()}\n{note.fix}")


def _headline(report: CheckReport) -> str:
    """Return a line such as "FAILED tidy: 1 hole, 20 mutants killed"."""
    counts = [
        (len(report.holes), "hole", "holes"),
        (report.killed, "mutant killed", "mutants killed"),
        (report.reorderings, "reordering passed", "reorderings passed"),
        (len(report.accepted), "hole accepted", "holes accepted"),
        (len(report.notes), "note", "notes"),
    ]
    parts = []
    for count, singular, plural in counts:
        if count == 1:
            parts.append(f"1 {singular}")
        elif count > 1:
            parts.append(f"{count} {plural}")

    headline = f"{report.status.upper():<7}{report.task.name}"
    if parts:
        headline += ": " + ", ".join(parts)
    return headline
