"""Load the families of a Python file, and make their instances on demand."""

import hashlib
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from mcpyard.deadline import Timer, TooSlow
from mcpyard.documents import Document, read_text
from mcpyard.errors import InputError, Mistake, Problem, printable
from mcpyard.families import Family
from mcpyard.family_source import package_imports
from mcpyard.listings import cached_for_one_load, list_program, one_load
from mcpyard.origins import Origin, Part, default_origin
from mcpyard.packages import package_folder
from mcpyard.stable_random import StableRandom
from mcpyard.task import Task
from mcpyard.user_code import UserPackage, line_in, without_package_names

T = TypeVar("T")

BUNDLED_FAMILIES = package_folder("tasks") / "families"
MAKE_SECONDS = 60.0
_KEYS_FROM_THE_FAMILY = ("name", "family", "tags")


class FamilyFile:
    """A Python file that has been run. Its modules stay loaded for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.origin = Origin(Document(path, "", None))
        self.file = path.resolve()
        read_text(path)  # It refuses a file that is unreadable or too large.

        package = UserPackage(self.file)
        weakref.finalize(self, package.close)
        module = self.call(package.run, "failed at import")
        values = vars(module).values()
        self.families = list(dict.fromkeys(value for value in values if isinstance(value, Family)))
        if not self.families:
            fix = "Put `@family(count=...)` above a function that returns a Task, or name a task file."
            raise InputError(Problem("defines no family of tasks.", fix, str(path)))

        self.files = _files_of(self.file)
        digest = hashlib.sha256()
        for file in self.files:
            digest.update(hashlib.sha256(file.read_bytes()).digest())
        self.digest = digest.hexdigest()

    def call(self, work: Callable[[], T], failure: str) -> T:
        """Run some of the file's code, and turn whatever it raises into an `InputError` with a line."""
        shown_as = str(self.path)
        try:
            return work()
        except InputError as error:
            problems = []
            for problem in error.problems:
                if problem.file in ("", shown_as):
                    problems.append(problem._replace(file=shown_as, line=line_in(self.file, error)))
                else:
                    problems.append(problem)
            raise InputError(*problems) from None
        except (Exception, SystemExit, TooSlow) as error:
            what = printable(without_package_names(f"{failure}: {type(error).__name__}: {error}."))
            raise InputError(Problem(what, "Correct it.", shown_as, line_in(self.file, error))) from error


class LoadedFamily:
    """A family together with its file."""

    def __init__(self, family: Family, file: FamilyFile) -> None:
        self.name = family.name
        self.tags = family.tags
        self.instances = [Instance(self, f"{self.name}-{number:04}") for number in range(1, family.count + 1)]
        self._function = family.function
        self._file = file

    @cached_property
    def first(self) -> Task:
        """The first instance. It stands for the others wherever a task's files are needed."""
        return self._make(self.instances[0].name)

    @cached_property
    def digest(self) -> str:
        """A hash of all that the instances are made from: the family's code, and its tasks' files."""
        return hashlib.sha256(f"{self._file.digest} {self.first.checksum}".encode()).hexdigest()

    @property
    def location(self) -> str:
        return f"{self._file.path}:{self.name}"

    @property
    def place(self) -> tuple[Path, int]:
        """The family's file and line, which tell it from another family of the same name."""
        code = getattr(self._function, "__code__", None)
        return self._file.file, code.co_firstlineno if code else 1

    def make(self, name: str) -> Task:
        """Return the instance of this name, or raise `InputError`."""
        if name == self.first.name:
            return self.first

        # Agents start before most instances exist, so no instance may bring a file that was not hidden.
        task = self._make(name)
        for path in _paths(task) - _paths(self.first):
            what = f"it uses {path.name}, which {self.first.name} doesn't."
            raise task.error(
                [Mistake((), what, "Use the same files in every instance, or split the family.")]
            )
        return task

    def _make(self, name: str) -> Task:
        _, line = self.place
        part = Part(name, line, self._file.files)
        origin = self._file.origin.of_part(part)

        work = partial(Timer(MAKE_SECONDS, "it").run, partial(self._function, StableRandom(name)))
        with one_load(), default_origin(origin):
            made = self._file.call(work, f"making {name} failed")
            if not isinstance(made, Task):
                what = f"the function returned {made!r:.60}."
                raise origin.error(name, [Mistake((), what, "Return a Task.")])

            keys = made.given_keys()
            for key in _KEYS_FROM_THE_FAMILY:
                if key in keys and made.origin is origin:
                    fix = "Remove the key. `@family` takes `name` and `tags`."
                    raise origin.error(name, [Mistake((key,), "an instance gets this from its family.", fix)])
            return Task(origin, **(keys | {"name": name, "family": self.name, "tags": list(self.tags)}))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the family as its place, because a function from a user's file can't be pickled."""
        return _load_again, (self._file.path, self.name)


@dataclass(frozen=True, slots=True)
class Instance:
    """One task of a family that has not been made yet."""

    maker: LoadedFamily
    name: str

    @property
    def family(self) -> str:
        return self.maker.name

    @property
    def tags(self) -> tuple[str, ...]:
        return self.maker.tags

    @property
    def location(self) -> str:
        return self.maker.location

    def make(self) -> Task:
        """Return the task, or raise `InputError`."""
        return self.maker.make(self.name)


@cached_for_one_load
def load_families(path: Path) -> list[LoadedFamily]:
    """Run a Python file, and return its families. Raise `InputError` if that fails or there are none."""
    file = FamilyFile(path)
    return [LoadedFamily(family, file) for family in file.families]


def bundled_family_files() -> list[Path]:
    """Return the files of the families that come with mcpyard."""
    return sorted(BUNDLED_FAMILIES.glob("[!_.]*.py"))


def _files_of(file: Path) -> tuple[Path, ...]:
    """Return a family's file, what it imports from its folder and from its package, and their data."""
    if file.parent == BUNDLED_FAMILIES.resolve():  # These import their helpers as part of mcpyard.
        return (file, *sorted(file.parent.glob("_*.py")))

    files: dict[Path, None] = {}
    modules = [file]
    for module in modules:
        program = list_program(module)
        files |= dict.fromkeys([*program.used, *program.data])
        for path in [*program.used, *package_imports(module)]:
            if path.suffix == ".py" and path not in modules:
                modules.append(path)
    return tuple(files)


def _load_again(path: Path, name: str) -> LoadedFamily:
    for family in load_families(path):
        if family.name == name:
            return family
    raise InputError(Problem(f"no longer defines {name!r}.", "Run the command again.", str(path)))


def _paths(task: Task) -> set[Path]:
    return {*task.manifest.files, *task.manifest.server_paths}
