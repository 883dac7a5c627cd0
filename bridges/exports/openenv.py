"""A folder that serves tasks over OpenEnv, laid out as a Hugging Face Space."""

import json
from pathlib import Path

from mcpyard import __version__
from mcpyard.access import PRIVATE_NETWORK_VARIABLE, SECRET_VARIABLE
from mcpyard.bridges.exports import openenv_server as server
from mcpyard.bridges.exports.contexts import write_context, write_files, write_subpackages
from mcpyard.bundles import portable_task
from mcpyard.errors import Mistake
from mcpyard.family_files import Instance
from mcpyard.images.context import Recipe, requirements_beside
from mcpyard.runner.sandboxes.config import Images
from mcpyard.task import Task
from mcpyard.task_set import TaskSet

_SUBPACKAGES = ("agent", "bridges", "gateway", "images", "reports", "runner")

_README = f"""\
---
title: mcpyard tasks
sdk: docker
app_port: {server.PORT}
base_path: /metadata
tags:
  - openenv
---

# mcpyard tasks

This server offers tool-use tasks to OpenEnv's clients, and grades each episode on its final state.
`reset` takes `task`, or `split` and `index`. The tool `end_turn` takes the reply and gives the reward.

The server starts only when one of these variables is set:

| Variable | Use |
|---|---|
| `{SECRET_VARIABLE}` | Clients must send it as `Authorization: Bearer ...` |
| `{PRIVATE_NETWORK_VARIABLE}=1` | Something else keeps strangers out, as in a private Space |

The folder `task` holds the checks and the solutions. Whoever can read this repository can read them.
"""

_MANIFEST = """\
spec_version: 1
name: mcpyard
version: "{version}"
type: space
port: {port}
validation:
  reward:
    range: [0.0, 1.0]
    floor_margin: 0.1
  resources:
    cpu: 1.0
    memory_mb: 2048
    disk_mb: 1024
    episode_timeout_s: {seconds}
  capabilities:
    verifier:
      kind: reward_channel
    task_api: true
  types:
    tags: [tool-use]
"""


def export_openenv(tasks: TaskSet, output: Path, images: Images) -> None:
    """Write one server for all the tasks."""
    index = []
    requirements = {"websockets>=15": None}
    seconds = 0.0
    for task in tasks:
        _check_servable(task)
        portable = portable_task(task)
        home = Path("tasks", task.name)
        if isinstance(tasks.by_name[task.name], Instance):  # A family's instances use the same files.
            home = Path("families", str(task.family))
        write_files(output / "task" / home, portable.files)
        index.append({"file": (home / portable.task_file).as_posix(), "split": tasks.split_of.get(task.name)})
        requirements |= dict.fromkeys(requirements_beside(task.own_environment))
        seconds = max(seconds, task.limits.seconds)

    recipe = Recipe("environment", tuple(requirements))
    write_context(output, recipe, images, {server.INDEX: json.dumps(index, indent=2)}, [server.__name__])
    write_subpackages(output, _SUBPACKAGES)
    manifest = _MANIFEST.format(version=__version__, port=server.PORT, seconds=seconds)
    write_files(output, {"README.md": _README, "openenv.yaml": manifest})


def _check_servable(task: Task) -> None:
    if task.faults:
        what = "faults need a sandbox, and the exported container can't start one."
        raise task.error([Mistake(("faults",), what, "Remove them, or leave the task out.")])
    if task.user is not None and task.user.model is not None:
        what = "the exported container has no model's service, and no key."
        raise task.error([Mistake(("user", "model"), what, "Script the user, or leave the task out.")])
