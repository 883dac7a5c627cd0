"""Group a run's failures and errors by cause. Only the page uses this: no score depends on it."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from mcpyard.reports.run_index import Summary
from mcpyard.results import Status

MAX_LENGTH = 240

_ENDINGS = {
    "crashed": "The agent crashed.",
    "timed_out": "The agent ran out of time.",
    "out_of_calls": "The agent ran out of calls.",
    "out_of_turns": "The model ran out of turns.",
    "out_of_tokens": "The model ran out of tokens.",
    "flooded": "The agent sent too many requests or wrote too much output.",
}
# In a failed check, these differ between the tasks of a family: rows, quoted texts and numbers.
_VALUES = re.compile(r"""\{.*\}|\{.*|"(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|\b\d+(?:\.\d+)?\b""")
# In an error, these differ between episodes: ids, ports and times. An HTTP status is too short to match.
_IDS = re.compile(r"\b(?=[\w.-]*\d)[\w.-]{4,}\b")


@dataclass
class Cause:
    """The episodes that failed, or had an error, for one reason."""

    status: Status
    pattern: str
    """The reason, with an ellipsis for whatever may differ."""
    rows: list[Summary] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A name for links, which is the same in every run."""
        return hashlib.sha256(f"{self.status} {self.pattern}".encode()).hexdigest()[:10]

    @property
    def text(self) -> str:
        """The reason itself if all episodes have the same, and otherwise the pattern."""
        reasons = {_reason(row) for row in self.rows}
        if len(reasons) == 1:
            return _shortened(reasons.pop())
        return self.pattern


def causes_of(rows: Iterable[Summary]) -> list[Cause]:
    """Return the causes of the episodes that did not pass. Each such episode is in exactly one."""
    causes: dict[tuple[Status, str], Cause] = {}
    for row in rows:
        if row.status != "passed":
            key = (row.status, _shortened(_pattern(row)))
            causes.setdefault(key, Cause(*key)).rows.append(row)
    return list(causes.values())


def _reason(row: Summary) -> str:
    """Return the error, or else what stopped the agent, or else the first check that failed."""
    if row.status == "error":
        return row.reason or "No reason was saved."
    if row.service_refusal:
        return f"The model's service kept refusing the conversation: {row.service_refusal}"
    if row.ending in _ENDINGS:
        return _ENDINGS[row.ending]
    return row.reason or "No reason was saved."


def _pattern(row: Summary) -> str:
    reason = " ".join(_reason(row).split())
    if row.status == "failed" and not row.service_refusal:
        return _VALUES.sub("…", reason)

    # An error may name a file of its episode.
    reason = reason.replace(f"/{row.task}/{row.attempt}/", "/…/")
    return _IDS.sub("…", reason)


def _shortened(text: str) -> str:
    if len(text) <= MAX_LENGTH:
        return text
    return f"{text[: MAX_LENGTH - 1]}…"
