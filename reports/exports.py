"""Export a run's episodes as CSV and as JUnit XML."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mcpyard.errors import InputError, Problem
from mcpyard.reports.junit import Case, junit_xml
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder, is_part_of_record
from mcpyard.reports.run_index import Summary
from mcpyard.results import episode_name

MAX_CELL = 32_000
"""The most characters that a spreadsheet's cell holds."""
_BEFORE_THE_REPLY = Summary._fields[: Summary._fields.index("answer")]

# Where a spreadsheet would see a formula begin: at the start of a cell, or after a character at which
# another locale splits cells. Our quotes protect nothing in such a locale.
_FORMULA = re.compile(r"""(?:\A|(?<=[;\t\r\n]))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])|\A(?=[\t\r\n])""")


def export_runs(folders: Sequence[RunFolder], *, csv_file: Path | None, junit_file: Path | None) -> None:
    """Write the runs' episodes to each file that is named."""
    runs = [folder.path for folder in folders]
    if csv_file:
        write_export(csv_file, csv_table(folders), *runs)
    if junit_file:
        write_export(junit_file, junit_report(folders), *runs)


def write_export(path: Path, data: bytes | Iterable[bytes], *runs: Path) -> None:
    """Write a file that the user named, unless it is part of the record of one of the `runs`.

    The write is not atomic, because the user may name a pipe or a link.
    """
    if any(is_part_of_record(path, run) for run in runs):
        raise InputError(Problem("is part of the run's record.", "Name another file.", str(path)))

    parts = [data] if isinstance(data, bytes) else data
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(parts)
    except OSError as error:
        problem = Problem(f"can't be written: {error.strerror}.", "Name another.", str(path))
        raise InputError(problem) from None


def csv_table(folders: Sequence[RunFolder]) -> bytes:
    """Return a CSV file with a row for each episode."""
    score_names = _score_names(folders)
    score_columns = [f"scores.{name}" for name in score_names]

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", *_BEFORE_THE_REPLY, "reply", "answer", *score_columns])
    for folder in folders:
        for result in folder.results():
            row = Summary.of(result)._replace(reason="\n".join(result.reasons))
            first = [getattr(row, column) for column in _BEFORE_THE_REPLY]
            scores = map(result.scores.get, score_names)
            writer.writerow(map(_cell, [str(folder.path), *first, result.reply, result.answer, *scores]))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the BOM to read UTF-8.


def _score_names(folders: Iterable[RunFolder]) -> list[str]:
    """Return the name of each named score in some runs, in alphabetical order."""
    names: set[str] = set()
    for folder in folders:
        for row in folder.summaries():
            names.update(row.named_scores)
    return sorted(names)


def _cell(value: Any) -> Any:
    """Return a value in a form that a spreadsheet shows, and never runs as a formula."""
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "\ufffd")
    return _FORMULA.sub("'", text)[:MAX_CELL]


def junit_report(folders: Iterable[RunFolder]) -> bytes:
    """Return JUnit XML with a suite for each run and a case for each episode."""
    cases: list[Case] = []
    for folder in folders:
        cases += _cases(folder)
    return junit_xml(cases)


def _cases(folder: RunFolder) -> Iterator[Case]:
    suite = str(folder.path)
    for result in folder.results():
        name = episode_name(result.task, result.attempt)
        message = result.reasons[0] if result.reasons else ""
        detail = "\n".join([*result.reasons, *result.diff])
        yield Case(suite, name, result.seconds, result.status, message, detail)

    # Episodes that have not run are errors, or a run that was cut short would look green.
    if plan := Plan.saved_in(folder.path):
        for task, attempt in plan.lacks(folder.summaries()):
            yield Case(suite, episode_name(task, attempt), 0, "error", "It has not run. Go on with --resume.")
