"""What a TASK argument names. Only `resolve` decides that, and a new form goes into one of its tables."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from mcpyard.documents import Document
from mcpyard.errors import InputError, Problem, suggest
from mcpyard.family_files import Instance, bundled_family_files, load_families
from mcpyard.listings import cached_for_one_load
from mcpyard.object_sources import benchmark_adapters
from mcpyard.packages import package_folder
from mcpyard.suite_files import SUITE_FILE, SuiteFile, git_suite, is_suite, package_suite
from mcpyard.task import Task
from mcpyard.task_lines import load_task_lines

BUNDLED_TASKS = package_folder("tasks")
BUNDLED_SUITE = "families"
_NOT_TASKS = {"pyproject.toml", "mcpyard.toml", "ruff.toml", "uv.toml"}

Entry = Task | Instance
"""A task, or what can make one."""
Found = Entry | Document | Path | SuiteFile
"""A `Document` is a task file, and a `Path` is one that has not been read yet."""


def made(entry: Entry) -> Task:
    """Return an entry's task, making it if need be. That can raise `InputError`."""
    return entry.make() if isinstance(entry, Instance) else entry


def _instances_in(path: Path) -> list[Instance]:
    instances = []
    for family in load_families(path):
        instances += family.instances
    return instances


_COLLECTIONS: dict[str, Callable[[Path], Sequence[Entry]]] = {".jsonl": load_task_lines, ".py": _instances_in}
"""By its suffix, how to read a file that holds many tasks. `FILE:NAME` names one of them, or one family."""

_PREFIXES: dict[str, Callable[[str], Sequence[Found]]] = {"git+": git_suite, "package:": package_suite}
"""By how it starts, how to resolve an argument that is no path. The function gets the rest of it."""

_BENCHMARK_LOADER = "mcpyard.bridges.objects.loading:load_benchmark"
"""It starts a sandbox, which is beyond this package, so it is found by name."""


def resolve(argument: str, folder: Path = Path()) -> Sequence[Found]:
    """Return what one TASK argument names, or raise `InputError`. A path, from `folder`, comes first."""
    path = folder / argument
    if _exists(path.is_file):
        return _in_file(path)
    is_folder = _exists(path.is_dir)
    if is_folder and (found := _in_folder(path)):
        return found

    for prefix, find in _PREFIXES.items():
        if argument.startswith(prefix):
            return find(argument.removeprefix(prefix))
    if names_benchmark(argument):
        load: Callable[[str], list[Task]] = resolve_name(_BENCHMARK_LOADER)
        return load(argument)
    if found := _in_collection(argument, folder) or find_bundled(argument):
        return found

    if is_folder:
        raise InputError(Problem("holds no .toml task.", "Name the folder that the tasks are in.", argument))
    looks_like_a_path = bool(path.suffix) or len(Path(argument).parts) > 1
    fix = "Check the path." if looks_like_a_path else _suggest_bundled(argument)
    raise InputError(Problem("no such task file, folder or bundled task.", fix, argument))


def names_benchmark(argument: str) -> bool:
    """Return whether an argument has the form `ADAPTER:PART`, with the name of an installed adapter."""
    adapter, colon, _ = argument.partition(":")
    return bool(colon) and adapter in benchmark_adapters()


def find_bundled(name: str) -> Sequence[Found]:
    """Return what a bundled name stands for, or nothing if it is none."""
    if name == BUNDLED_SUITE:
        return [SuiteFile.read(BUNDLED_TASKS / f"{BUNDLED_SUITE}.toml")]
    files = bundled_tasks()
    if name in files:
        return files[name]
    return _bundled_instances(None).get(name, [])


def bundled_tasks() -> dict[str, list[Path]]:
    """Return the files that the name of each bundled task file, and of each folder of them, stands for."""
    return _task_files_under(BUNDLED_TASKS)


@cached_for_one_load
def _task_files_under(folder: Path) -> dict[str, list[Path]]:
    bundled: dict[str, list[Path]] = {}
    for file in sorted(folder.glob("*/*.toml")):
        bundled[file.stem] = [file]
        bundled.setdefault(file.parent.name, []).append(file)
    return bundled


def _exists(test: Callable[[], bool]) -> bool:
    """Return a test's result for a path. An argument that is too long for a path is none."""
    try:
        return test()
    except OSError:
        return False


def _in_file(path: Path) -> Sequence[Found]:
    if read := _COLLECTIONS.get(path.suffix.lower()):
        return read(path)
    document = Document.read(path)
    if is_suite(document):
        return [SuiteFile.of(document)]
    return [document]


def _in_folder(folder: Path) -> Sequence[Found]:
    """Return a folder's suite if it has one, and otherwise its task files."""
    if (folder / SUITE_FILE).is_file():
        document = Document.read(folder / SUITE_FILE)
        if is_suite(document):
            return [SuiteFile.of(document)]
    return task_files_in(folder)


def is_task_file_name(name: str) -> bool:
    """Return whether a TOML file of this name can be a task of its folder."""
    return name not in (*_NOT_TASKS, SUITE_FILE)


def task_files_in(folder: Path) -> list[Document | Path]:
    """Return every TOML file in a folder, except suites, those of other tools and a task's seed."""
    visible = (path for path in folder.glob("[!.]*") if path.name not in _NOT_TASKS)
    paths = sorted(path for path in visible if path.suffix.lower() == ".toml")
    files: dict[Path, Document | Path] = {path: path for path in paths}

    not_tasks = set()
    for path in paths:
        with suppress(InputError):  # Loading it reports the problem.
            document = Document.read(path)
            files[path] = document
            if is_suite(document):
                not_tasks.add(path)
            if isinstance(document.data.get("seed"), str):
                not_tasks.add(folder / document.data["seed"])
    return [file for path, file in files.items() if path not in not_tasks]


def _in_collection(argument: str, folder: Path) -> Sequence[Found]:
    """Return what `FILE:NAME` names, or nothing if the argument has another form."""
    for suffix in _COLLECTIONS:
        end = argument.lower().rfind(f"{suffix}:") + len(suffix)
        path = folder / argument[:end]
        if end < len(suffix) or not _exists(path.is_file):
            continue

        name = argument[end + 1 :]
        named = _named_in(path)
        if name not in named:
            raise InputError(Problem(f"has no task or family {name!r}.", _suggest(name, named), str(path)))
        return named[name]
    return []


@cached_for_one_load
def _named_in(path: Path) -> dict[str, list[Entry]]:
    return _by_name(_COLLECTIONS[path.suffix.lower()](path))


@cached_for_one_load
def _bundled_instances(_: None) -> dict[str, list[Entry]]:
    instances = []
    for path in bundled_family_files():
        instances += _instances_in(path)
    return _by_name(instances)


def _by_name(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Return what the name of each task and family stands for. A task's name comes first."""
    tasks = {}
    families: dict[str, list[Entry]] = {}
    for entry in entries:
        tasks[entry.name] = [entry]
        if entry.family is not None:
            families.setdefault(entry.family, []).append(entry)
    return families | tasks


def _suggest(name: str, named: dict[str, list[Entry]], others: Iterable[str] = ()) -> str:
    """Return the fix for a wrong name. It doesn't list a family's instances."""
    members = named.get(name.rpartition("-")[0], [])
    if len(members) > 1:
        return f"That family's tasks are {members[0].name} to {members[-1].name}."
    known = dict.fromkeys(entries[0].family or entries[0].name for entries in named.values())
    return f"{suggest(name, [*others, *known]):.2000}"


def _suggest_bundled(name: str) -> str:
    return _suggest(name, _bundled_instances(None), [*bundled_tasks(), BUNDLED_SUITE])
