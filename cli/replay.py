from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from mcpyard.authoring.replay import MASKED, first_difference, restored, saved_tasks
from mcpyard.cli.authoring import add_saved_run, playing, say_indented
from mcpyard.cli.display import Display
from mcpyard.cli.options import run_async
from mcpyard.errors import InputError, Problem
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import episode_name


def configure(parser: ArgumentParser) -> None:
    add_saved_run(parser)
    parser.add_argument("--only", metavar="TASK[/ATTEMPT]", help="just these episodes")
    parser.add_argument(
        "--freeze", type=Path, metavar="FILE", help="save the final state as a seed, in .json or .db"
    )


def main(options: Namespace) -> int:
    return run_async(_replay(options, Display(as_json=options.json)))


async def _replay(options: Namespace, display: Display) -> int:
    folder = RunFolder.open(options.folder)
    tasks = saved_tasks(folder, options.task)
    chosen = [s for s in folder.summaries() if options.only in (None, s.task, f"{s.task}/{s.attempt}")]
    if not chosen or (options.freeze and len(chosen) > 1):
        raise InputError(
            Problem(f"{len(chosen)} episodes fit.", "Name one with --only TASK/ATTEMPT.", str(folder.path))
        )
    counts = Counter[str]()
    async with playing(options, display) as players:
        for saved in (folder.load(summary.task, summary.attempt) for summary in chosen):
            if saved.state_hash is None:
                status, detail = "skipped", "It ended in an error before its state was read."
            elif {"changes", "calls"} & set(saved.masked):
                status, detail = "skipped", MASKED
            else:
                detail = await first_difference(players, tasks[saved.task], saved) or ""
                status = "differs" if detail else "same"
            counts[status] += 1
            if display.as_json:
                display.json_line(
                    {"task": saved.task, "attempt": saved.attempt, "status": status, "detail": detail}
                )
            name = episode_name(saved.task, saved.attempt)
            display.say(f"{status.upper():<8}{name}", "bold red" if status == "differs" else "bold")
            if detail:
                say_indented(display, detail)
            if options.freeze:
                seed_hash = restored(tasks[saved.task], saved).freeze(options.freeze)
                display.say(f'Wrote {options.freeze}. Pin it with seed_hash = "{seed_hash[:16]}".')
    display.say(f"{counts['same']} same, {counts['differs']} different, {counts['skipped']} skipped.")
    return int(bool(counts["differs"]))
