"""Build contexts for an export: our images, with one task added."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from mcpyard.files import write_bytes
from mcpyard.images.context import Kind, Recipe, requirements_beside
from mcpyard.modules import code_beside, code_used
from mcpyard.packages import package_files
from mcpyard.runner.sandboxes.config import Images
from mcpyard.task import Task

_GRADING_CODE = ("agent", "gateway", "images", "reports", "runner", "bridges")
"""What an episode needs beyond the environment's image. Other tasks are not among it."""


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        write_bytes(folder / name, content.encode() if isinstance(content, str) else content)
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)


def write_context(
    folder: Path, kind: Kind, images: Images, task: Task, files: Mapping[str, str | bytes], command: list[str]
) -> None:
    """`files` land in /task, where `command` runs."""
    needs = requirements_beside(task.own_environment or "") if kind == "environment" else ()
    Recipe(kind, needs).write(folder, images.wheels)
    lines = (folder / "Containerfile").read_text().splitlines()
    lines = [f"ARG BASE={images.base}" if line.startswith("ARG BASE=") else line for line in lines]
    lines += ["", "# With one task added.", "COPY --chown=1000:1000 task /task", "WORKDIR /task"]
    lines += ["ENV PYTHONHASHSEED=0 TZ=UTC", f"CMD {json.dumps(['python3', '-P', '-m', *command])}"]
    (folder / "Containerfile").unlink()
    write_files(folder, {"Dockerfile": "\n".join(lines) + "\n"})
    write_files(folder / "task", files)


def write_graded_environment(folder: Path, images: Images, task: Task, module: str, *arguments: str) -> None:
    """The environment's image, running `module` on the task."""
    places = {Path(os.path.normpath(place.absolute())): path for place, path in _task_files(task)}
    root = Path(os.path.commonpath([place.parent for place in places]))
    files = {place.relative_to(root).as_posix(): path.read_bytes() for place, path in places.items()}
    write_context(folder, "environment", images, task, files, [module, f"./{next(iter(files))}", *arguments])
    write_files(
        folder / "mcpyard", {name: path.read_bytes() for name, path in package_files(_GRADING_CODE).items()}
    )


def _task_files(task: Task) -> Iterator[tuple[Path, Path]]:
    """Where the task looks for each file, the task's own first, and where it is. An image has no links."""
    yield from ((path, path) for path in (task.document.path, *task.seed_data.files))
    programs = [(check.file, code_used) for check in task.python]
    programs += [(str(task.environment), code_beside)] if task.environment_file else []
    for name, neighbours in programs:
        named = task.folder / name
        real = named.resolve()
        yield from ((named.parent / path.relative_to(real.parent), path) for path in neighbours(real))
        yield named, real


def program(name: str, **constants: object) -> str:
    """A file from this folder that runs without mcpyard, with its `SETTINGS` filled in."""
    source = Path(__file__).with_name(name).read_text("utf-8")
    return source.replace('json.loads("{}")', f"json.loads({json.dumps(constants)!r})", 1)


def reads_reply(task: Task) -> bool:
    return bool(task.reply or task.python)
