"""bubblewrap: new namespaces, no network, and a file system built up from nothing."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from mcpyard.errors import YardError
from mcpyard.runner.sandboxes import cgroups, host_files
from mcpyard.runner.sandboxes.config import SandboxLimits
from mcpyard.runner.sandboxes.owner import fate, this_runner
from mcpyard.runner.sandboxes.process import ProcessBox, run_command
from mcpyard.runner.sandboxes.provider import SCRATCH_BYTES, Found, Provider, Spec, guest_source

CODE = Path("/opt/mcpyard")

# It waits for a line, so that it is under its limits before it has a child. The line holds the guest's.
_WHEN_CONFINED = ["/bin/sh", "-c", 'read -r limits && unset PWD && exec "$@" $limits', "sh"]
_WALLS = [
    *("--unshare-all", "--unshare-user", "--disable-userns"),
    *("--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"),
    *("--die-with-parent", "--new-session", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
    *("--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp", "--size", str(SCRATCH_BYTES), "--tmpfs", "/dev/shm"),
]
_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *(
        "/etc/alternatives",
        "/etc/ld.so.cache",
        "/etc/ssl/certs",
        "/etc/pki/tls/certs",
        "/etc/pki/ca-trust/extracted",
    ),
]
_ETC = {
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
    "/etc/passwd": "sandbox:x:1000:1000::/tmp:/bin/sh\n",
    "/etc/group": "sandbox:x:1000:\n",
}


class BubblewrapBox(ProcessBox):
    groups: Collection[Path] = ()

    async def confine(self, name: str, limits: SandboxLimits) -> None:
        held = await asyncio.to_thread(cgroups.confine, self._process.pid, f"{name}@{this_runner()}", limits)
        self.groups, stand_ins = held.values(), _resource_limits(limits, held)
        self.facts["limits"] |= {limit: getattr(limits, limit) for limit in held}
        if "DATA" in stand_ins:
            self.facts["limits"]["memory_mb_each"] = limits.memory_mb
        if "NPROC" in stand_ins:
            self.facts["limits"]["processes"] = limits.processes
        self.write(" ".join(f"{kind}={value}" for kind, value in stand_ins.items()).encode() + b"\n")

    async def stop(self) -> None:
        await super().stop()
        # Nothing inside can signal bubblewrap, but it can use up the memory that they share.
        if self.killed_by_another and not any(map(cgroups.ran_out_of_memory, self.groups)):
            self.fault = "bubblewrap was killed from outside."
        await _remove_when_empty(self.groups)

    async def is_gone(self) -> bool:
        return _remove_groups(self.groups) and await super().is_gone()


class Bubblewrap(Provider):
    name = "bwrap"
    _swept = False

    async def unavailable(self) -> str | None:
        if not (program := shutil.which("bwrap")):
            return "bubblewrap is not installed. On Linux, install the `bubblewrap` package."
        status, _, complaint = await run_command(
            [program, *_WALLS, *_binds(map(Path, _SYSTEM), ()), "/bin/sh", "-c", ""]
        )
        fix = "It needs version 0.8 or later, and a host that allows user namespaces."
        return f"bubblewrap doesn't work here ({complaint}). {fix}" if status else None

    async def prepare(self, spec: Spec) -> None:
        await host_files.precompile(spec.role)
        if not self._swept:  # A killed runner leaves only empty control groups, which nobody would look for.
            self._swept = True
            _remove_groups(
                g for g in cgroups.groups("mcpyard-*@*") if fate(g.name.partition("@")[2]) == "dead"
            )

    async def start(self, spec: Spec) -> BubblewrapBox:
        shown = [*map(Path, _SYSTEM), *host_files.python_files(), *spec.grants.mounts]
        argv = [
            shutil.which("bwrap") or "bwrap",
            *_WALLS,
            *_binds(shown, [*spec.hidden, *host_files.installed_copies()]),
        ]
        code = host_files.code_for(spec.role)
        for place, source in code.items():
            argv += ["--ro-bind", str(source), str(CODE / "mcpyard" / place)]
        # bubblewrap's own variables stay readable inside, at /proc/1/environ, so it gets only the guest's.
        env = {"PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        if code:
            env["PYTHONPATH"] = os.pathsep.join(map(str, [CODE, *host_files.site_folders()]))
        with ExitStack() as opened:
            descriptors = []
            for place_in_etc, text in _ETC.items():
                descriptors.append(descriptor := os.memfd_create("etc"))
                opened.callback(os.close, descriptor)
                os.pwrite(descriptor, text.encode(), 0)
                argv += ["--file", str(descriptor), place_in_etc]
            argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
            argv += [sys.executable, "-I", "-S", "-c", guest_source()]
            box = await BubblewrapBox.start_here(spec, [*_WHEN_CONFINED, *argv], env, descriptors)
        await box.confine(spec.id, self.limits(spec))
        return box

    async def found(self) -> list[Found]:
        names = sorted({group.name for group in cgroups.groups("mcpyard-*@*")})
        return [Found(name, owner, False) for name, _, owner in (each.partition("@") for each in names)]

    async def discard(self, name: str) -> None:
        if not await _remove_when_empty(cgroups.groups(f"{name}@*")):
            raise YardError("Its control group still has processes.")


def _binds(shown: Iterable[Path], hidden: Iterable[Path]) -> Iterator[str]:
    """Show each path read-only. Cover each hidden one, at every place where it would show."""
    places = host_files.outermost(shown)
    for path in places:
        yield from ("--ro-bind", str(path), str(path))
    for path in host_files.covers(places, hidden):
        cover = ("--tmpfs", str(path), "--remount-ro") if path.is_dir() else ("--ro-bind", "/dev/null")
        yield from (*cover, str(path))


def _resource_limits(limits: SandboxLimits, held: Collection[str]) -> dict[str, int]:
    """Weaker stand-ins for the limits that no control group holds. The guest sets them on itself."""
    stand_ins = {} if "memory_mb" in held else {"DATA": limits.memory_mb * 2**20}
    # Root is exempt, and before Linux 5.14 the user's processes outside the sandbox would count.
    kernel = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
    if "processes" not in held and os.getuid() and kernel >= [5, 14]:
        stand_ins["NPROC"] = limits.processes
    return stand_ins


async def _remove_when_empty(groups: Collection[Path]) -> bool:
    for _ in range(200):  # Their last processes may still be dying.
        if _remove_groups(groups):
            return True
        await asyncio.sleep(0.01)
    return False


def _remove_groups(groups: Iterable[Path]) -> bool:
    """The kernel refuses while a group has processes."""
    for group in (groups := list(groups)):
        with suppress(OSError):
            group.rmdir()
    return not any(group.exists() for group in groups)
