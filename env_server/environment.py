"""An environment is a SQLite schema and typed Python tools."""

import copy
import weakref
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any, TypeVar, overload

from mcpyard.catalog import Catalog
from mcpyard.changes import Row
from mcpyard.deadline import TooSlow
from mcpyard.env_server.schema import Schema
from mcpyard.env_server.tools import Tool
from mcpyard.errors import InputError, Problem, printable, suggest
from mcpyard.sources import bundled_environments
from mcpyard.user_code import BUNDLED_PACKAGE, UserPackage, line_in, without_package_names

Function = TypeVar("Function", bound=Callable[..., Any])
Generator = Callable[[int, Random], Iterable[tuple[str, Row]]]

_OFFENDING_ROWS_SHOWN = 3


class Environment:
    """A schema, the tools that work on it, and optionally a generator of seeds."""

    def __init__(self, name: str, *, schema: str, instructions: str | None = None) -> None:
        self.name = name
        self.schema = Schema(schema)
        self.instructions = instructions
        self.tools: dict[str, Tool] = {}
        self.hidden: set[str] = set()
        self.invariants: dict[str, str] = {}
        self.generate: Generator | None = None
        self._catalog: Catalog | None = None

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        destructive: bool = True,
        keyed: bool = False,
        hidden: bool = False,
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        read_only: bool = False,
        destructive: bool = True,
        keyed: bool = False,
        hidden: bool = False,
    ) -> Function | Callable[[Function], Function]:
        """Register a tool. Its docstring and type hints become its description and schemas.

        `read_only` is enforced. `destructive=False` tells clients that the tool only adds.
        `keyed` gives it an optional `idempotency_key`, with which a client can safely repeat a call.
        `hidden` keeps it from every agent, so that only a task's user and events can call it.
        """

        def register(function: Function) -> Function:
            tool_name = name or function.__name__
            if tool_name in self.tools:
                raise InputError(Problem(f"two tools are called {tool_name!r}.", "Rename one of them."))
            self.tools[tool_name] = Tool(
                function, name=tool_name, read_only=read_only, destructive=destructive, keyed=keyed
            )
            if hidden:
                self.hidden.add(tool_name)
            self._catalog = None
            return function

        if function is None:
            return register
        return register(function)

    def generator(self, function: Generator, /) -> Generator:
        """Register the generator of seeds. Given a size and a `Random`, it yields (table, row)."""
        self.generate = function
        return function

    def invariant(self, name: str, query: str) -> None:
        """Declare a rule that every state keeps, as a SELECT of the rows that break it.

        `mcpyard check` tests the rule on the seed and after every call. Episodes don't pay for it.
        """
        if name in self.invariants:
            raise InputError(Problem(f"two invariants are called {name!r}.", "Rename one of them."))

        statement = query.strip().removesuffix(";")
        if mistake := self.schema.query_mistake(statement):
            fix = "Give one SELECT of the rows that break it."
            raise InputError(Problem(f"the query of the invariant {name!r} is wrong: {mistake}", fix))

        # The line breaks keep a comment at the query's end from swallowing the parenthesis.
        self.invariants[name] = f"SELECT * FROM (\n{statement}\n) LIMIT {_OFFENDING_ROWS_SHOWN}"
        self._catalog = None

    @property
    def catalog(self) -> Catalog:
        """The names that a task may use: tables, columns and tools."""
        if self._catalog is None:
            tables = self.schema.tables.values()
            self._catalog = Catalog(
                name=self.name,
                tables={table.name: list(table.columns) for table in tables},
                tools={name: tool.listing for name, tool in self.tools.items() if name not in self.hidden},
                hidden_tools={name: self.tools[name].listing for name in sorted(self.hidden)},
                invariants=dict(self.invariants),
            )
        return self._catalog


def load_environment(source: str | Path, shown_as: str = "") -> Environment:
    """Import a bundled environment by name, or run a Python file that defines one. Raise `InputError`."""
    if str(source).endswith(".py"):
        path = Path(source)
        return _load_file(path, shown_as or path.name)

    names = bundled_environments()
    if source not in names:
        raise InputError(Problem(f"There is no bundled environment {source!r}.", suggest(str(source), names)))
    return _defined_in(import_module(f"{BUNDLED_PACKAGE}.{source}"), str(source))


def _load_file(path: Path, shown_as: str) -> Environment:
    """Return a file's environment. Its modules stay loaded while it is in use, as a tool may import more."""
    package = UserPackage(path)
    try:
        defined = _defined_in(_run(package, path, shown_as), shown_as)
    except BaseException:
        package.close()
        raise

    # The loaded module keeps the original alive, so only a copy can show when the last user has gone.
    environment = copy.copy(defined)
    weakref.finalize(environment, package.close)
    return environment


def _run(package: UserPackage, path: Path, shown_as: str) -> ModuleType:
    """Run an environment's file, and turn whatever it raises into an `InputError` with a line."""
    try:
        return package.run()
    except InputError as error:
        line = line_in(path, error)
        problems = []
        for problem in error.problems:
            problems.append(problem if problem.line else problem._replace(file=shown_as, line=line))
        raise InputError(*problems) from None
    except (Exception, SystemExit, TooSlow) as error:
        what = without_package_names(f"failed at import: {type(error).__name__}: {error}.")
        raise InputError(Problem(printable(what), "Correct it.", shown_as, line_in(path, error))) from error


def _defined_in(module: ModuleType, shown_as: str) -> Environment:
    found = {value for value in vars(module).values() if isinstance(value, Environment)}
    if len(found) != 1:
        fix = "Define exactly one, as in `env = Environment(...)`."
        raise InputError(Problem(f"defines {len(found)} environments.", fix, shown_as))
    return found.pop()
