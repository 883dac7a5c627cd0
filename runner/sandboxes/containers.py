"""Docker and podman, driven through their own commands. The tunnel is the container's standard streams."""

import asyncio
import csv
import io
import json
import os
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

from mcpyard.errors import PermanentError, YardError
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes import host_files
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.process import ProcessBox, end, run_command
from mcpyard.runner.sandboxes.provider import SCRATCH_BYTES, Found, ImageProvider, Spec, guest_source

ANSWER_SECONDS = 120.0
OWNER_LABEL = "mcpyard.owner"

_ORDERS_TO_END = ("kill", "stop", "remove")
_WALLS = [
    *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
    *("--hostname=sandbox", "--no-healthcheck", "--pull=never", "--workdir=/"),
    *(f"--tmpfs=/tmp:rw,exec,nosuid,mode=1777,size={SCRATCH_BYTES}", f"--shm-size={SCRATCH_BYTES}"),
    "--log-driver=none",  # Or the engine would keep a copy of all that leaves through the tunnel.
]


class ContainerBox(ProcessBox):
    python = "python3"
    engine: "Engine"
    name: str

    async def stop(self) -> None:
        await super().stop()
        if self._process.returncode == 0:
            return
        if not self._killed_by_us and await self._was_ended_from_outside():
            self.fault = f"It was stopped or removed from outside, or {self.engine.name} is down."
        with suppress(YardError):
            await self.engine.ask("stop", "-t", "0", self.name)  # A container outlives its client.

    async def _was_ended_from_outside(self) -> bool:
        """Its exit status can't tell, since running out of memory gives the same. The engine's events can."""
        if self.killed_by_another:
            return True
        now = int(time.time())  # A removal kills first and is logged later, so listen on for a moment.
        asked = (f"--filter=container={self.name}", f"--since={now - 300}", f"--until={now + 3}")
        with suppress(YardError):  # podman can be set to keep no events.
            events = await self.engine.ask("events", *asked, "--format={{json .}}", seconds=30)
            if any(_action(json.loads(event)) in _ORDERS_TO_END for event in events.splitlines()):
                return True
        with suppress(YardError):
            return await self.is_gone()
        return True

    async def remove(self) -> None:
        await self.engine.discard(self.name)

    async def is_gone(self) -> bool:
        return not await self.engine.ask("ps", "--all", "--quiet", f"--filter=name=^{self.name}$")


class Engine(ImageProvider):
    create_options: tuple[str, ...] = ()
    start_options: tuple[str, ...] = ()
    cover_options: tuple[str, ...] = ()
    _info: dict[str, Any] | None = None

    async def unavailable(self) -> str | None:
        if not shutil.which(self.name):
            return f"{self.name} is not installed."
        try:
            await self._learn()
        except (YardError, OSError, ValueError) as error:
            return f"{self.name} doesn't answer ({error}). Start its engine."
        return None

    async def _learn(self) -> dict[str, Any]:
        if self._info is None:
            info = json.loads(await self.ask("info", "--format={{json .}}", seconds=30))
            if errors := info.get("ServerErrors"):
                raise YardError(f"`{self.name} info` failed: {errors[0]}")
            self._info = info
        return self._info

    async def ask(self, *arguments: str, seconds: float = ANSWER_SECONDS) -> str:
        status, answer, complaint = await run_command([self.name, *arguments], seconds)
        if status:
            raise YardError(f"`{self.name} {arguments[0]}` failed: {complaint}")
        return answer

    async def find_image(self, tag: str) -> str | None:
        with suppress(YardError):
            await self.ask("image", "inspect", tag)
            return tag
        return None

    async def build_image(self, recipe: Recipe, tag: str) -> str:
        wheels, last_lines = self.config.images.wheels, deque[str](maxlen=12)
        with tempfile.TemporaryDirectory(prefix="mcpyard-build-") as folder:
            await asyncio.to_thread(recipe.write, Path(folder), wheels)
            options = [f"--tag={tag}", f"--build-arg=BASE={recipe.base}", "--label=mcpyard.image=1"]
            options += ["--force-rm", f"--file={folder}/Containerfile", *["--network=none"] * bool(wheels)]
            process = await asyncio.create_subprocess_exec(
                self.name, "build", *options, folder, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, limit=2**24
            )
            assert process.stdout
            try:
                async for line in process.stdout:
                    last_lines.append(text := line.decode(errors="replace").rstrip())
                    if "STEP " in text.upper()[:12] or (text.startswith("#") and " [" in text[:6]):
                        self.notify(f"  {text[:100]}")
                await process.wait()
            finally:
                await end(process)
        if process.returncode:
            raise PermanentError(
                "\n".join([f"{self.name} could not build {tag}:", *filter(None, last_lines)])
            )
        return tag

    async def start(self, spec: Spec) -> ContainerBox:
        image, info = spec.grants.image or await self.image(spec), await self._learn()
        held = _limits_that_hold(self.limits(spec).model_dump(), info)
        facts = {"image": image, "limits": held, "inspect": f"{self.name} inspect {spec.id}"}
        if spec.grants.image:
            facts |= await self._how_it_starts(image)
        options = [*_WALLS, *self.create_options, *_limit_options(held), *self._file_options(spec, info)]
        options += [f"--name={spec.id}", f"--label={OWNER_LABEL}={this_runner()}", "--entrypoint=python3"]
        try:
            await self.ask("create", "--interactive", *options, image, "-I", "-S", "-c", guest_source())
            attach = [self.name, "start", "--attach", "--interactive", *self.start_options, spec.id]
            box = await ContainerBox.start(attach, os.environ)
        except (YardError, OSError):
            with suppress(YardError):
                await self.discard(spec.id)
            raise
        box.engine, box.name, box.facts = self, spec.id, facts
        return box

    async def _how_it_starts(self, image: str) -> dict[str, Any]:
        try:
            config = json.loads(await self.ask("image", "inspect", image))[0]["Config"] or {}
        except YardError:
            raise PermanentError(f"{self.name} has no image {image}. Pull or build it first.") from None
        command = [*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())]
        return {"command": command, "workdir": config.get("WorkingDir") or "/"}

    def _file_options(self, spec: Spec, info: dict[str, Any]) -> Iterator[str]:
        if not spec.grants.mounts:
            yield "--user=1000:1000"
            return
        # Only their owner may be able to read mounted files. To a rootless engine, that is its root.
        rootless = info.get("host", {}).get("security", {}).get("rootless")
        rootless = rootless or "name=rootless" in (info.get("SecurityOptions") or ())
        yield "--user=0:0" if rootless else f"--user={os.getuid()}:{os.getgid()}"
        shown = host_files.outermost(spec.grants.mounts)
        covered = host_files.covers(shown, [*spec.hidden, *host_files.installed_copies()])
        for path in shown:
            if path not in covered:
                yield _mount("type=bind", f"source={path}", f"target={path}")
        for path in covered:
            cover = (
                ("type=tmpfs", *self.cover_options) if path.is_dir() else ("type=bind", "source=/dev/null")
            )
            yield _mount(*cover, f"target={path}")

    async def found(self) -> list[Found]:
        listed = await self.ask("ps", "--all", "--quiet", f"--filter=label={OWNER_LABEL}")
        found = []
        for container in listed.split():
            with suppress(YardError):  # Its own runner may just have removed it.
                [facts] = json.loads(await self.ask("container", "inspect", container))
                if (name := facts["Name"].lstrip("/")).startswith("mcpyard-"):
                    stopped = facts["State"]["Status"] == "exited"
                    found.append(Found(name, facts["Config"]["Labels"][OWNER_LABEL], stopped))
        return found

    async def discard(self, name: str) -> None:
        await self.ask("rm", "--force", "--volumes", name)


class Docker(Engine):
    name = "docker"
    # The client would copy its proxy settings in, passwords and all.
    create_options = tuple(
        f"--env={format_path(f'{kind}_proxy')}="
        for kind in ("http", "https", "ftp", "all", "no")
        for format_path in (str.lower, str.upper)
    )


class Podman(Engine):
    name = "podman"
    create_options = ("--http-proxy=false", "--read-only-tmpfs=false", "--stop-timeout=0")
    start_options = ("--detach-keys=",)  # Two bytes in the tunnel would detach it.
    cover_options = ("notmpcopyup",)  # Or the cover would hold a copy of what it hides.


def _action(event: dict[str, Any]) -> str | None:
    return event.get("Action") or event.get("Status")  # Docker's name for it, and podman's.


def _limits_that_hold(wanted: dict[str, Any], info: dict[str, Any]) -> dict[str, Any]:
    """An engine may accept a limit that its host can't enforce, so ask it which it can."""
    if host := info.get("host"):
        cpus, able = (
            host["cpus"],
            [name in (host["cgroupControllers"] or ()) for name in ("memory", "pids", "cpu")],
        )
    else:
        cpus, able = (
            info["NCPU"],
            [bool(info.get(name)) for name in ("MemoryLimit", "PidsLimit", "CpuCfsQuota")],
        )
    wanted["cpus"] = min(wanted["cpus"], cpus)
    return {name: value if holds else None for (name, value), holds in zip(wanted.items(), able, strict=True)}


def _limit_options(held: dict[str, Any]) -> Iterator[str]:
    if memory := held["memory_mb"]:
        yield from (f"--memory={memory}m", f"--memory-swap={memory}m")
    if held["processes"]:
        yield f"--pids-limit={held['processes']}"
    if held["cpus"]:
        yield f"--cpus={held['cpus']:.2f}"


def _mount(*fields: str) -> str:
    """Both engines read this as CSV, so a comma in a path stays part of the path."""
    csv.writer(line := io.StringIO()).writerow([*fields, "ro=true"])
    return f"--mount={line.getvalue().rstrip()}"
