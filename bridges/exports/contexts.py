"""Build contexts for an export: our images, with one task added."""

import json
from collections.abc import Mapping
from pathlib import Path

from mcpyard.bundles import portable_task
from mcpyard.files import write_bytes
from mcpyard.images.context import Kind, Recipe, requirements_beside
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
    task_file, files = portable_task(task)
    write_context(folder, "environment", images, task, files, [module, f"./{task_file}", *arguments])
    write_files(
        folder / "mcpyard", {name: path.read_bytes() for name, path in package_files(_GRADING_CODE).items()}
    )


def program(name: str, **constants: object) -> str:
    """A file from this folder that runs without mcpyard, with its `SETTINGS` filled in."""
    source = Path(__file__).with_name(name).read_text("utf-8")
    return source.replace('json.loads("{}")', f"json.loads({json.dumps(constants)!r})", 1)


def reads_reply(task: Task) -> bool:
    return bool(task.reply or task.python)
