"""An AgentEnv bundle: for each task an environment, an agent that plays the solution, and a verifier."""

import json
import math
import secrets
from pathlib import Path
from typing import Any

from mcpyard.access import PRIVATE_NETWORK_VARIABLE
from mcpyard.bridges.exports.contexts import (
    EpisodeProgram,
    reads_reply,
    standalone_script,
    write_context,
    write_files,
    write_graded_environment,
)
from mcpyard.errors import Mistake
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes.config import Images
from mcpyard.script import Script
from mcpyard.task import Task

_SERVER = EpisodeProgram("mcpyard.bridges.exports.agentenv_server", ("bridges",))


def export_agentenv(task: Task, bundle: Path, images: Images) -> None:
    """Add a task to a bundle, or raise `InputError`."""
    if task.faults:
        what = "AgentEnv's gateway takes the place of ours, and injects none."
        raise task.error([Mistake(("faults",), what, "Export to Harbor, or leave the task out.")])
    if task.is_conversation:
        what = "AgentEnv's gateway takes the place of ours, which is what runs turns, users and events."
        raise task.error([Mistake((), what, "Export to Harbor, or leave the task out.")])

    name = task.name
    verifier_key = secrets.token_hex(16)
    write_graded_environment(bundle / "envs" / name, images, task, _SERVER, verifier_key)

    script = task.script or Script()
    agent_files = {"script.json": script.model_dump_json(indent=2, exclude_defaults=True)}
    agent_command = ["mcpyard.agent", "--script", "script.json"]
    write_context(bundle / "agents" / name, Recipe("agent"), images, agent_files, agent_command)
    for side in ("envs", "agents"):
        _declare_private_network(bundle / side / name / "Dockerfile")

    verifier = standalone_script("agentenv_verify.py", key=verifier_key, reply=reads_reply(task))
    files = {
        f"envs/{name}/env.toml": 'environment_name = "mcpyard"\n',
        f"agents/{name}/agent.toml": "[metadata]\ntakes_credentials = false\n",
        f"artifacts/{name}-check/verify.py": verifier,
        f"tasks/{name}.json": json.dumps(_steps(task), indent=2) + "\n",
    }
    write_files(bundle, files)


def _declare_private_network(dockerfile: Path) -> None:
    """Let an image's server listen with no secret, because AgentEnv sends none."""
    layers, _, command = dockerfile.read_text("utf-8").rpartition("\nCMD ")
    text = f"{layers}\nENV {PRIVATE_NETWORK_VARIABLE}=1\nCMD {command}"
    write_files(dockerfile.parent, {dockerfile.name: text})


def _steps(task: Task) -> list[dict[str, Any]]:
    """Return the steps of AgentEnv's task: deploy both sides, prompt, and verify."""
    name = task.name
    return [
        {"id": "env", "type": "deploy_env", "env_id": name},
        {"id": "agent", "type": "deploy_agent", "a2a_agent_id": name, "env_ids": [name]},
        {
            "id": "prompt",
            "type": "prompt_agent",
            "prompt": task.full_prompt,
            "timeout_seconds": math.ceil(task.limits.seconds),
            "fail_task_on_error": False,  # An agent that crashes or runs out of time is still graded.
        },
        {
            "id": "grade",
            "type": "env_outcome_verifier",
            "verifier_id": "mcpyard",
            "env_id": name,
            "file_artifact_id": f"{name}-check",
            "score_aggregator": "weighted_average",
        },
    ]
