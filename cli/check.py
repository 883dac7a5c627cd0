import json
from argparse import ArgumentParser, Namespace
from collections import Counter

from mcpyard.authoring.drafting import draft
from mcpyard.authoring.mutation import Report, find_holes, likeness_of_solution
from mcpyard.authoring.players import Player, Players
from mcpyard.authoring.validation import load_for_checking
from mcpyard.cli.authoring import playing, say_indented, tally
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.options import add_json, run_async
from mcpyard.cli.sandbox_options import add_sandbox
from mcpyard.errors import InputError, Mistake, Problem, YardError
from mcpyard.task import Task
from mcpyard.task_files import load_tasks


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tasks", nargs="*", metavar="TASK", help="a task file, a folder of them, or a bundled name"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--draft", action="store_true", help="print expectations for what the solution changes"
    )
    instead.add_argument("--schema", action="store_true", help="print the JSON Schema of a task file")
    add_sandbox(parser)
    add_json(parser)


def main(options: Namespace) -> int:
    if options.schema:
        print(
            json.dumps(
                {"$schema": "https://json-schema.org/draft/2020-12/schema", **Task.model_json_schema()},
                indent=2,
            )
        )
        return 0
    if not options.tasks:
        raise InputError(
            Problem("There is nothing to check.", "Name a task file, a folder or a bundled task.")
        )
    return run_async(_check(options, Display(as_json=options.json)))


async def _check(options: Namespace, display: Display) -> int:
    counts, killed = Counter[str](), 0
    async with playing(options, display) as players:
        tasks = load_tasks(options.tasks) if options.sandbox else load_for_checking(options.tasks)
        for player in await _ready(players, tasks):
            if options.draft:
                await _draft(player, display)
                continue
            try:
                report = await find_holes(player)
            except YardError as error:
                report = Report(error=str(error))
            _show(player.task, report, display)
            counts[report.status] += 1
            killed += report.killed
    if counts:
        display.say(f"{tally(counts)} {killed} mutants killed.")
    return exit_status(counts)


async def _ready(players: Players, tasks: list[Task]) -> list[Player]:
    ready: list[Player] = []
    problems: list[Problem] = []
    for task in tasks:
        try:
            ready.append(await players.of(task))
        except InputError as error:
            problems += error.problems
        if task.solution is None:
            fix = "Add [[solution]] entries, or `solution = []` if it needs no call."
            problems.append(Problem("has no solution to test its grader with.", fix, task.location))
    if problems:
        raise InputError(*problems)
    return ready


async def _draft(player: Player, display: Display) -> None:
    task = player.task
    assert task.script
    result = await player.play(task.script)
    if result.ending_detail:
        raise task.error([Mistake(("solution",), result.ending_detail, "")])
    text = draft(await likeness_of_solution(player, await player.sample(), result))
    if display.as_json:
        display.json_line({"task": task.name, "draft": text})
    display.say(f"# {task.name}\n{text or '# The solution changes nothing.'}")


def _show(task: Task, report: Report, display: Display) -> None:
    if display.as_json:
        display.json_line(report.line(task))
    counts = [
        (len(report.holes), "hole", ""),
        (report.killed, "mutant", " killed"),
        (report.reorderings, "reordering", " passed"),
        (len(report.accepted), "hole", " accepted"),
    ]
    summary = ", ".join(f"{count} {noun}{'s' * (count != 1)}{verb}" for count, noun, verb in counts if count)
    style = "bold green" if report.status == "passed" else "bold red"
    display.say(f"{report.status.upper():<7}{task.name}{': ' * bool(summary)}{summary}", style)
    if report.error:
        say_indented(display, report.error)
    shown: dict[str, str] = {}
    for hole in report.holes:
        first = shown.setdefault(hole.expectation or hole.name, hole.name)
        fix = f"{hole.fix}\n{hole.expectation}" if first == hole.name else f"The fix for [{first}] closes it."
        place = f"{task.document.path}:{task.document.line(hole.where)}"
        say_indented(display, f"{place}: [{hole.name}] {hole.what.rstrip()}\n{fix}")
