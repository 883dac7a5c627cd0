"""`mcpyard regrade`: score saved episodes against their edited tasks."""

from argparse import ArgumentParser, Namespace
from functools import partial

from mcpyard.authoring.regrade import RegradedEpisode, regrade_run
from mcpyard.cli.authoring import add_saved_run, run_with_tools, say_indented, tally
from mcpyard.cli.display import Display, exit_status
from mcpyard.cli.sandbox_options import sandbox_choice
from mcpyard.results import Result, episode_name


def configure(parser: ArgumentParser) -> None:
    add_saved_run(parser)


def main(options: Namespace) -> int:
    display = Display(as_json=options.json)
    summary = run_with_tools(
        regrade_run(
            options.folder,
            replacements=options.task,
            sandbox=sandbox_choice(options),
            notify=display.warn,
            on_episode=partial(_show, display),
        )
    )
    display.say(f"{tally(summary.counts)} Verdicts changed: {summary.changed_verdicts}.")
    return exit_status(summary.counts)


def _show(display: Display, episode: RegradedEpisode) -> None:
    old = episode.old
    new = episode.new
    if display.as_json:
        display.json_line(new.line() | {"earlier": {"status": old.status, "score": old.score}})

    headline = f"{new.status.upper():<7}{episode_name(new.task, new.attempt)}: {_score(new)}"
    if _score(new) == _score(old):
        display.say(f"{headline}, as before", "bold")
    else:
        display.say(f"{headline}, was {_score(old)}", "bold")
        for reason in new.reasons:
            say_indented(display, reason)

    if episode.setup_changed:
        display.warn("  The agent met another prompt, environment, limit, tool list or fault.")


def _score(result: Result) -> str:
    return "no score" if result.score is None else f"score {result.score:g}"
