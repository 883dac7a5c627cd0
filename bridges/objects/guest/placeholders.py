"""Keep a benchmark from importing packages that only its own agents use, such as the clients of models.

Those take seconds to import, and could do nothing in a sandbox that has no network.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _PlaceholderType(type):
    """The type of a placeholder, which can be subclassed, subscripted, called and asked for anything."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _placeholder(name)

    def __getitem__(cls, item: Any) -> Any:
        return cls


def _placeholder(name: str) -> type:
    return _PlaceholderType(name, (), {"__init__": lambda self, *args, **kwargs: None})


class _PlaceholderModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _placeholder(name)


class _PlaceholderFinder:
    def __init__(self, packages: Sequence[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._packages:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _PlaceholderModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing, as a placeholder has no code."""


def leave_out(*packages: str) -> None:
    """From now on, importing one of these packages gives placeholders, whether or not it is installed."""
    sys.meta_path.insert(0, _PlaceholderFinder(packages))
