from argparse import ArgumentParser, Namespace
from collections import Counter

from mcpyard.authoring.replay import regraded, saved_tasks
from mcpyard.cli.authoring import add_saved_run, playing, say_indented, tally
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.options import run_async
from mcpyard.errors import YardError
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result, episode_name


def configure(parser: ArgumentParser) -> None:
    add_saved_run(parser)


def main(options: Namespace) -> int:
    return run_async(_regrade(options, Display(as_json=options.json)))


async def _regrade(options: Namespace, display: Display) -> int:
    folder = RunFolder.open(options.folder)
    tasks, counts, moved = saved_tasks(folder, options.task), Counter[str](), 0
    async with playing(options, display) as players:
        for task in tasks.values():  # A wrong task is refused before any verdict is replaced.
            await players.of(task, faults=False)
        with folder.locked():
            for old in folder.results():
                task, new = tasks[old.task], old
                try:
                    if old.state_hash is not None and (new := await regraded(players, task, old)) != old:
                        folder.save(new)
                        moved += (new.status, new.score) != (old.status, old.score)
                except YardError as error:
                    reasons = [f"Not regraded, and left as it was. {error}"]
                    new = old.model_copy(update={"status": "error", "score": None, "reasons": reasons})
                counts[new.status] += 1
                _show(old, new, display)
                if task.setup_checksum != old.setup_checksum:
                    display.warn("  The agent met another prompt, environment, limit, tool list or fault.")
    display.say(f"{tally(counts)} Verdicts changed: {moved}.")
    return exit_status(counts)


def _show(old: Result, new: Result, display: Display) -> None:
    if display.as_json:
        display.json_line(new.line() | {"earlier": {"status": old.status, "score": old.score}})
    was, now = ("no score" if result.score is None else f"score {result.score:g}" for result in (old, new))
    name = episode_name(new.task, new.attempt)
    display.say(
        f"{new.status.upper():<7}{name}: {now}, {'as before' if was == now else f'was {was}'}",
        "bold",
    )
    for reason in new.reasons if was != now else ():
        say_indented(display, reason)
