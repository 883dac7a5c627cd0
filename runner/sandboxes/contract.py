"""What every provider must do, as pytest tests. Subclass `ProviderContract` and add a `provider` fixture."""

import asyncio
import json
import os
import random
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import pytest

import mcpyard
from mcpyard.grants import NO_GRANTS, Grants
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.runner.sandboxes.manager import SandboxManager
from mcpyard.runner.sandboxes.mount_guard import MountGuard
from mcpyard.runner.sandboxes.owner import this_runner
from mcpyard.runner.sandboxes.process import Processes
from mcpyard.runner.sandboxes.provider import Provider
from mcpyard.runner.sandboxes.sandbox import TunnelSandbox
from mcpyard.streams import Writer

P = ParamSpec("P")

_ECHO = "import os\nwhile data := os.read(0, 65536): os.write(1, data)"
_COMPARE = """
import socket, sys
received = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rb").read()
print(received == open(sys.argv[2], "rb").read())
"""
_PROBE = """
import json, os, socket, sys
def works(attempt, *arguments):
    try:
        return bool(attempt(*arguments))
    except OSError:
        return False
files, ports = json.loads(sys.argv[1])
print(json.dumps([
    *(name for name, path in files.items() if works(lambda: open(path).read())),
    *(name for name, port in ports.items() if works(socket.create_connection, ("127.0.0.1", port))),
    *(name for name in ("GRANTED", "PLANTED") if name in os.environ),
]))
works(lambda: open(files["mounted"], "w").close())
"""


def _in_a_loop(test: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Run an async test in an event loop of its own, so that a provider's author needs no pytest plug-in."""

    @wraps(test)
    def run(*arguments: P.args, **fixtures: P.kwargs) -> None:
        asyncio.run(test(*arguments, **fixtures))

    return run


@asynccontextmanager
async def _sandbox(
    provider: Provider, grants: Grants = NO_GRANTS, hidden: tuple[Path, ...] = ()
) -> AsyncIterator[TunnelSandbox]:
    """Start an agent's sandbox, and remove it afterwards."""
    manager = SandboxManager(Providers(provider, provider), guard=MountGuard(hidden=hidden))
    try:
        yield await manager.start("agent", grants)
    finally:
        await manager.close()


async def _run_python(sandbox: TunnelSandbox, code: str, *arguments: str) -> tuple[int, bytes]:
    """Run Python code in a sandbox, and return its exit status and stdout."""
    process = await sandbox.spawn([sandbox.python, "-c", code, *arguments], stdin=False)
    output = await process.channel.reader.read()
    return await sandbox.wait(process), output


def _solve_a_task(provider: Provider, output: Path) -> tuple[str, list[str], str | None]:
    """Play a bundled task's solution, and return the status, the reasons and the state hash."""
    [result] = mcpyard.run_job(["tidy"], sandbox=provider, retries=0, output=output).results()
    return result.status, result.reasons, result.state_hash


async def _listed_owners(provider: Provider, sandbox: TunnelSandbox) -> list[str]:
    return [found.owner for found in await provider.found() if found.id == sandbox.spec.id]


class ProviderContract:
    """The tests that every provider must pass."""

    @_in_a_loop
    async def test_programs_files_and_connections_carry_every_byte(self, provider: Provider) -> None:
        assert await provider.unavailable() is None
        data = random.Random(0).randbytes(2**20)

        async def send_data(_: asyncio.StreamReader, writer: Writer) -> None:
            writer.write(data)

        async with _sandbox(provider) as sandbox:
            echo = await sandbox.spawn([sandbox.python, "-c", _ECHO])
            # The first two are what an engine's client takes for a wish to detach.
            for piece in (b"\x10", b"\x11", b"\r\n\x03\x04", data):
                echo.channel.write(piece)
                assert await echo.channel.reader.readexactly(len(piece)) == piece

            await sandbox.put({"a/b": data})
            port = await sandbox.listen(send_data)
            comparisons = [_run_python(sandbox, _COMPARE, str(port), "a/b") for _ in range(3)]
            assert await asyncio.gather(*comparisons) == [(0, b"True\n")] * 3

            assert await _run_python(sandbox, "raise SystemExit('last words')") == (1, b"")
            with pytest.raises(OSError, match="no-such-program"):
                await sandbox.spawn(["no-such-program"])
        assert sandbox.last_words.endswith("last words")

    def test_a_task_ends_in_the_same_state_as_on_plain_processes(
        self, provider: Provider, tmp_path: Path
    ) -> None:
        expected = _solve_a_task(Processes(), tmp_path / "expected")
        actual = _solve_a_task(provider, tmp_path / "actual")
        assert actual == expected
        assert actual[0] == "passed"

    @_in_a_loop
    async def test_it_reaches_what_is_granted_and_nothing_else(
        self, provider: Provider, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        if not provider.isolates:
            pytest.skip(f"{provider.name} doesn't claim to isolate")

        shown = tmp_path / 'a, "b"'
        files = {
            "mounted": shown / "a",
            "task": shown / "task",
            "output": shown / "out/a",
            "other": tmp_path / "a",
        }
        for file in files.values():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("text")
        monkeypatch.setenv("PLANTED", "secret")

        with (
            socket.create_server(("127.0.0.1", 0)) as allowed,
            socket.create_server(("127.0.0.1", 0)) as other,
        ):
            ports = {"allowed": allowed.getsockname()[1], "other port": other.getsockname()[1]}
            grants = Grants((shown,), (f"127.0.0.1:{ports['allowed']}",), {"GRANTED": "1"})
            async with _sandbox(provider, grants, (shown / "task", shown / "out")) as sandbox:
                _, reached = await _run_python(sandbox, _PROBE, json.dumps([files, ports], default=os.fspath))

        assert json.loads(reached) == ["mounted", "allowed", "GRANTED"]
        assert files["mounted"].read_text() == "text"

    @_in_a_loop
    async def test_stopping_ends_its_programs_and_removing_leaves_nothing(self, provider: Provider) -> None:
        async with _sandbox(provider) as sandbox:
            process = await sandbox.spawn([sandbox.python, "-c", "import time; time.sleep(999)"])
            assert not await sandbox.box.is_gone()
            owners = await _listed_owners(provider, sandbox)

            await sandbox.stop()
            await process.channel.ended.wait()
            if owners:
                assert owners == [this_runner()]
            else:
                # What outlasts its stop must be listed, or `mcpyard clean` would never remove it.
                assert await sandbox.box.is_gone()

        assert await sandbox.box.is_gone()
        assert not await _listed_owners(provider, sandbox)
