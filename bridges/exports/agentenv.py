"""An AgentEnv bundle: for each task an environment, an agent that plays the solution, and a verifier."""

import json
import math
import secrets
from pathlib import Path
from typing import Any

from mcpyard.bridges.exports.contexts import (
    program,
    reads_reply,
    write_context,
    write_files,
    write_graded_environment,
)
from mcpyard.errors import Mistake
from mcpyard.runner.sandboxes.config import Images
from mcpyard.script import Script
from mcpyard.task import Task

_SERVER = "mcpyard.bridges.exports.agentenv_server"


def export_agentenv(tasks: list[Task], output: Path, images: Images) -> None:
    for task in tasks:
        if task.faults:
            what = "AgentEnv's gateway takes the place of ours, and injects none."
            raise task.error([Mistake(("faults",), what, "Export to Harbor, or leave the task out.")])
        name, key, script = task.name, secrets.token_hex(16), task.script or Script()
        write_graded_environment(output / "envs" / name, images, task, _SERVER, key)
        files = {"script.json": script.model_dump_json(indent=2, exclude_defaults=True)}
        command = ["mcpyard.agent", "--script", "script.json"]
        write_context(output / "agents" / name, "agent", images, task, files, command)
        files = {
            f"envs/{name}/env.toml": 'environment_name = "mcpyard"\n',
            f"agents/{name}/agent.toml": "[metadata]\ntakes_credentials = false\n",
            f"artifacts/{name}-check/verify.py": program(
                "agentenv_verify.py", key=key, reply=reads_reply(task)
            ),
            f"tasks/{name}.json": json.dumps(_steps(task), indent=2) + "\n",
        }
        write_files(output, files)


def _steps(task: Task) -> list[dict[str, Any]]:
    name = task.name
    # An agent that crashes or runs out of time is still graded on what it left.
    prompt = {
        "prompt": task.prompt,
        "timeout_seconds": math.ceil(task.limits.seconds),
        "fail_task_on_error": False,
    }
    grade = {"env_id": name, "file_artifact_id": f"{name}-check", "score_aggregator": "weighted_average"}
    return [
        {"id": "env", "type": "deploy_env", "env_id": name},
        {"id": "agent", "type": "deploy_agent", "a2a_agent_id": name, "env_ids": [name]},
        {"id": "prompt", "type": "prompt_agent", **prompt},
        {"id": "grade", "type": "env_outcome_verifier", "verifier_id": "mcpyard", **grade},
    ]
