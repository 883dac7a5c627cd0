"""Plain processes: no isolation at all. Also the box of every provider that starts as a local command."""

import asyncio
import os
import signal
import site
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any, Self

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes.config import SandboxLimits
from mcpyard.runner.sandboxes.hatch import Hatch
from mcpyard.runner.sandboxes.provider import Provider, Spec, guest_source
from mcpyard.waiting import within

STOP_SECONDS = 3.0
_PASSED_ON = ("PATH", "PYTHONPATH", "LANG", "LD_LIBRARY_PATH", "TMPDIR", "VIRTUAL_ENV")


class ProcessBox:
    python, fault = sys.executable, ""
    hatch: Hatch | None = None
    _killed_by_us = False

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input = process, process.stdin
        self.output, self.log = process.stdout, process.stderr
        self.facts: dict[str, Any] = {"pid": process.pid, "limits": dict.fromkeys(SandboxLimits.model_fields)}

    @classmethod
    async def start(cls, argv: Sequence[str], env: Mapping[str, str], pass_fds: Sequence[int] = ()) -> Self:
        # In a session of its own, so that Ctrl-C reaches only the runner, which then stops things in order.
        process = await asyncio.create_subprocess_exec(
            *argv, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, pass_fds=pass_fds, start_new_session=True
        )
        return cls(process)

    @classmethod
    async def start_here(
        cls, spec: Spec, argv: Sequence[str], env: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> Self:
        """For a guest that inherits our descriptors. Only a sandbox that runs our servers gets a hatch."""
        if spec.role not in ("environment", "scripted-agent"):
            return await cls.start(argv, env, pass_fds)
        hatch = Hatch()
        with hatch.inside as inside:
            box = await cls.start(
                argv, {**env, "MCPYARD_HATCH": str(inside.fileno())}, [*pass_fds, inside.fileno()]
            )
        box.hatch = hatch
        return box

    def write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(data)

    async def stop(self) -> None:
        self._input.close()
        if self.hatch:
            self.hatch.close()
        if not await self._ends():
            self._killed_by_us = True
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await self._ends()

    @property
    def killed_by_another(self) -> bool:
        return (self._process.returncode or 0) < 0 and not self._killed_by_us

    async def _ends(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                await self._process.wait()
        return self._process.returncode is not None

    async def remove(self) -> None:
        """The guest removes its scratch folder as it exits."""

    async def is_gone(self) -> bool:
        try:
            os.killpg(self._process.pid, 0)
        except ProcessLookupError:
            return True
        return False


class Processes(Provider):
    name = "process"
    isolates = False

    async def start(self, spec: Spec) -> ProcessBox:
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env["PYTHONUSERBASE"] = site.getuserbase()  # HOME is a scratch folder there.
        return await ProcessBox.start_here(spec, [sys.executable, "-I", "-S", "-c", guest_source()], env)


async def run_command(argv: Sequence[str], seconds: float = 120) -> tuple[int | None, str, str]:
    """The exit status, output and one-line complaint of a provider's own program on this machine."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        answer, complaint = await within(seconds, process.communicate())
    except TimeoutError:
        raise YardError(f"`{' '.join(argv[:2])}` gave no answer in {seconds:g} seconds.") from None
    finally:
        await end(process)
    said = " ".join(complaint.decode(errors="replace").split())
    return process.returncode, answer.decode(errors="replace").strip(), said


async def end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.terminate()
        with suppress(TimeoutError):
            await within(STOP_SECONDS, process.wait())
