"""The scenarios that a client is known to fail, so that its own CI fails only when that changes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake, suggest
from mcpyard.files import write_bytes, write_json
from mcpyard.interop.format_1 import format_1_covers
from mcpyard.interop.revisions import REVISIONS
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import ScenarioResult

FORMAT = 2


class Baseline(StrictModel):
    """The content of a baseline file."""

    format: Literal[1, 2] = 1
    failures: list[str]
    """Each is a scenario's name, or `NAME@REVISION` for its failure in just that revision."""

    def applied_to(self, result: ScenarioResult, first_revision: str | None) -> ScenarioResult:
        """Return a result with what the baseline says of it. The client picks `first_revision` by itself."""
        name = result.scenario
        mended = []
        if name in self.failures and result.verdict == "passed":
            mended.append(name)
        for revision, verdict in result.revisions.items():
            if f"{name}@{revision}" in self.failures and verdict == "passed":
                mended.append(f"{name}@{revision}")

        if result.verdict != "failed" or name in self.failures:
            return result.model_copy(update={"known": name in self.failures, "mended": mended})

        # A client that never names a revision has its failure under none.
        failed_in: list[str | None] = [*result.failed_revisions] or [None]
        unlisted = [revision for revision in failed_in if f"{name}@{revision}" not in self.failures]
        new = unlisted
        if self.format == 1:
            new = [revision for revision in unlisted if format_1_covers(name, revision, first_revision)]

        is_known = not new
        is_uncovered = is_known and bool(unlisted)
        return result.model_copy(update={"known": is_known, "mended": mended, "uncovered": is_uncovered})


def load_baseline(path: Path) -> Baseline:
    """Return the baseline in a file, or raise `InputError`."""
    document = Document.read(path)
    baseline = document.parse(Baseline)

    mistakes = []
    for index, entry in enumerate(baseline.failures):
        name, has_revision, revision = entry.partition("@")
        place = ("failures", index)
        if name not in SCENARIOS:
            mistakes.append(Mistake(place, f"there is no scenario {name!r}.", suggest(name, SCENARIOS)))
        elif has_revision and revision not in REVISIONS:
            fix = suggest(revision, REVISIONS)
            mistakes.append(Mistake(place, f"there is no revision {revision!r}.", fix))
    if mistakes:
        raise document.error(mistakes)
    return baseline


def save_baseline(path: Path, results: Iterable[ScenarioResult]) -> None:
    """Write a baseline that lists the scenarios that failed."""
    levels = {}
    for result in results:
        for entry in _entries(result):
            levels[entry] = result.level

    if path.suffix.lower() == ".json":  # A baseline is read by its suffix.
        write_json(path, {"format": FORMAT, "failures": list(levels)})
        return

    text = f"format = {FORMAT}\nfailures = [\n"
    for entry, level in levels.items():
        text += f'    "{entry}",  # {level}\n'
    text += "]\n"
    write_bytes(path, text.encode())


def _entries(result: ScenarioResult) -> list[str]:
    """Return a result's entries. They name revisions only if the scenario passed in another."""
    if result.verdict != "failed":
        return []
    if "passed" not in result.revisions.values():
        return [result.scenario]
    return [f"{result.scenario}@{revision}" for revision in result.failed_revisions]
