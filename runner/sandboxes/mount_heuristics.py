"""Guess what else in an agent's mounts would give a task away, beyond the task's own files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mcpyard.task import Task

_TASK_KEYS = [
    re.compile(rb"^[^\w\n]{0,20}(?:%b)\s*[=.\]]" % names, re.MULTILINE)
    for names in (b"prompt", b"environment", b"expect|solution|reply|calls|sql|python")
]


class MountHeuristics:
    """Finds other tasks, other runs, histories and foreign servers' files inside an agent's mounts."""

    def __init__(self) -> None:
        self._server_paths: set[Path] = set()
        self._answers: dict[tuple[Path, ...], list[Path]] = {}

    def add(self, task: Task) -> None:
        """Take one more task into account."""
        self._server_paths.update(task.manifest.server_paths)
        self._answers.clear()

    def paths_to_hide(self, mounts: tuple[Path, ...], hidden: Iterable[Path]) -> list[Path]:
        """Return what to hide besides `hidden`. A server's file shows if it is mounted by name."""
        if mounts not in self._answers:
            self._answers[mounts] = list(_answers_in(mounts, hidden))
        return [*self._answers[mounts], *_unnamed(self._server_paths, set(mounts))]


def _answers_in(mounts: Iterable[Path], hidden: Iterable[Path]) -> Iterator[Path]:
    """Yield what else would give a task away: its repository's history, other tasks, and other runs.

    A mount can be a whole home folder, so only its top is looked at.
    """
    folders = {folder for path in hidden if path.is_file() for folder in path.resolve().parents}
    for history in (folder / ".git" for folder in folders):
        with suppress(OSError):
            if history.exists():
                yield history
            if history.is_file():  # In a worktree or a submodule, it says where the history is.
                real = (history.parent / history.read_text().removeprefix("gitdir:").strip()).resolve()
                yield real.parent.parent if real.parent.name == "worktrees" else real
    for path in (path for mount in mounts for top in ("*", "[!.]*/*") for path in mount.glob(top)):
        with suppress(OSError):
            if path.suffix == ".toml" and path.is_file():
                text = path.read_bytes()
                if all(key.search(text) for key in _TASK_KEYS):
                    yield path
            elif (path / "objects/result.json").is_file() or any(path.glob("episodes/*/*/calls.jsonl")):
                yield path


def _unnamed(paths: Iterable[Path], mounts: set[Path]) -> Iterator[Path]:
    """Yield as much of `paths` as lies inside a mount, and is not itself one."""
    for path in paths:
        if path in mounts or mounts.isdisjoint(path.parents):
            continue
        if any(path in mount.parents for mount in mounts):
            yield from _unnamed(path.iterdir(), mounts)
        else:
            yield path
