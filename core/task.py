"""A task is data: a prompt, an environment, a seed, expectations, limits and a reference solution."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, JsonValue, PrivateAttr

from mcpyard.changes import canonical
from mcpyard.checks import Acceptance, Allowance, CallCheck, Expectation, PythonCheck, ReplyCheck, SqlCheck
from mcpyard.documents import Document, StrictModel
from mcpyard.errors import InputError, Mistake, Where
from mcpyard.faults import Fault
from mcpyard.modules import code_used
from mcpyard.script import Script, Step
from mcpyard.seeds import Seed, load_seed
from mcpyard.server_files import seed_layout, server_digests
from mcpyard.sources import Source, source_files

DEFAULT_CLOCK = datetime(2026, 1, 1, 9, tzinfo=UTC)
GENERATED: Where = ("$generated",)
"""How the place of a mistake in a generated row starts."""


class Limits(StrictModel):
    """What the agent may use."""

    seconds: float = Field(default=300, gt=0, le=86_400, description="The agent is stopped after this long.")
    calls: int = Field(default=200, ge=0, description="Tool calls, refused ones included.")
    request_bytes: int = Field(default=2**20, ge=1024, le=4 * 2**20)
    result_bytes: int = Field(default=8 * 2**20, ge=1024, le=64 * 2**20)

    @property
    def budget_refusal(self) -> str:
        return f"The budget of {self.calls} tool calls is used up."


class Generation(StrictModel):
    """What to ask of the environment's generator."""

    size: int = Field(ge=1, le=10**7)
    seed: int = Field(default=0, description="The same number gives the same rows.")


class Task(StrictModel):
    """Get one from `load_task`."""

    format: Literal[1] = 1
    prompt: str = Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")
    environment: Source = Field(description="A bundled name, a Python file, a server, or a list of them.")
    seed: Any = Field(default={}, description="Each table's rows, or the file or folder that holds them.")
    generate: Generation | None = Field(default=None, description="Generated rows, to which `seed` adds.")
    seed_hash: str | None = Field(
        default=None, pattern=r"^[0-9a-f]{12,64}$", description="How the compiled seed's hash must start."
    )
    clock: AwareDatetime = Field(default=DEFAULT_CLOCK, description="The time at which an episode starts.")
    tags: list[str] = []
    tools: list[str] | None = Field(
        default=None, description="The only tools that the agent may see and call."
    )
    limits: Limits = Limits()
    faults: list[Fault] = Field(default=[], description="What the gateway does to disturb calls.")
    expect: list[Expectation] = []
    allow: list[Allowance] = []
    reply: list[ReplyCheck] = []
    calls: list[CallCheck] = []
    sql: list[SqlCheck] = []
    python: list[PythonCheck] = []
    partial_credit: bool = Field(default=False, description="Score the share of checks that pass, by weight.")
    accept: list[Acceptance] = []
    solution: list[Step] | None = None
    solution_reply: JsonValue = None

    _document: Document = PrivateAttr()

    @classmethod
    def of(cls, document: Document) -> Self:
        task = document.parse(cls)
        task._document = document
        return task

    @property
    def document(self) -> Document:
        return self._document

    @property
    def location(self) -> str:
        """Where the task is, for an error message."""
        return str(self._document.path)

    def line(self, where: Where) -> int | None:
        """Return the line of a place in the task's file."""
        return self._document.line(where)

    def error(self, mistakes: Iterable[Mistake]) -> InputError:
        """Return an error that names the file and line of each mistake."""
        return self._document.error(mistakes)

    @property
    def environment_kind(self) -> str:
        """Which kind of deployment starts its environment: "own", "server" or "composite"."""
        if isinstance(self.environment, str):
            return "own"
        return "composite" if isinstance(self.environment, list) else "server"

    @cached_property
    def name(self) -> str:
        return self._document.path.stem

    @property
    def script(self) -> Script | None:
        return None if self.solution is None else Script(calls=self.solution, reply=self.solution_reply)

    @property
    def folder(self) -> Path:
        return self._document.path.parent

    @property
    def environment_file(self) -> Path | None:
        source = self.own_environment
        return source if isinstance(source, Path) else None

    @cached_property
    def own_environment(self) -> str | Path | None:
        """A bundled name or a Python file. None for someone else's server, and for a list."""
        if not isinstance(name := self.environment, str):
            return None
        return (self.folder / name).resolve() if name.endswith(".py") else name

    @cached_property
    def seed_data(self) -> Seed:
        return load_seed(self._document)

    @cached_property
    def seed_recipe(self) -> dict[str, Any]:
        """What a compiled seed depends on besides the rows and the environment."""
        return {"at": self.clock.timestamp(), "generate": self.generate and self.generate.model_dump()}

    @cached_property
    def seed_name(self) -> str:
        return hashlib.sha256(canonical([self.seed_data.digest, self.seed_recipe])).hexdigest()

    def seed_error(self, mistakes: list[Mistake]) -> InputError:
        if generated := [mistake for mistake in mistakes if mistake.where[:1] == GENERATED]:
            return self._document.error({m._replace(where=("generate", *m.where[1:])): 0 for m in generated})
        return self.seed_data.error(mistakes)

    @property
    def queries(self) -> list[tuple[Where, str]]:
        """Each SQL query, with its place in the file."""
        found = [(("sql", index, "query"), check.query) for index, check in enumerate(self.sql)]
        return [*found, *((("python", i, "query"), c.query) for i, c in enumerate(self.python) if c.query)]

    @property
    def code_files(self) -> list[Path]:
        return self._code_with(self.python)

    def _code_with(self, checks: list[PythonCheck]) -> list[Path]:
        sources = source_files(self.environment, self.folder)
        programs = [(self.folder / check.file).resolve() for check in checks]
        programs += [path for path in sources if path.suffix == ".py"]
        return list(dict.fromkeys([*sources, *(used for path in programs for used in code_used(path))]))

    @property
    def files(self) -> list[Path]:
        """The task's files, none of which the agent may see."""
        return [self._document.path, *self.seed_data.files, *self.code_files]

    @cached_property
    def checksum(self) -> str:
        """Changes when the task's meaning does, and not when only its layout or comments do."""
        return self._digest(type(self).model_fields.keys() - {"seed", "accept"}, self.code_files)

    @cached_property
    def setup_checksum(self) -> str:
        """Covers only what an agent meets, and not how it is graded."""
        met = {"prompt", "environment", "generate", "clock", "tools", "limits", "faults"}
        return self._digest(met, self._code_with([]))

    def _digest(self, names: set[str], files: list[Path]) -> str:
        code = b"\0".join(path.read_bytes() for path in files)
        keys = self.model_dump(mode="json", exclude_defaults=True, include=names)
        digest = hashlib.sha256(canonical(keys) + self.seed_data.digest.encode() + code)
        for entry in seed_layout(self.environment, self.folder):
            digest.update(ascii(entry).encode())
        digest.update(b"".join(server_digests(self.environment, self.folder)))
        return digest.hexdigest()
