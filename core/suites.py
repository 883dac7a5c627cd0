"""A suite is a named, versioned set of tasks in splits. Its lock pins their content."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from mcpyard.changes import canonical
from mcpyard.documents import Document, StrictModel, read_text
from mcpyard.errors import InputError, Mistake, Problem, Where, suggest
from mcpyard.family_files import Instance
from mcpyard.files import write_json
from mcpyard.suite_files import SuiteFile
from mcpyard.task import Task
from mcpyard.task_sources import Entry, Found, resolve, task_files_in

WHOLE_SUITE = "all"
"""The one split of a suite that lists `tasks`."""
_MAX_NAMED = 10


class SuiteRecord(BaseModel, frozen=True):
    """What a run keeps of its suite."""

    name: str
    version: str
    digest: str
    split: str | None = None

    def __str__(self) -> str:
        text = f"{self.name} {self.version} (digest {self.digest[:12]})"
        if self.split is not None:
            text += f", split {self.split}"
        return text


class SuiteLock(StrictModel):
    """The content of a lock file."""

    suite: str
    version: str
    splits: dict[str, dict[str, str]]
    """For each split, the hash of each task and family, by its name."""


@dataclass(frozen=True)
class TaskSuite:
    """A suite with its tasks. Its families have made no instance but their first."""

    file: SuiteFile
    splits: dict[str, list[Entry]]

    @property
    def path(self) -> Path:
        return self.file.document.path

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    @cached_property
    def lock(self) -> SuiteLock:
        """The lock that the suite would have now."""
        hashes = {name: _hashes(entries) for name, entries in self.splits.items()}
        return SuiteLock(suite=self.file.keys.suite, version=self.file.keys.version, splits=hashes)

    def record(self, split: str | None = None) -> SuiteRecord:
        digest = hashlib.sha256(canonical(self.lock.model_dump())).hexdigest()
        return SuiteRecord(name=self.lock.suite, version=self.lock.version, digest=digest, split=split)

    def entries(self, split: str | None) -> list[Entry]:
        """Return one split's tasks, or all of them for None."""
        if split is None:
            return [entry for entries in self.splits.values() for entry in entries]
        if split not in self.splits:
            raise InputError(Problem(f"has no split {split!r}.", suggest(split, self.splits), str(self.path)))
        return self.splits[split]

    def write_lock(self) -> None:
        write_json(self.lock_path, self.lock)

    def check_lock(self) -> None:
        """Raise `InputError` if the suite has a lock, and is no longer as that says."""
        if not self.lock_path.exists():
            return
        saved = self._saved_lock()
        if saved == self.lock:
            return

        differences = _differences(saved, self.lock)
        named = ", ".join(differences[:_MAX_NAMED])
        if len(differences) > _MAX_NAMED:
            named += f" and {len(differences) - _MAX_NAMED} more"
        fix = f"Put that back or, if it is meant, run: mcpyard lock {self.path}"
        raise InputError(
            Problem(f"the suite has changed since it was locked: {named}.", fix, str(self.lock_path))
        )

    def _saved_lock(self) -> SuiteLock:
        text = read_text(self.lock_path)
        try:
            return Document.of_text(Path("lock.json"), text).parse(SuiteLock)
        except InputError:
            fix = f"Restore it, or run: mcpyard lock {self.path}"
            raise InputError(Problem("not a suite's lock.", fix, str(self.lock_path))) from None


def load_entry(found: Found) -> Entry:
    """Return a task file's task, and anything else that is no suite as it is."""
    assert not isinstance(found, SuiteFile)
    if isinstance(found, Path):
        return Task.of(Document.read(found))
    if isinstance(found, Document):
        return Task.of(found)
    return found


def load_suite(file: SuiteFile) -> TaskSuite:
    """Load a suite's tasks, or raise `InputError` with all that is wrong in it. Its lock is not read."""
    places: list[tuple[str, Where, str]] = []
    for index, argument in enumerate(file.keys.tasks or ()):
        places.append((WHOLE_SUITE, ("tasks", index), argument))
    for split, arguments in file.keys.splits.items():
        places += [(split, ("splits", split, index), argument) for index, argument in enumerate(arguments)]

    splits: dict[str, list[Entry]] = {}
    split_of: dict[str, str] = {}
    problems: list[Problem] = []
    for split, where, argument in places:
        entries = _entries_at(file, where, argument, problems)
        splits.setdefault(split, []).extend(entries)
        for group in dict.fromkeys(entry.family or entry.name for entry in entries):
            if split_of.setdefault(group, split) != split:
                what = f"{group} is also in the split {split_of[group]!r}."
                fix = "Keep each task, and the whole of each family, in one split."
                problems += file.document.error([Mistake(where, what, fix)]).problems
    if problems:
        raise InputError(*problems)
    return TaskSuite(file, splits)


def _entries_at(file: SuiteFile, where: Where, argument: str, problems: list[Problem]) -> list[Entry]:
    """Return the tasks that one of a suite's arguments names, and add what is wrong to `problems`."""
    folder = file.document.path.parent
    try:
        is_own_folder = argument in (".", "./")
        found = task_files_in(folder) if is_own_folder else resolve(argument, folder)
    except InputError as error:
        for problem in error.problems:
            if problem.file == argument and problem.line is None:
                mistake = Mistake(where, f"{argument}: {problem.what}", problem.fix)
                problems += file.document.error([mistake]).problems
            else:
                problems.append(problem)
        return []

    if not found or any(isinstance(each, SuiteFile) for each in found):
        mistake = Mistake(where, f"{argument!r} is a suite, or holds no task.", "Name tasks and families.")
        problems += file.document.error([mistake]).problems
        return []

    entries = []
    for each in found:
        try:
            entries.append(load_entry(each))
        except InputError as error:
            problems += error.problems
    return entries


def _hashes(entries: list[Entry]) -> dict[str, str]:
    """Return each task's checksum, and for each family a hash of its digest and its instances' names."""
    hashes = {}
    families: dict[str, set[str]] = {}
    for entry in entries:
        if isinstance(entry, Instance):
            families.setdefault(entry.family, {entry.maker.digest}).add(entry.name)
        else:
            hashes[entry.name] = entry.checksum
    for name, parts in families.items():
        hashes[name] = hashlib.sha256(canonical(sorted(parts))).hexdigest()
    return dict(sorted(hashes.items()))


def _differences(old: SuiteLock, new: SuiteLock) -> list[str]:
    """Return the name of each thing that is not the same in two locks."""
    differences = []
    if (old.suite, old.version) != (new.suite, new.version):
        differences.append("its name or version")
    for split in old.splits | new.splits:
        before = old.splits.get(split, {})
        after = new.splits.get(split, {})
        differences += [name for name in before | after if before.get(name) != after.get(name)]
    return list(dict.fromkeys(differences))
