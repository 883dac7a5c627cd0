"""A Harbor task folder. The agent, the episode and the verifier each get a container of their own."""

import json
from pathlib import Path

from mcpyard.bridges.exports import harbor_sidecar as sidecar
from mcpyard.bridges.exports.contexts import (
    EpisodeProgram,
    reads_reply,
    standalone_script,
    write_files,
    write_graded_environment,
)
from mcpyard.env_server.episode import Episode
from mcpyard.errors import Mistake
from mcpyard.runner.sandboxes.config import Images
from mcpyard.task import Task
from mcpyard.transcript import MESSAGE_TOOL, timeline

URL = f"http://{sidecar.SERVICE}:{sidecar.PORT}/mcp"

_SIDECAR = EpisodeProgram(sidecar.__name__, ("agent", "bridges", "gateway", "images", "runner"))

_COMPOSE = f"""\
services:
  main:
    depends_on:
      {sidecar.SERVICE}:
        condition: service_healthy
    volumes:
      - reply:{sidecar.REPLY.parent}
  {sidecar.SERVICE}:
    build:
      context: ./{sidecar.SERVICE}
    pull_policy: build
    init: true
    volumes:
      - reply:{sidecar.REPLY.parent}:ro
    healthcheck:
      test: ["CMD", "test", "-e", "{sidecar.READY}"]
      interval: 1s
      retries: 600
volumes:
  reply:
"""

_TEST = f"""\
#!/bin/sh
# The episode was graded where its state is. With no score there is no reward, which is not the same as 0.
exec python3 -I -c '
import json, pathlib
result = json.loads(pathlib.Path("{sidecar.RESULT}").read_text(encoding="utf-8"))
print(json.dumps([result["status"], *result["reasons"]], indent=2))
score = float(result["score"])
pathlib.Path("/logs/verifier/reward.txt").write_text(str(score))
'
"""


def export_harbor(task: Task, output: Path, images: Images) -> None:
    """Write a task's folder under `output`. A conversation goes through the tool `message_user`."""
    if task.user is not None and task.user.model is not None:
        what = "the container that grades a Harbor task has no model's service, and no key."
        raise task.error([Mistake(("user", "model"), what, "Script the user, or leave the task out.")])

    instruction = f"{task.one_shot_prompt.rstrip()}\n"
    if reads_reply(task) and not task.has_user:
        instruction += f"\nWhen you are done, write your reply to {sidecar.REPLY}.\n"

    # Harbor keeps a container up with a `sleep` that ignores SIGTERM, so each stop would take ten seconds.
    base = f"ARG BASE={images.base}\nFROM ${{BASE}}\nSTOPSIGNAL SIGKILL\n"
    files = {
        "instruction.md": instruction,
        "task.toml": _task_toml(task),
        "environment/Dockerfile": f"{base}RUN mkdir -m 1777 {sidecar.REPLY.parent}\nWORKDIR /app\n",
        "environment/.dockerignore": "*\n",
        "environment/docker-compose.yaml": _COMPOSE,
        "tests/Dockerfile": f"{base}COPY test.sh /tests/test.sh\n",
        "tests/test.sh": _TEST,
    }
    if task.script is not None:
        files |= _solution_files(task)

    folder = output / task.name
    write_files(folder, files)
    write_graded_environment(folder / "environment" / sidecar.SERVICE, images, task, _SIDECAR)


def _solution_files(task: Task) -> dict[str, str]:
    """Return a solution that repeats the calls which the task's solution makes here.

    Episodes are repeatable, so the solution would make the same calls there.
    """
    episode = Episode(task)
    reply = episode.play()
    if task.has_user:
        episode.respond(reply)

    calls = []
    for entry in timeline(episode.transcript, episode.calls):
        if entry.by == "agent" and entry.call is not None:
            calls.append({"name": entry.call.tool, "arguments": entry.call.arguments})
        elif entry.by == "agent":
            calls.append({"name": MESSAGE_TOOL, "arguments": {"message": entry.text}})
    solve = standalone_script("harbor_solve.py", url=URL, calls=calls, reply=reply, to=str(sidecar.REPLY))
    return {
        "solution/solve.sh": '#!/bin/sh\nexec python3 "$(dirname "$0")/solve.py"\n',
        "solution/solve.py": solve,
    }


def _task_toml(task: Task) -> str:
    """Return Harbor's settings. Their collect hook ends the episode, and waits for its result."""
    wait = f"touch {sidecar.STOP}; until [ -e {sidecar.RESULT} ]; do sleep 0.2; done"
    return f"""\
schema_version = "1.4"
artifacts = [{{ source = "{sidecar.RESULT}", service = "{sidecar.SERVICE}" }}]

[metadata]
tags = {json.dumps(task.tags, ensure_ascii=False)}
mcpyard_checksum = "{task.checksum}"

[agent]
timeout_sec = {task.limits.seconds}

[[environment.mcp_servers]]
name = "{sidecar.SERVICE}"
transport = "streamable-http"
url = "{URL}"

[verifier]
environment_mode = "separate"

[[verifier.collect]]
service = "{sidecar.SERVICE}"
command = "{wait}"
timeout_sec = 300
"""
