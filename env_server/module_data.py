"""Take a snapshot of the data in an environment's modules, to see whether calls change any of it."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from pathlib import Path
from random import Random
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

_MAX_DEPTH = 30


def module_data(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the data in each variable of each loaded module in a folder, by the file's name there.

    The inside of a `functools` cache is left out. Only an experiment can tell whether that is sound.
    """
    files: dict[str, ModuleType] = {}
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.startswith(f"{folder}/"):
            files[file.removeprefix(f"{folder}/")] = module

    copier = _DataCopier({module.__name__ for module in files.values()})
    return {file: copier.attributes(module, depth=0) for file, module in files.items()}


def changed_variables(before: dict[str, dict[str, Any]], after: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Yield "NAME in FILE" for each variable that differs. A module that was imported since is left out."""
    for file, variables in before.items():
        for name, value in after.get(file, {}).items():
            if name not in variables or variables[name] != value:
                yield f"{name} in {file}"


class _DataCopier:
    """Copies values as plain data that can be compared. It looks inside only what the modules define."""

    def __init__(self, module_names: set[str]) -> None:
        self._module_names = module_names
        self._seen: dict[int, Any] = {}  # The values are kept, so that no id is used again.

    def attributes(self, owner: Any, depth: int) -> dict[str, Any]:
        """Return a copy of the attributes of a module, a class, a function or an instance."""
        values = dict(getattr(owner, "__dict__", {}))
        for name in getattr(type(owner), "__slots__", ()):
            values[name] = getattr(owner, name, None)

        copies = {}
        for name, value in values.items():
            belongs_to_python = name.startswith("_") and name.endswith("_")
            is_cached = isinstance(getattr(type(owner), name, None), cached_property)
            if not (belongs_to_python or is_cached or isinstance(value, ModuleType)):
                copies[name] = self._copy(value, depth + 1)
        return copies

    def _copy(self, value: Any, depth: int) -> Any:
        if value is None or isinstance(value, str | bytes):
            return value
        if isinstance(value, int | float):
            return repr(value)  # NaN is not equal to itself.
        if depth > _MAX_DEPTH or id(value) in self._seen:
            return id(value)

        self._seen[id(value)] = value
        if isinstance(value, Mapping):
            return [(self._copy(key, depth + 1), self._copy(value[key], depth + 1)) for key in list(value)]
        if isinstance(value, list | tuple | deque | Set):
            return [self._copy(inner, depth + 1) for inner in value]
        if isinstance(value, Random):
            return value.getstate() if type(value) is Random else None
        return self._copy_object(value, depth)

    def _copy_object(self, value: Any, depth: int) -> Any:
        if _home_module(value) not in self._module_names and not isinstance(value, SimpleNamespace):
            return _description(value)
        if not isinstance(value, FunctionType):
            return self.attributes(value, depth)

        kept = [value.__defaults__, value.__kwdefaults__, _closure(value)]
        return self.attributes(value, depth), self._copy(kept, depth + 1)


def _home_module(value: Any) -> str | None:
    """Return the name of the module whose code defines a function, a class or an instance's class."""
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__")  # A library's wrapper copies `__module__`, but not this.
    if isinstance(value, type):
        return value.__module__
    return type(value).__module__


def _closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            values.append(None)
    return values


def _description(value: Any) -> str:
    """Return what a library's object says about itself. An `itertools.count`, for one, gives its number."""
    try:
        return repr(value)
    except Exception:
        return type(value).__name__
