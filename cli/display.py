"""What the user sees: live progress in a terminal, plain lines elsewhere, or only JSON lines."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console
from rich.status import Status
from rich.text import Text

from mcpyard.calls import Call
from mcpyard.cli.text import brief, counted, inert
from mcpyard.grader.wording import change_line
from mcpyard.results import Result, episode_name

_STYLES = {"passed": "bold green", "failed": "bold red", "error": "bold yellow"}
_EXIT_STATUSES = {"passed": 0, "failed": 1, "error": 3}
_DIFF_STYLES = {"ok": "green", "missing": "yellow", "unexpected": "red"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raise `BrokenPipeError`. Rich would exit at once, before the sandboxes are stopped."""
        self.quiet = True
        raise BrokenPipeError


class Display:
    """A command's output. Every line passes through `inert`, so no text can act on the terminal."""

    def __init__(
        self, *, as_json: bool = False, show_calls: bool = False, file: TextIO | None = None
    ) -> None:
        self.as_json = as_json
        self._show_calls = show_calls
        self._file = file or sys.stdout
        self.console = _Console(file=sys.stderr if as_json else self._file, soft_wrap=True, highlight=False)
        self._status: Status | None = None

    def say(self, text: str, style: str = "") -> None:
        """Print a line for a person. `--json` leaves it out."""
        if not self.as_json:
            self.console.print(Text(inert(text), style))

    def warn(self, text: str) -> None:
        """Print a line that a person must see. `--json` moves it to standard error."""
        self.console.print(Text(inert(text), "yellow"))

    def json_line(self, value: Any) -> None:
        print(json.dumps(value), file=self._file, flush=True)

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """Keep a spinner under the output, in a terminal."""
        if self.as_json or not self.console.is_terminal:
            yield
            return
        with self.console.status(Text(text)) as self._status:
            yield

    def call(self, task: str, call: Call) -> None:
        """Show a tool call beside the spinner and, if calls are shown, on lines of its own."""
        if self._status is not None:
            self._status.update(Text(inert(f"{task}: call {call.number}, {brief(call.tool)}")))
        if self.as_json or not self._show_calls:
            return

        outcome = call.outcome.replace("_", " ")
        if call.error:
            outcome += f": {brief(call.error)}"
        if call.fault:
            outcome += f" (fault: {call.fault})"
        arguments = brief(json.dumps(call.arguments, ensure_ascii=False))
        style = "dim" if call.outcome == "ok" else "yellow"
        self.say(f"  call {call.number}  {brief(call.tool)} {arguments}  {outcome}", style)
        for change in call.changes[:5]:
            self.say(f"          {change_line(change)}", "cyan")

    def result(self, result: Result) -> None:
        """Show an episode's verdict, and why."""
        if self.as_json:
            self.json_line(result.line())
            return
        name = episode_name(result.task, result.attempt)
        score = "no score" if result.score is None else f"score {result.score:g}"
        calls = counted(len(result.calls), "call")
        line = f"{result.status.upper():<7}{name}: {score}, {calls}, {result.seconds:.2f} s"
        self.say(line, _STYLES[result.status])
        self.explain(result)

    def explain(self, result: Result) -> None:
        """Show a result's reasons, the diff of a failure, and each tool's crash."""
        for reason in result.reasons:
            self.say(_indented(reason))
        if result.ending_detail and not result.reasons:
            self.say(_indented(result.ending_detail))
        if result.status == "failed":
            if result.listed_tools is False and not result.calls and "agent" in result.sandboxes:
                self.say(_indented("The agent never listed the tools. Is it using MCP_URL?"), "yellow")
            for line in result.diff:
                label = line.split()[0]
                self.say(f"    {line}", _DIFF_STYLES.get(label, ""))
        for bug in result.bugs:
            self.say(_indented(f"A tool crashed, and its call was rolled back:\n{bug.rstrip()}"), "yellow")


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n    ")


def exit_status(statuses: Iterable[str]) -> int:
    """Return the exit status for the worst of some episodes' statuses."""
    return max((_EXIT_STATUSES[status] for status in statuses), default=0)
