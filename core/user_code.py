"""Run a user's Python file, which may import the modules and packages beside it: its neighbours.

Each run gets a package of its own, such as `mcpyard_code_7`, and `import helper` there means
`import mcpyard_code_7.helper`. `sys.path` is never changed, and no neighbour is in `sys.modules` under its
plain name. So runs share no module with each other or with the program around them, on any thread.
"""

import builtins
import importlib
import itertools
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from mcpyard.deadline import run_import
from mcpyard.packages import package_folder

BUNDLED_PACKAGE = "mcpyard.env_server.bundled"
_BUNDLED_COPY = "mcpyard_bundled"
"""The name of a run's own copy of the bundled environments, to which the file may add tools."""

_PREFIX = "mcpyard_code_"
_numbers = itertools.count(1)
_open_packages: dict[str, "UserPackage"] = {}


class UserPackage(Loader):
    """One run of a file, with the neighbours that it imports. Its modules stay loaded until `close`."""

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()
        self._name = f"{_PREFIX}{next(_numbers)}"
        self._module_names = [self._name]
        self._builtins = vars(builtins) | {"__import__": self._import}

        package = ModuleType(self._name)
        package.__path__ = [str(self._file.parent)]
        sys.modules[self._name] = package
        _open_packages[self._name] = self

    def run(self) -> ModuleType:
        """Run the file as it is now, and return its module."""
        module = ModuleType(f"{self._name}.mcpyard_file_{self._file.stem}")
        module.__file__ = str(self._file)
        module.__package__ = ""
        # Dataclasses and pydantic look a class's module up by name.
        self._module_names.append(module.__name__)
        sys.modules[module.__name__] = module
        run_import(partial(self.exec_module, module))
        return module

    def close(self) -> None:
        """Unload the modules."""
        _open_packages.pop(self._name, None)
        for name in self._module_names:
            sys.modules.pop(name, None)

    def find_spec(self, name: str, folders: Sequence[str]) -> ModuleSpec | None:
        """Return the spec of one of this package's modules, or None if it has no source file."""
        self._module_names.append(name)
        last_name = name.rpartition(".")[2]
        if last_name == _BUNDLED_COPY:
            source = _find_source([package_folder("env_server")], "bundled")
        else:
            source = _find_source(folders, last_name)
        if source is None:
            return None

        subfolders = [str(source.parent)] if source.name == "__init__.py" else None
        return spec_from_file_location(name, source, loader=self, submodule_search_locations=subfolders)

    def exec_module(self, module: ModuleType) -> None:
        """Run a module's source, with this package's `__import__`. Bytecode on disk could be stale."""
        file = str(module.__file__)
        namespace = vars(module)
        namespace["__builtins__"] = self._builtins
        exec(_compile(Path(file).read_bytes(), file), namespace)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Carry out an `import` statement in one of this package's modules."""
        if level > 0:
            return run_import(partial(builtins.__import__, name, globals, locals, fromlist, level))

        module = run_import(partial(builtins.__import__, self._real_name(name), globals, locals, fromlist))
        if not fromlist:  # `import a.b` binds `a`.
            module = self._import_module(name.partition(".")[0])
        if module is importlib:
            return self._importlib()
        return module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if package is not None:
            package = self._real_name(package)
        return run_import(partial(importlib.import_module, self._real_name(name), package))

    def _importlib(self) -> ModuleType:
        """Return a stand-in for `importlib`, whose `import_module` finds neighbours too."""
        stand_in = ModuleType("importlib")
        vars(stand_in).update(import_module=self._import_module, __getattr__=partial(getattr, importlib))
        return stand_in

    def _real_name(self, name: str) -> str:
        """Return the name in `sys.modules` of the module that the user's code calls `name`."""
        if name.startswith(f"{BUNDLED_PACKAGE}."):
            return name.replace(BUNDLED_PACKAGE, f"{self._name}.{_BUNDLED_COPY}", 1)
        if self._is_neighbour(name.partition(".")[0]):
            return f"{self._name}.{name}"
        return name

    def _is_neighbour(self, name: str) -> bool:
        if name in ("", "mcpyard"):
            return False
        # As in any Python program, a file can't hide a standard module that is already imported.
        if name in sys.stdlib_module_names and name in sys.modules:
            return False
        return _find_source([self._file.parent], name) is not None


class _UserPackageFinder(MetaPathFinder):
    """Hands the import of a module inside a `UserPackage` to that package, and leaves all others alone."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = _open_packages.get(fullname.partition(".")[0])
        if package is None or path is None:
            return None
        return package.find_spec(fullname, path)


sys.meta_path.insert(0, _UserPackageFinder())


def without_package_names(text: str) -> str:
    """Return text with modules called as the user calls them. A package's number differs from run to run."""
    return re.sub(rf"{_PREFIX}\d+\.", "", text)


def line_in(file: Path, error: BaseException) -> int | None:
    """Return the last line of a user's file that an error passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for name, line in reversed(places):
        if Path(name) == file.resolve():
            return line
    return None


def _find_source(folders: Sequence[str | Path], name: str) -> Path | None:
    """Return the source file of a package or module in one of some folders."""
    for folder in folders:
        for source in (Path(folder, name, "__init__.py"), Path(folder, f"{name}.py")):
            if source.is_file():
                return source
    return None


@lru_cache(256)
def _compile(source: bytes, file: str) -> CodeType:
    """Compile a module. The result is cached, because a check's file is run again for every episode."""
    return compile(source, file, "exec", dont_inherit=True)
