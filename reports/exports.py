"""A run's episodes as CSV and as JUnit XML."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mcpyard.reports.junit import Case, junit_xml
from mcpyard.reports.plan import Plan
from mcpyard.reports.run_folder import RunFolder
from mcpyard.reports.run_index import Summary
from mcpyard.results import episode_name

MAX_CELL = 32_000
"""Spreadsheets hold no more."""

# Also after each separator that another locale splits at, because there our quotes protect nothing.
_FORMULA = re.compile(r"""(?:\A|(?<=[;\t\r\n]))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])|\A(?=[\t\r\n])""")


def csv_table(folders: Iterable[RunFolder]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", *Summary._fields, "reply"])
    for folder in folders:
        for result in folder.results():
            row = Summary.of(result)._replace(reason="\n".join(result.reasons))
            writer.writerow(map(_cell, [str(folder.path), *row, result.reply]))
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the mark to read UTF-8.


def _cell(value: Any) -> Any:
    return _FORMULA.sub("'", value.replace("\0", "\ufffd"))[:MAX_CELL] if isinstance(value, str) else value


def junit_report(folders: Iterable[RunFolder]) -> bytes:
    return junit_xml(case for folder in folders for case in _cases(folder))


def _cases(folder: RunFolder) -> Iterator[Case]:
    def case(task: str, attempt: int, *outcome: Any) -> Case:
        return Case(str(folder.path), episode_name(task, attempt), *outcome)

    for result in folder.results():
        message, detail = "".join(result.reasons[:1]), "\n".join([*result.reasons, *result.diff])
        yield case(result.task, result.attempt, result.seconds, result.status, message, detail)
    if plan := Plan.saved_in(folder.path):  # Or a run that was cut short would look green.
        for task, attempt in plan.lacks(folder.summaries()):
            yield case(task, attempt, 0, "error", "It has not run. Go on with --resume.")
