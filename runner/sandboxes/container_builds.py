"""Build one of our images with `docker build` or `podman build`, and show how it goes."""

import asyncio
import io
import os
import re
import tarfile
import tempfile
from asyncio.subprocess import PIPE, STDOUT, Process
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from mcpyard.errors import Notify, PermanentError
from mcpyard.images.context import Recipe
from mcpyard.runner.sandboxes.container_options import DOCKER, Dialect
from mcpyard.runner.sandboxes.process import terminate

_ERROR_LINES = 30
"""BuildKit ends a failed build with about ten lines of its own. pip needs more to explain a conflict."""
_STEP = re.compile(r"Step \d|(\[\d+/\d+\] )?STEP \d|#\d+ \[[^]]* \d+/\d+\]")
"""The start of a step, as Docker's classic builder, podman and BuildKit write it."""
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class ContainerBuilder:
    """An engine's `build` command."""

    program: str
    dialect: Dialect
    notify: Notify

    async def build(self, recipe: Recipe, tag: str, wheels: Path | None) -> None:
        """Build an image, or raise `PermanentError` with the end of the build's output."""
        options = [f"--tag={tag}", f"--build-arg=BASE={recipe.base}", "--label=mcpyard.image=1", "--force-rm"]
        if wheels is not None:
            options.append("--network=none")
        # BuildKit's other styles need a terminal or hide the error.
        # We use the variable because the classic builder refuses `--progress`.
        env = os.environ | {"BUILDKIT_PROGRESS": "plain"}

        with tempfile.TemporaryDirectory(prefix="mcpyard-build-") as folder:
            await asyncio.to_thread(recipe.write, Path(folder), wheels)
            if self.dialect is DOCKER:  # From a snap, it has a /tmp of its own and can't see our folder.
                options += ["--file=Containerfile", "-"]
                piped = await asyncio.to_thread(_archive, Path(folder))
            else:
                options += [f"--file={folder}/Containerfile", folder]
                piped = b""

            process = await asyncio.create_subprocess_exec(
                self.program, "build", *options, env=env, stdin=PIPE, stdout=PIPE, stderr=STDOUT, limit=2**24
            )
            try:
                last_lines = await self._follow(process, piped)
            finally:
                await terminate(process)

        if process.returncode:
            raise PermanentError("\n".join([f"{self.program} could not build {tag}:", *last_lines]))

    async def _follow(self, process: Process, piped: bytes) -> list[str]:
        """Give a build its input, show each step until it ends, and return its last lines."""
        assert process.stdin and process.stdout
        process.stdin.write(piped)
        process.stdin.close()

        last_lines: deque[str] = deque(maxlen=_ERROR_LINES)
        shown_steps = set()  # BuildKit names a step again whenever it comes back to it.
        async for data in process.stdout:
            line = _COLOUR.sub("", data.decode(errors="replace")).rstrip()
            if line:
                last_lines.append(line)
            if _STEP.match(line) and line not in shown_steps:
                shown_steps.add(line)
                self.notify(f"  {line[:100]}")
        await process.wait()
        return list(last_lines)


def _archive(folder: Path) -> bytes:
    """Return the contents of a folder as a tarball."""
    packed = io.BytesIO()
    # Docker looks for a header in the first 1,024 bytes, which the default format's extended one fills.
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for entry in sorted(folder.iterdir()):
            archive.add(entry, entry.name, filter=_owned_by_root)
    return packed.getvalue()


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Give an entry to root, because a rootless engine can't unpack the files of a user with a large id."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry
