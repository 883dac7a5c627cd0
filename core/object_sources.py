"""The two forms of a task's `environment` whose state is Python objects: a file, and a benchmark's task."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from mcpyard.documents import StrictModel
from mcpyard.errors import Mistake, suggest
from mcpyard.listings import is_file

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BENCHMARK_ENTRY_POINTS = "mcpyard.benchmarks"


class ObjectSource(StrictModel):
    """What both forms have."""

    python: str | None = Field(
        default=None, min_length=1, description="By default, the one that runs mcpyard."
    )

    def interpreter(self, folder: Path) -> Path:
        """Return the Python's path. Its links stay, since a virtual environment is found through them."""
        return Path(os.path.normpath(folder.absolute() / (self.python or sys.executable)))


class ObjectFile(ObjectSource):
    """A Python file that makes an `ObjectEnvironment`."""

    objects: str = Field(pattern=r"\.py$", description="Beside the task.")


class BenchmarkSource(ObjectSource):
    """One task of someone else's benchmark, whose own grader gives the score."""

    benchmark: str = Field(pattern=r"^[^:]+:[^:]+$", description="Such as tau2:retail.")
    task: str = Field(description="The benchmark's id for the task.")
    version: str = Field(default="", description="What was installed when the task was listed.")
    adapter_hash: str = Field(default="", description="A hash of the adapter's code and data.")
    folders: list[str] = Field(default=[], description="The benchmark's files, which no agent may see.")

    def hashed_keys(self, *, with_grader: bool) -> dict[str, str]:
        """Return what counts in a task's checksums. Where the benchmark is installed doesn't."""
        keys = {"benchmark": self.benchmark, "task": self.task, "version": self.version}
        if with_grader:
            keys["adapter_hash"] = self.adapter_hash
        return keys

    @property
    def adapter(self) -> str:
        return self.benchmark.partition(":")[0]

    @property
    def part(self) -> str:
        return self.benchmark.partition(":")[2]


@cache
def benchmark_adapters() -> dict[str, "EntryPoint"]:
    """Return the installed adapters, by the name that stands before the colon."""
    from importlib.metadata import entry_points  # It is slow to import, and most runs never need it.

    return {entry_point.name: entry_point for entry_point in entry_points(group=BENCHMARK_ENTRY_POINTS)}


def object_source_mistakes(source: ObjectSource, folder: Path) -> Iterator[Mistake]:
    """Yield each file and adapter that the source names and that isn't there."""
    if not source.interpreter(folder).is_file():
        fix = "Give its path from the task's folder, such as .venv/bin/python."
        yield Mistake(("environment", "python"), f"there is no Python at {source.python!r}.", fix)
    if isinstance(source, ObjectFile) and not is_file(folder / source.objects):
        what = f"there is no {source.objects!r} beside the task."
        yield Mistake(("environment", "objects"), what, "Check the name.")
    if isinstance(source, BenchmarkSource) and source.adapter not in benchmark_adapters():
        fix = suggest(source.adapter, benchmark_adapters())
        yield Mistake(("environment", "benchmark"), f"there is no adapter {source.adapter!r}.", fix)
