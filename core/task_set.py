"""The tasks that some TASK arguments name, as a sequence that makes a family's instances on demand."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Self, overload

from mcpyard.errors import InputError, Problem, suggest
from mcpyard.family_files import Instance
from mcpyard.listings import one_load
from mcpyard.stable_random import StableRandom
from mcpyard.suite_files import SuiteFile
from mcpyard.suites import SuiteRecord, load_entry, load_suite
from mcpyard.task import Task
from mcpyard.task_sources import Entry, Found, made, resolve

TaskArgument = Task | str | os.PathLike[str]

MAX_SMALL_SET = 100
"""A command makes every task of a set up to this size, and compiles its seed, before it starts an episode."""


class TaskSet(Sequence[Task]):
    """Tasks in order, no two with one name. An instance is made each time that it is asked for."""

    def __init__(self, arguments: TaskArgument | Iterable[TaskArgument], *, split: str | None = None) -> None:
        """Raise `InputError` with the mistakes of all the arguments. `split` applies to each suite."""
        if isinstance(arguments, Task | str | os.PathLike):
            arguments = [arguments]
        loader = _Loader(split)
        with one_load():
            for argument in arguments:
                loader.add(argument)
        if loader.problems:
            raise InputError(*dict.fromkeys(loader.problems))
        if split is not None and not loader.suites:
            raise InputError(Problem("--split goes with a suite.", "Name one, such as `families`."))

        self.entries: list[Entry] = list(loader.entries.values())
        self.suites: list[SuiteRecord] = loader.suites
        self.split_of: dict[str, str] = loader.split_of
        """By its name, the split of each task that came from a suite."""
        self._loaded = [*self.entries, *loader.in_other_splits]

    @classmethod
    def of(cls, tasks: Iterable[TaskArgument]) -> "TaskSet":
        """Return the tasks as a set. One that is a set already makes no instance for it."""
        return tasks if isinstance(tasks, TaskSet) else cls(tasks)

    @classmethod
    def chosen(cls, tasks: TaskArgument | Iterable[TaskArgument], split: str | None) -> "TaskSet":
        """Return the set that a function's `tasks` and `split` name. The tasks may be a set already."""
        if isinstance(tasks, TaskSet) and split is None:
            return tasks
        return cls(tasks, split=split)

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Task: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> Task | Self:
        if isinstance(index, slice):
            return self.only(self.entries[index])
        return made(self.entries[index])

    def __iter__(self) -> Iterator[Task]:
        return map(made, self.entries)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    @cached_property
    def by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries}

    def named(self, name: str) -> Task:
        """Return the task of this name, or raise `KeyError`."""
        return made(self.by_name[name])

    def suggest(self, wrong_name: str) -> str:
        """Return the fix for a misspelt name. A family's first instance stands for all of it."""
        known = [entry.name for entry in _first_entries(self.entries)]
        return f"{suggest(wrong_name, known):.2000}"

    @property
    def is_small(self) -> bool:
        return len(self) <= MAX_SMALL_SET

    @cached_property
    def representatives(self) -> list[Task]:
        """The tasks to check before any episode. In a large set, a family's first stands for all of it."""
        if self.is_small:
            return list(self)
        return _one_of_each_family(self.entries)

    @cached_property
    def to_hide(self) -> list[Task]:
        """Tasks that between them have every file that was loaded, also of the tasks that were left out."""
        return _one_of_each_family(self._loaded)

    def only(self, entries: Iterable[Entry]) -> Self:
        """Return the set with some of its entries."""
        subset = copy.copy(self)
        subset.entries = list(entries)
        for cached in ("by_name", "representatives"):
            vars(subset).pop(cached, None)
        return subset

    def select(self, names: Sequence[str] = (), tags: Sequence[str] = ()) -> Self:
        """Return the tasks that match any of the name globs and have any of the tags.

        A glob or a tag that fits no task is taken to be misspelt, and raises `InputError`.
        """
        problems = []
        named: set[str] = set()
        for glob in names:
            matches = [name for name in self.names if fnmatchcase(name, glob)]
            if not matches:
                problems.append(Problem(f"No task is named {glob!r}.", self.suggest(glob)))
            named.update(matches)

        known_tags: set[str] = set()
        for entry in self.entries:
            known_tags.update(entry.tags)
        for tag in tags:
            if tag not in known_tags:
                problems.append(Problem(f"No task is tagged {tag!r}.", suggest(tag, sorted(known_tags))))
        if problems:
            raise InputError(*problems)

        kept = self.entries
        if names:
            kept = [entry for entry in kept if entry.name in named]
        if tags:
            kept = [entry for entry in kept if set(tags) & set(entry.tags)]
        if not kept:
            raise InputError(Problem("No task has both such a name and such a tag.", "Drop one."))
        return self.only(kept)

    def sample(self, count: int) -> Self:
        """Return the set with at most `count` tasks of each family. The choice is the same each time."""
        families: dict[str, list[str]] = {}
        for entry in self.entries:
            if entry.family is not None:
                families.setdefault(entry.family, []).append(entry.name)

        chosen: set[str] = set()
        for family, names in families.items():
            chosen.update(StableRandom(family).sample(names, min(count, len(names))))
        return self.only(entry for entry in self.entries if entry.family is None or entry.name in chosen)


class _Loader:
    """Gathers the entries of TASK arguments, and all of their problems."""

    def __init__(self, split: str | None) -> None:
        self.entries: dict[str, Entry] = {}
        self.in_other_splits: list[Entry] = []
        self.suites: list[SuiteRecord] = []
        self.split_of: dict[str, str] = {}
        self.problems: list[Problem] = []
        self._split = split

    def add(self, argument: TaskArgument) -> None:
        found: Sequence[Found] = []
        try:
            found = [argument] if isinstance(argument, Task) else resolve(os.fspath(argument))
        except InputError as error:
            self.problems += error.problems

        for each in found:
            try:
                if isinstance(each, SuiteFile):
                    self._add_suite(each)
                else:
                    self._add_entry(load_entry(each))
            except InputError as error:
                self.problems += error.problems

    def _add_suite(self, file: SuiteFile) -> None:
        suite = load_suite(file)
        suite.check_lock()
        for entry in suite.entries(self._split):
            self._add_entry(entry)
        for split, entries in suite.splits.items():
            self.split_of |= {entry.name: split for entry in entries}
        if self._split is not None:
            self.in_other_splits += suite.entries(None)
        self.suites.append(suite.record(self._split))

    def _add_entry(self, entry: Entry) -> None:
        first = self.entries.setdefault(entry.name, entry)
        if not _is_repeat(entry, first):
            what = f"has the same name as {first.location}."
            self.problems.append(Problem(what, "Rename one of them.", entry.location))


def _first_entries(entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries without any instance but the first of each family."""
    firsts: dict[object, Entry] = {}
    for entry in entries:
        firsts.setdefault(entry.maker if isinstance(entry, Instance) else id(entry), entry)
    return list(firsts.values())


def _one_of_each_family(entries: Iterable[Entry]) -> list[Task]:
    return [entry.maker.first if isinstance(entry, Instance) else entry for entry in _first_entries(entries)]


def _is_repeat(entry: Entry, first: Entry) -> bool:
    """Return whether one task was given twice. Two files are two tasks, even if they say the same."""
    if entry is first:
        return True
    if isinstance(entry, Instance) and isinstance(first, Instance):
        return entry.maker.place == first.maker.place

    task = made(entry)
    first_task = made(first)
    file = task.origin.file
    first_file = first_task.origin.file
    if file and first_file and not file.samefile(first_file):
        return False
    return task == first_task
