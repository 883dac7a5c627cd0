"""The scenarios that a client is known to fail, so that its own CI fails only when that changes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake, suggest
from mcpyard.files import write_bytes, write_json
from mcpyard.interop.scenarios import SCENARIOS
from mcpyard.reports.interop_results import ScenarioResult


class Baseline(StrictModel):
    """The content of a baseline file."""

    format: Literal[1] = 1
    failures: list[str]


def load_baseline(path: Path) -> set[str]:
    """Return the scenarios that a baseline lists, or raise `InputError`."""
    document = Document.read(path)
    names = document.parse(Baseline).failures

    mistakes = []
    for index, name in enumerate(names):
        if name not in SCENARIOS:
            fix = suggest(name, SCENARIOS)
            mistakes.append(Mistake(("failures", index), f"there is no scenario {name!r}.", fix))
    if mistakes:
        raise document.error(mistakes)
    return set(names)


def save_baseline(path: Path, results: Iterable[ScenarioResult]) -> None:
    """Write a baseline that lists the scenarios that failed."""
    if path.suffix.lower() == ".json":  # A baseline is read by its suffix.
        failures = [result.scenario for result in results if result.verdict == "failed"]
        write_json(path, {"format": 1, "failures": failures})
        return

    text = "format = 1\nfailures = [\n"
    for result in results:
        if result.verdict == "failed":
            text += f'    "{result.scenario}",  # {result.level}\n'
    text += "]\n"
    write_bytes(path, text.encode())
