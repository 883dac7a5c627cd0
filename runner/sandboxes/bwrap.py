"""bubblewrap: new namespaces, no network, and a file system built up from nothing."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from asyncio.subprocess import Process
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes import apparmor, cgroups, host_files
from mcpyard.runner.sandboxes.config import SandboxLimits
from mcpyard.runner.sandboxes.fd_passing import FdPassing
from mcpyard.runner.sandboxes.guest import DIE_WITH_PARENT
from mcpyard.runner.sandboxes.owner import runner_state, this_runner
from mcpyard.runner.sandboxes.process import ProcessBox, start_local_guest
from mcpyard.runner.sandboxes.provider import (
    SCRATCH_BYTES,
    Found,
    Provider,
    Spec,
    describe_missing_limits,
    guest_command,
)
from mcpyard.sandboxing import START_SECONDS

CODE_FOLDER = Path("/opt/mcpyard")
"""The folder inside from which our programs import mcpyard."""

# The command waits for a line, so that it is in its control groups before it has a child.
# That line holds the guest's arguments, which are its resource limits.
_WAIT_FOR_LIMITS = ["/bin/sh", "-c", 'read -r limits && unset PWD && exec "$@" $limits', "sh"]
# bubblewrap forks as it starts, and if the parent alone dies just then, the child waits for it for ever.
# So nothing kills the parent alone: there is no --die-with-parent, and no --new-session to split the process
# group, which has no terminal anyway. The sandbox ends when the guest's input closes. As process 1, the
# guest can't be stopped from inside, and the kernel ends all other processes with it.
_ISOLATION = [
    *("--unshare-all", "--unshare-user", "--disable-userns"),
    *("--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"),
    *("--as-pid-1", "--hostname", "sandbox"),
    *("--proc", "/proc", "--dev", "/dev"),
    *("--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp"),
    *("--size", str(SCRATCH_BYTES), "--tmpfs", "/dev/shm"),
]
_SYSTEM_PATHS = [
    Path("/usr"),
    Path("/bin"),
    Path("/sbin"),
    Path("/lib"),
    Path("/lib32"),
    Path("/lib64"),
    Path("/etc/alternatives"),
    Path("/etc/ld.so.cache"),
    Path("/etc/ssl/certs"),
    Path("/etc/pki/tls/certs"),
    Path("/etc/pki/ca-trust/extracted"),
]
_ETC_FILES = {
    "/etc/hosts": b"127.0.0.1 localhost sandbox\n",
    "/etc/passwd": b"sandbox:x:1000:1000::/tmp:/bin/sh\n",
    "/etc/group": b"sandbox:x:1000:\n",
}
_OUR_GROUPS = "mcpyard-*@*"
"""A control group's name is its sandbox's id, then `@`, then its runner's mark."""


class BubblewrapBox(ProcessBox):
    """A bubblewrap command, and the control groups that limit it."""

    def __init__(
        self,
        process: Process,
        facts: Mapping[str, Any],
        fd_passing: FdPassing | None,
        groups: Collection[Path],
    ) -> None:
        super().__init__(process, facts=facts, fd_passing=fd_passing)
        self._groups = groups

    async def stop(self) -> None:
        await super().stop()
        # Nothing inside can signal bubblewrap, but it can use up the memory that they share.
        if self.killed_by_another and not any(map(cgroups.ran_out_of_memory, self._groups)):
            self.fault = "bubblewrap was killed from outside."
        await _remove_when_empty(self._groups)

    async def is_gone(self) -> bool:
        return _remove_groups(self._groups) and await super().is_gone()


class Bubblewrap(Provider):
    """Runs each sandbox under bubblewrap, on this machine's system files and Python."""

    name = "bwrap"
    _has_removed_old_groups = False

    async def unavailable(self) -> str | None:
        program = shutil.which("bwrap")
        if program is None:
            return "bubblewrap is not installed. On Linux, install the `bubblewrap` package."

        if failure := await asyncio.to_thread(_try_out, program):
            fix = "It needs version 0.8 or later, and a host that allows user namespaces."
            if apparmor.restricts_user_namespaces():
                fix = apparmor.advice(program)
            return f"bubblewrap doesn't work here ({failure}). {fix}"
        return None

    async def missing_limits(self) -> str | None:
        held = cgroups.available_limits()
        if _can_limit_processes():
            held.add("processes")

        fix = "They need control groups that you may write to."
        if "memory_mb" not in held:
            fix += " Without those, memory is limited for each process by itself."
        return describe_missing_limits(self.name, held, fix)

    async def prepare(self, spec: Spec) -> None:
        await host_files.precompile(spec.role)
        if not self._has_removed_old_groups:
            self._has_removed_old_groups = True
            _remove_groups_of_dead_runners()

    async def start(self, spec: Spec) -> BubblewrapBox:
        process, fd_passing = await _start_waiting(spec)

        limits = self.limits(spec)
        groups = await asyncio.to_thread(cgroups.confine, process.pid, f"{spec.id}@{this_runner()}", limits)
        rlimits = _resource_limits(limits, groups)
        facts = {"pid": process.pid, "limits": _limits_in_force(limits, groups, rlimits)}

        box = BubblewrapBox(process, facts, fd_passing, list(groups.values()))
        guest_arguments = " ".join(f"{kind}={value}" for kind, value in rlimits.items())
        box.write(f"{guest_arguments}\n".encode())
        return box

    async def found(self) -> list[Found]:
        found = []
        for group_name in sorted({group.name for group in cgroups.groups(_OUR_GROUPS)}):
            name, _, owner = group_name.partition("@")
            found.append(Found(name, owner, stopped=False))
        return found

    async def discard(self, name: str) -> None:
        if not await _remove_when_empty(cgroups.groups(f"{name}@*")):
            raise YardError("Its control group still has processes.")


def _try_out(program: str) -> str | None:
    """Run an empty sandbox, and return why that failed. Unlike asyncio, this kills nothing at a Ctrl-C."""
    argv = [program, *_ISOLATION, *_bind_options(_SYSTEM_PATHS, ()), "/bin/sh", "-c", ""]
    try:
        trial = subprocess.run(
            argv, input=b"", capture_output=True, start_new_session=True, timeout=START_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {START_SECONDS:g} seconds"
    if trial.returncode == 0:
        return None
    return " ".join(trial.stderr.decode(errors="replace").split()) or f"status {trial.returncode}"


async def _start_waiting(spec: Spec) -> tuple[Process, FdPassing | None]:
    """Start a sandbox's command, which then waits for the line with its limits."""
    shown = [*_SYSTEM_PATHS, *host_files.python_files(), *spec.grants.mounts]
    argv = [*_WAIT_FOR_LIMITS, shutil.which("bwrap") or "bwrap", *_ISOLATION]
    argv += _bind_options(shown, spec.hidden)

    code = host_files.code_for(spec.role)
    for place, source in code.items():
        argv += ["--ro-bind", str(source), str(CODE_FOLDER / "mcpyard" / place)]

    # bubblewrap's own variables stay readable inside, at /proc/1/environ, so it gets only the guest's.
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    if code:
        env["PYTHONPATH"] = os.pathsep.join(map(str, [CODE_FOLDER, *host_files.site_folders()]))

    with ExitStack() as pipes:
        descriptors = []
        for path, content in _ETC_FILES.items():
            descriptor = pipes.enter_context(_pipe_holding(content))
            descriptors.append(descriptor)
            argv += ["--file", str(descriptor), path]

        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
        argv += [*guest_command(sys.executable), DIE_WITH_PARENT]
        return await start_local_guest(spec, argv, env, descriptors)


@contextmanager
def _pipe_holding(content: bytes) -> Iterator[int]:
    """Yield a descriptor from which a few bytes can be read. Some builds of Python have no memory files."""
    read_end, write_end = os.pipe()
    try:
        with os.fdopen(write_end, "wb") as writer:
            writer.write(content)
        yield read_end
    finally:
        os.close(read_end)


def _bind_options(shown: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """Return the options that show each path read-only, and cover each hidden one wherever it would show."""
    options = []
    places = host_files.outermost(shown)
    for path in places:
        options += ["--ro-bind", str(path), str(path)]

    for path in host_files.paths_to_cover(places, hidden):
        if path.is_dir():
            options += ["--tmpfs", str(path), "--remount-ro", str(path)]
        else:
            options += ["--ro-bind", "/dev/null", str(path)]
    return options


def _resource_limits(limits: SandboxLimits, held: Collection[str]) -> dict[str, int]:
    """Return weaker substitutes for the limits that no control group holds. The guest sets them on itself."""
    rlimits = {}
    if "memory_mb" not in held:
        rlimits["DATA"] = limits.memory_mb * 2**20
    if "processes" not in held and _can_limit_processes():
        rlimits["NPROC"] = limits.processes
    return rlimits


def _can_limit_processes() -> bool:
    """Return whether RLIMIT_NPROC works. Root is exempt, and before Linux 5.14 outside processes count."""
    kernel = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
    return os.getuid() != 0 and kernel >= [5, 14]


def _limits_in_force(
    limits: SandboxLimits, held: Collection[str], rlimits: Collection[str]
) -> dict[str, Any]:
    """Return the limits for a result, with None for each that nothing enforces."""
    in_force = {name: value if name in held else None for name, value in limits}
    if "DATA" in rlimits:
        in_force["memory_mb_each"] = limits.memory_mb
    if "NPROC" in rlimits:
        in_force["processes"] = limits.processes
    return in_force


def _remove_groups_of_dead_runners() -> None:
    """Remove the empty control groups that killed runners have left, which nobody would look for."""
    for group in cgroups.groups(_OUR_GROUPS):
        owner = group.name.partition("@")[2]
        if runner_state(owner) == "dead":
            _remove_groups([group])


async def _remove_when_empty(groups: Collection[Path]) -> bool:
    """Remove control groups, giving their last processes two seconds to die. Return whether all are gone."""
    for _ in range(200):
        if _remove_groups(groups):
            return True
        await asyncio.sleep(0.01)
    return False


def _remove_groups(groups: Collection[Path]) -> bool:
    """Remove control groups, and return whether all are gone. The kernel refuses while one has processes."""
    for group in groups:
        with suppress(OSError):
            group.rmdir()
    return not any(group.exists() for group in groups)
