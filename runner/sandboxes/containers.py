"""Docker and podman, driven through their own commands. The tunnel is the container's standard streams."""

import json
import os
import shutil
import time
from asyncio.subprocess import Process
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcpyard.errors import PermanentError, YardError
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes.container_builds import ContainerBuilder
from mcpyard.runner.sandboxes.container_options import (
    DOCKER,
    ISOLATION,
    EngineHost,
    limit_options,
    mount_options,
    user_options,
)
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.process import ProcessBox, run_command, start_guest
from mcpyard.runner.sandboxes.provider import (
    Box,
    Found,
    ImageProvider,
    Spec,
    describe_missing_limits,
    guest_command,
)

COMMAND_SECONDS = 120.0
OWNER_LABEL = "mcpyard.owner"

_ENDING_EVENTS = ("kill", "stop", "remove")


class Engine(ImageProvider):
    """A container engine whose command is the provider's name."""

    _known_host: EngineHost | None = None

    async def run(self, *arguments: str, seconds: float = COMMAND_SECONDS) -> str:
        """Run one of the engine's commands and return its stdout, or raise `YardError`."""
        outcome = await run_command([self.name, *arguments], seconds)
        if outcome.status:
            raise YardError(f"`{self.name} {arguments[0]}` failed: {outcome.stderr}")
        return outcome.stdout

    async def unavailable(self) -> str | None:
        if not shutil.which(self.name):
            return f"{self.name} is not installed."
        try:
            host = await self._host()
            is_mismatched = host.dialect is DOCKER and await self._server_is_podman()
        except (YardError, OSError, ValueError, KeyError) as error:
            return f"{self.name} doesn't answer ({error}). Start its engine."
        if is_mismatched:
            return (
                f"{self.name} is Docker's client on podman's socket. It can't pass the options that keep "
                "hidden files from an agent there. Use --sandbox podman."
            )
        if host.has_one_user:
            return (
                f"{self.name} has no subordinate ids for your user, and our images need them. Give yourself "
                "a range in /etc/subuid and in /etc/subgid, and then run `podman system migrate`."
            )
        return None

    async def missing_limits(self) -> str | None:
        host = await self._host()
        fix = "Its machine must give it those control groups."
        if host.is_rootless:
            fix = (
                "A rootless engine needs systemd to delegate version 2 control groups to your login session."
            )
        return describe_missing_limits(self.name, host.enforced_limits, fix)

    async def find_image(self, tag: str) -> str | None:
        try:
            await self.run("image", "inspect", tag)
        except YardError:
            return None
        return tag

    async def image_id(self, name: str) -> str | None:
        image_id = await self.run("image", "inspect", "--format={{.Id}}", name)
        return image_id.removeprefix("sha256:")  # Docker writes the prefix, and podman doesn't.

    async def build_image(self, recipe: Recipe, tag: str) -> str:
        host = await self._host()
        builder = ContainerBuilder(self.name, host.dialect, self.notify)
        await builder.build(recipe, tag, self.config.images.wheels)
        return tag

    async def start(self, spec: Spec) -> Box:
        image = spec.grants.image or await self.image(spec)
        host = await self._host()
        limits = host.limits_in_force(self.limits(spec))
        facts = {"image": image, "limits": limits, "inspect": f"{self.name} inspect {spec.id}"}
        if spec.grants.image:
            facts |= await self._image_facts(image)

        python, *python_arguments = guest_command(ContainerBox.python)
        options = [
            *ISOLATION,
            *host.dialect.create_options,
            *limit_options(limits),
            *user_options(spec, host),
            *mount_options(spec, host),
            f"--name={spec.id}",
            f"--label={OWNER_LABEL}={this_runner()}",
            f"--entrypoint={python}",
        ]
        attach = [self.name, "start", "--attach", "--interactive", *host.dialect.start_options, spec.id]
        try:
            await self.run("create", "--interactive", *options, image, *python_arguments)
            client = await start_guest(attach, os.environ)
        except (YardError, OSError):
            with suppress(YardError):
                await self.discard(spec.id)
            raise
        return ContainerBox(client, facts, self, spec.id)

    async def found(self) -> list[Found]:
        container_ids = await self.run("ps", "--all", "--quiet", f"--filter=label={OWNER_LABEL}")
        found = []
        for container_id in container_ids.split():
            try:
                [container] = json.loads(await self.run("container", "inspect", container_id))
            except YardError:  # Its own runner may just have removed it.
                continue

            name = container["Name"].lstrip("/")
            if name.startswith("mcpyard-"):
                owner = container["Config"]["Labels"][OWNER_LABEL]
                found.append(Found(name, owner, stopped=container["State"]["Status"] == "exited"))
        return found

    async def discard(self, name: str) -> None:
        await self.run("rm", "--force", "--volumes", name)

    async def _host(self) -> EngineHost:
        """Return what the engine's machine can do, asking only once."""
        if self._known_host is None:
            info = json.loads(await self.run("info", "--format={{json .}}", seconds=30))
            if errors := info.get("ServerErrors"):
                raise YardError(f"`{self.name} info` failed: {errors[0]}")
            self._known_host = EngineHost.from_info(info)
        return self._known_host

    async def _server_is_podman(self) -> bool:
        """Return whether Docker's client is talking to podman, whose `info` then looks like Docker's."""
        components = await self.run("version", "--format={{json .Server.Components}}", seconds=30)
        return "Podman Engine" in components

    async def _image_facts(self, image: str) -> dict[str, Any]:
        """Return the `command` and `workdir` of an image that the user named."""
        try:
            details = json.loads(await self.run("image", "inspect", image))
        except YardError:
            raise PermanentError(f"{self.name} has no image {image}. Pull or build it first.") from None

        config = details[0]["Config"] or {}
        entry_point = config.get("Entrypoint") or []
        arguments = config.get("Cmd") or []
        return {"command": [*entry_point, *arguments], "workdir": config.get("WorkingDir") or "/"}


class Docker(Engine):
    """Runs each sandbox in a Docker container."""

    name = "docker"


class Podman(Engine):
    """Runs each sandbox in a podman container."""

    name = "podman"


class ContainerBox(ProcessBox):
    """A container, reached through the engine's client that is attached to it."""

    python = "python3"

    def __init__(self, client: Process, facts: Mapping[str, Any], engine: Engine, name: str) -> None:
        super().__init__(client, facts=facts)
        self._engine = engine
        self._name = name

    async def stop(self) -> None:
        await super().stop()
        if self._process.returncode == 0:
            return

        if not self._killed_by_us and await self._was_ended_from_outside():
            self.fault = f"It was stopped or removed from outside, or {self._engine.name} is down."
        with suppress(YardError):
            await self._engine.run("stop", "-t", "0", self._name)  # A container outlives its client.

    async def remove(self) -> None:
        await self._engine.discard(self._name)

    async def is_gone(self) -> bool:
        return not await self._engine.run("ps", "--all", "--quiet", f"--filter=name=^{self._name}$")

    async def _was_ended_from_outside(self) -> bool:
        """Return whether someone outside ended the container.

        The exit status can't tell, since running out of memory gives the same. The engine's events can.
        """
        if self.killed_by_another:
            return True

        with suppress(YardError):  # podman can be set to keep no events.
            if any(action in _ENDING_EVENTS for action in await self._recent_actions()):
                return True

        try:
            return await self.is_gone()
        except YardError:  # The engine is down.
            return True

    async def _recent_actions(self) -> list[str | None]:
        """Return what has been done to the container. A removal is logged late, so this waits a moment."""
        now = int(time.time())
        options = [f"--filter=container={self._name}", f"--since={now - 300}", f"--until={now + 3}"]
        output = await self._engine.run("events", *options, "--format={{json .}}", seconds=30)

        events = [json.loads(line) for line in output.splitlines()]
        return [event.get("Action") or event.get("Status") for event in events]  # Docker's key, and podman's.
