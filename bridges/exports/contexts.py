"""Build contexts for an export: our images, with one task added."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcpyard.bundles import portable_task
from mcpyard.files import write_bytes
from mcpyard.images.context import Recipe, requirements_beside
from mcpyard.packages import package_files, package_folder
from mcpyard.runner.sandboxes.config import Images
from mcpyard.task import Task

_TASK_LAYER = """
# With one task added.
COPY --chown=1000:1000 task /task
WORKDIR /task
ENV PYTHONHASHSEED=0 TZ=UTC
CMD {command}
"""


@dataclass(frozen=True)
class EpisodeProgram:
    """The module that holds and grades an episode in an exported image. Its first argument is the task file.

    mcpyard is only copied into an image, so the module can't rely on entry points or other metadata.
    """

    module: str
    subpackages: tuple[str, ...]
    """The subpackages of mcpyard that it imports, beyond those in the environment's image."""


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write files under a folder. Shell scripts are made executable."""
    for name, content in files.items():
        write_bytes(folder / name, content.encode() if isinstance(content, str) else content)
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)


def write_context(
    folder: Path, recipe: Recipe, images: Images, files: Mapping[str, str | bytes], command: Sequence[str]
) -> None:
    """Write one of our images' build contexts, with `files` in /task. The image runs `python -m command`."""
    recipe.write(folder, images.wheels)
    containerfile = folder / "Containerfile"
    dockerfile = ""
    for line in containerfile.read_text("utf-8").splitlines(keepends=True):
        if line.startswith("ARG BASE="):
            dockerfile += f"ARG BASE={images.base}\n"
        else:
            dockerfile += line
    dockerfile += _TASK_LAYER.format(command=json.dumps(["python3", "-P", "-m", *command]))

    containerfile.unlink()
    write_files(folder, {"Dockerfile": dockerfile})
    write_files(folder / "task", files)


def write_graded_environment(
    folder: Path, images: Images, task: Task, program: EpisodeProgram, *arguments: str
) -> None:
    """Write the build context of the environment's image, which runs a program on the task."""
    recipe = Recipe("environment", requirements_beside(task.own_environment))
    portable = portable_task(task)
    command = [program.module, f"./{portable.task_file}", *arguments]
    write_context(folder, recipe, images, portable.files, command)
    write_subpackages(folder, program.subpackages)


def write_subpackages(folder: Path, subpackages: Sequence[str]) -> None:
    """Add some subpackages of mcpyard to a build context."""
    code = {name: path.read_bytes() for name, path in package_files(subpackages).items()}
    write_files(folder / "mcpyard", code)


def standalone_script(file_name: str, **settings: object) -> str:
    """Return a file of this package that runs without mcpyard, with its `SETTINGS` filled in."""
    source = (package_folder("bridges") / "exports" / file_name).read_text("utf-8")
    return source.replace('json.loads("{}")', f"json.loads({json.dumps(settings)!r})", 1)


def reads_reply(task: Task) -> bool:
    """Return whether any of the task's checks can see the agent's reply."""
    return task.checks_reply or bool(task.python)
