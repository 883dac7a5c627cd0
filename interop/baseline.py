"""The scenarios that a client is known to fail, so that its own CI fails only on news."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake, suggest
from mcpyard.files import write_bytes
from mcpyard.interop.results import Outcome
from mcpyard.interop.scenarios import SCENARIOS


class Baseline(StrictModel):
    format: Literal[1] = 1
    failures: list[str]


def load_baseline(path: Path) -> set[str]:
    document = Document.read(path)
    names = document.parse(Baseline).failures
    if mistakes := [
        Mistake(("failures", index), f"there is no scenario {name!r}.", suggest(name, SCENARIOS))
        for index, name in enumerate(names)
        if name not in SCENARIOS
    ]:
        raise document.error(mistakes)
    return set(names)


def save_baseline(path: Path, outcomes: Iterable[Outcome]) -> None:
    failed = [f'    "{each.scenario}",  # {each.level}\n' for each in outcomes if each.verdict == "failed"]
    write_bytes(path, f"format = 1\nfailures = [\n{''.join(failed)}]\n".encode())
