"""`mcpyard replay`: play saved episodes again, and show the first difference."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path

from mcpyard.authoring.replay import ReplayedEpisode, replay_run
from mcpyard.cli.authoring import add_saved_run, run_with_tools, say_indented
from mcpyard.cli.display import Display
from mcpyard.cli.sandbox_options import sandbox_choice
from mcpyard.results import episode_name


def configure(parser: ArgumentParser) -> None:
    add_saved_run(parser)
    parser.add_argument("--only", metavar="TASK[/ATTEMPT]", help="just these episodes")
    parser.add_argument(
        "--freeze", type=Path, metavar="FILE", help="save the final state as a seed, in .json or .db"
    )


def main(options: Namespace) -> int:
    display = Display(as_json=options.json)
    summary = run_with_tools(
        replay_run(
            options.folder,
            replacements=options.task,
            only=options.only,
            freeze_to=options.freeze,
            sandbox=sandbox_choice(options),
            notify=display.warn,
            on_episode=partial(_show, display),
        )
    )

    if summary.frozen_hash is not None:
        display.say(f'Wrote {options.freeze}. Pin it with seed_hash = "{summary.frozen_hash[:16]}".')
    counts = summary.counts
    display.say(f"{counts['same']} same, {counts['differs']} different, {counts['skipped']} skipped.")
    return 1 if counts["differs"] else 0


def _show(display: Display, episode: ReplayedEpisode) -> None:
    if display.as_json:
        display.json_line(asdict(episode))

    name = episode_name(episode.task, episode.attempt)
    display.say(f"{episode.status.upper():<8}{name}", "bold red" if episode.status == "differs" else "bold")
    if episode.detail:
        say_indented(display, episode.detail)
