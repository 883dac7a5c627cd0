"""Start the worker in the user's Python, in a sandbox that has that installation and no network."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from mcpyard.env_server.control import MAX_LINE_BYTES
from mcpyard.env_server.control_client import REPEATABLE, ControlClient, put_code
from mcpyard.env_server.worker_channel import WorkerChannel
from mcpyard.errors import PermanentError, YardError
from mcpyard.grants import Grants
from mcpyard.installations import installation
from mcpyard.object_sources import BenchmarkSource, ObjectFile, ObjectSource, benchmark_adapters
from mcpyard.packages import CORE_FOLDER, package_folder
from mcpyard.sandboxing import Sandboxes

_WORKER = "mcpyard.bridges.objects.guest.worker"
_CORE_MODULES = ("__init__", "benchmark", "calls", "changes", "deadline", "errors", "objects")


@dataclass(frozen=True)
class WorkerPlan:
    """What one worker runs. Tasks with equal plans share a worker."""

    python: Path
    file: Path
    adapter: str | None = None
    """The name of the file's `Benchmark` class, or None for the file of an `ObjectEnvironment`."""
    part: str | None = None

    @classmethod
    def of(cls, source: ObjectSource, folder: Path) -> Self:
        python = source.interpreter(folder)
        if isinstance(source, ObjectFile):
            return cls(python, (folder / source.objects).resolve())

        assert isinstance(source, BenchmarkSource)
        entry_point = benchmark_adapters()[source.adapter]
        spec = find_spec(entry_point.module)  # It is not imported, as it may need the benchmark's packages.
        if spec is None or spec.origin is None:
            raise PermanentError(
                f"The adapter {source.adapter} names {entry_point.module}, which is missing."
            )
        return cls(python, Path(spec.origin), entry_point.attr, source.part)

    async def start(self, sandboxes: Sandboxes) -> WorkerChannel:
        """Start a worker in a new sandbox, and have it load the file. Raise `YardError`."""
        mounts = [*installation(self.python), *_editable_projects(self.python)]
        sandbox = await sandboxes.start("server", Grants(mounts=tuple(mounts)))
        noun = "environment" if self.adapter is None else "benchmark"
        try:
            await sandbox.put(_guest_files())
            file = await put_code(sandbox, self.file)
            process = await sandbox.spawn(
                [str(self.python), "-m", _WORKER], REPEATABLE, max_line=MAX_LINE_BYTES
            )
            worker = WorkerChannel(ControlClient(sandbox, process.channel, noun))
            await worker.ask("load", "", file=file, adapter=self.adapter, part=self.part)
        except OSError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(f"The {noun} did not start: {error}") from error
        except YardError as error:
            await sandboxes.release(sandbox, keep=True)
            raise PermanentError(str(error)) from error
        worker.forget("")
        return worker


def _guest_files() -> dict[str, bytes]:
    """Return the part of our package that the worker needs, as the user's Python may have none of it."""
    paths = {f"{name}.py": CORE_FOLDER / f"{name}.py" for name in _CORE_MODULES}
    paths["env_server/control.py"] = package_folder("env_server") / "control.py"
    for path in (package_folder("bridges") / "objects/guest").glob("*.py"):
        paths[f"bridges/objects/guest/{path.name}"] = path
    return {f"mcpyard/{name}": path.read_bytes() for name, path in paths.items()}


def _editable_projects(python: Path) -> list[Path]:
    """Return the folders that `pip install -e` has added to a Python, other than our own."""
    folders = []
    for record in sorted(python.parent.parent.glob("lib/python*/site-packages/*.dist-info/direct_url.json")):
        origin = json.loads(record.read_bytes())
        is_editable = origin.get("dir_info", {}).get("editable", False)
        if is_editable and not record.parent.name.startswith("mcpyard-"):
            folders.append(Path(unquote(urlsplit(origin["url"]).path)))
    return [folder for folder in folders if folder.is_dir()]
