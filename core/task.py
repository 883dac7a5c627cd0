"""A task is a value: a prompt, an environment, a seed, expectations, limits and a reference solution."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationError

from mcpyard.changes import canonical
from mcpyard.check_mistakes import static_mistakes
from mcpyard.checks import Expectation
from mcpyard.documents import Document, validation_mistakes
from mcpyard.errors import InputError, Mistake, Mistakes, Where
from mcpyard.frozen import freeze_fields
from mcpyard.listings import one_load
from mcpyard.manifest import Manifest
from mcpyard.object_sources import BenchmarkSource
from mcpyard.origins import Origin, origin_in_memory
from mcpyard.plain_values import plain_keys
from mcpyard.seeds import Seed, load_seed
from mcpyard.task_keys import DEFAULT_CLOCK, DEFAULT_NAME, Limits, TaskKeys

__all__ = ["DEFAULT_CLOCK", "GENERATED", "Limits", "Task"]

GENERATED: Where = ("$generated",)
"""How the place of a mistake in a generated row starts."""

_SETUP_KEYS = {
    "prompt",
    "environment",
    "generate",
    "clock",
    "tools",
    "limits",
    "faults",
    "user",
    "event",
    "wait",
}
_CHECKSUM_KEYS = TaskKeys.model_fields.keys() - {"name", "family", "seed", "accept"}


class Task(TaskKeys):
    """A task. Load one with `load_task`, or make one from a `name` and a task file's keys."""

    _origin: Origin = PrivateAttr()

    def __init__(self, origin: Origin | None = None, /, **keys: Any) -> None:
        """Raise `InputError` with each mistake that shows without starting the environment.

        Relative paths start at the working folder. Only loaders pass an `origin`, with keys that are plain.
        """
        name = keys.get("name", DEFAULT_NAME)
        made_in_memory = origin is None
        origin = origin or origin_in_memory()
        try:
            if made_in_memory:
                keys = plain_keys(keys, origin.folder)
            super().__init__(**keys)
        except Mistakes as mistakes:
            raise origin.error(name, mistakes.found) from None
        except ValidationError as error:
            raise origin.error(name, validation_mistakes(error)) from None

        freeze_fields(self)
        self._origin = origin
        try:
            with one_load():
                self._check_and_list_files()
        except OSError as error:
            what = f"{error.filename!r:.200} can't be read: {error.strerror}."
            raise self.error([Mistake((), what, "Check the path and its permissions.")]) from None

    def _check_and_list_files(self) -> None:
        """Run the static checks, and read the seed and the manifest from the files as they are now."""
        problems = list(self.error(static_mistakes(self, self.folder)).problems)
        try:
            _ = self.seed_data
        except InputError as error:
            problems += error.problems
        if problems:
            raise InputError(*problems)
        _ = self.manifest

    @classmethod
    def of(cls, document: Document) -> Self:
        """Return the task in a file. Its name is the file's stem."""
        if not isinstance(document.data, dict):
            raise document.error([Mistake((), "not a task.", "Give a table with a `prompt`.")])
        if "name" in document.data:
            what = "a task file is named by its stem."
            raise document.error([Mistake(("name",), what, "Remove the key, and rename the file.")])
        return cls(Origin(document), name=document.path.stem, **document.data)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a new task with some keys replaced. It is checked afresh, and is always a deep copy.

        The copy keeps the origin, so its relative paths start at the same folder.
        """
        try:
            changed = plain_keys(update or {}, self.folder)
        except Mistakes as mistakes:
            raise self.error(mistakes.found) from None
        origin = replace(self._origin, changed_keys=self._origin.changed_keys.union(changed))
        return type(self)(origin, **(self.given_keys() | changed))

    def with_derived_expectations(self, expectations: Iterable[Expectation]) -> Self:
        """Return this task with the expectations that `expect_solution` stands for, and the same checksum."""
        _ = self.checksum
        of_named_scores = [each for each in self.expect if each.score is not None]
        twin = super().__copy__()
        vars(twin)["expect"] = [*expectations, *of_named_scores]
        return twin

    def given_keys(self) -> dict[str, Any]:
        """Return the keys that the task was made from, as plain values."""
        return self.model_dump(by_alias=True, exclude_unset=True)

    def __copy__(self) -> Self:
        return self.model_copy()

    def __eq__(self, other: object) -> bool:
        """Return whether two tasks have the same name and meaning, wherever each came from."""
        if not isinstance(other, Task):
            return NotImplemented
        return (self.name, self.accept, self.checksum) == (other.name, other.accept, other.checksum)

    def __hash__(self) -> int:
        return hash((self.name, self.prompt))

    @property
    def origin(self) -> Origin:
        """Where the task came from."""
        return self._origin

    @property
    def folder(self) -> Path:
        """The folder that the task's relative paths start at."""
        return self._origin.folder

    @property
    def location(self) -> str:
        """Where the task is, for an error message: its file, or else its name."""
        return self._origin.location(self.name)

    def line(self, where: Where) -> int | None:
        """Return the line of a place in the task's file, or None if it has no file."""
        return self._origin.line(where)

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that says where in the task each mistake is."""
        return self._origin.error(self.name, mistakes)

    @cached_property
    def own_environment(self) -> str | Path | None:
        """A bundled name or a Python file. None for someone else's server, and for a list."""
        if not isinstance(self.environment, str):
            return None
        if self.environment.endswith(".py"):
            return self.manifest.environments[self.environment].file
        return self.environment

    @property
    def environment_file(self) -> Path | None:
        """The environment's Python file, if that is what the task names."""
        source = self.own_environment
        return source if isinstance(source, Path) else None

    @cached_property
    def seed_data(self) -> Seed:
        """The rows that the task holds or names."""
        return load_seed(self.seed, self._origin, self.name)

    @cached_property
    def seed_recipe(self) -> dict[str, Any]:
        """What a compiled seed depends on besides the rows and the environment."""
        generate = None if self.generate is None else self.generate.model_dump()
        return {"at": self.clock.timestamp(), "generate": generate}

    @cached_property
    def seed_name(self) -> str:
        """A cache key, which tasks share if one environment compiles their seeds alike."""
        return hashlib.sha256(canonical([self.seed_data.digest, self.seed_recipe])).hexdigest()

    def seed_error(self, mistakes: list[Mistake]) -> InputError:
        """Return an error for the mistakes that compiling found, in generated rows or else in the seed."""
        generated = []
        for where, what, fix in mistakes:
            if where[:1] == GENERATED:
                generated.append(Mistake(("generate", *where[1:]), what, fix))
        if generated:
            return self.error(dict.fromkeys(generated))
        return self.seed_data.error(mistakes)

    @cached_property
    def manifest(self) -> Manifest:
        """The list of the task's files."""
        return Manifest.of(self, self._origin, self.seed_data.files)

    @property
    def files(self) -> list[Path]:
        """The task's files, none of which the agent may see."""
        return self.manifest.files

    @property
    def code_files(self) -> list[Path]:
        """The files of the environment and the checks, with what they import and their data files."""
        return list(self.manifest.code_files)

    @cached_property
    def checksum(self) -> str:
        """A hash of the task's meaning. Its name, layout and comments are no part of that."""
        return self._digest(_CHECKSUM_KEYS, self.manifest.code_files)

    @cached_property
    def setup_checksum(self) -> str:
        """A hash of only what an agent meets, and not of how it is graded."""
        return self._digest(_SETUP_KEYS, self.manifest.setup_files)

    def _digest(self, names: set[str], files: Iterable[Path]) -> str:
        """Hash some keys, the seed and some files. Saved runs hold these hashes, so the recipe is fixed."""
        keys = self.model_dump(mode="json", exclude_defaults=True, include=names)
        keys["prompt"] = self.full_prompt
        if isinstance(self.environment, BenchmarkSource):
            keys["environment"] = self.environment.hashed_keys(with_grader=names is not _SETUP_KEYS)
        if names is _SETUP_KEYS:  # The agent never meets the limit on checks.
            keys.get("limits", {}).pop("check_seconds", None)
            if keys.get("limits") == {}:
                del keys["limits"]
            if self.is_conversation:
                keys["turn"] = [turn.model_dump(include={"say", "tools"}) for _, turn in self.turns]

        digest = hashlib.sha256(canonical(keys))
        digest.update(self.seed_data.digest.encode())
        digest.update(b"\0".join(map(self.manifest.hashed_bytes, files)))
        digest.update(self.manifest.server_fingerprint)
        return digest.hexdigest()
