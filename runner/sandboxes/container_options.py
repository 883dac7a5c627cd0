"""The options of `docker create` and `podman create` that isolate and limit a sandbox."""

import csv
import io
import os
from dataclasses import dataclass
from typing import Any, Self

from mcpyard.runner.sandboxes import host_files
from mcpyard.runner.sandboxes.cgroups import CONTROLLERS
from mcpyard.runner.sandboxes.config import SandboxLimits
from mcpyard.runner.sandboxes.provider import SCRATCH_BYTES, Spec

ISOLATION = [
    "--network=none",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--hostname=sandbox",
    "--no-healthcheck",
    "--pull=never",
    "--workdir=/",
    f"--tmpfs=/tmp:rw,exec,nosuid,mode=1777,size={SCRATCH_BYTES}",
    f"--shm-size={SCRATCH_BYTES}",
    "--log-driver=none",  # Or the engine would keep a copy of all that leaves through the tunnel.
]

_DOCKER_LIMIT_FLAGS = {"memory_mb": "MemoryLimit", "processes": "PidsLimit", "cpus": "CpuCfsQuota"}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")


@dataclass(frozen=True)
class Dialect:
    """The options in which the engines differ."""

    create_options: tuple[str, ...]
    start_options: tuple[str, ...] = ()
    tmpfs_fields: tuple[str, ...] = ()
    """What to add to the `--mount` that covers a hidden folder."""


DOCKER = Dialect(
    # Empty values keep the client from copying its proxy settings in, passwords and all.
    create_options=(
        *(f"--env={variable}=" for variable in _PROXY_VARIABLES),
        *(f"--env={variable.upper()}=" for variable in _PROXY_VARIABLES),
    )
)
PODMAN = Dialect(
    create_options=("--http-proxy=false", "--read-only-tmpfs=false", "--stop-timeout=0"),
    start_options=("--detach-keys=",),  # Two bytes in the tunnel would detach the client.
    tmpfs_fields=("notmpcopyup",),  # Or the cover would hold a copy of what it hides.
)


@dataclass(frozen=True)
class EngineHost:
    """What the machine under an engine can do."""

    dialect: Dialect
    cpus: int
    enforced_limits: frozenset[str]
    is_rootless: bool
    has_selinux: bool
    has_one_user: bool = False
    """Whether root is the only user that a container can have."""

    @classmethod
    def from_info(cls, info: dict[str, Any]) -> Self:
        """Read the output of `info`. Its shape tells the engine, since `docker` may be an alias of podman."""
        if "host" in info:
            return cls._from_podman(info["host"])
        return cls._from_docker(info)

    @classmethod
    def _from_podman(cls, host: dict[str, Any]) -> Self:
        security = host.get("security", {})
        is_rootless = bool(security.get("rootless"))
        controllers = host["cgroupControllers"] or ()
        if is_rootless and host.get("cgroupManager") != "systemd":
            controllers = ()  # podman then accepts the limits, but gives a container no cgroup.

        user_ranges = host.get("idMappings", {}).get("uidmap") or ()
        return cls(
            PODMAN,
            host["cpus"],
            frozenset(limit for limit, name in CONTROLLERS.items() if name in controllers),
            is_rootless=is_rootless,
            has_selinux=bool(security.get("selinuxEnabled")),
            has_one_user=sum(each["size"] for each in user_ranges) == 1,
        )

    @classmethod
    def _from_docker(cls, info: dict[str, Any]) -> Self:
        enforced = frozenset(limit for limit, flag in _DOCKER_LIMIT_FLAGS.items() if info.get(flag))
        security = info.get("SecurityOptions") or ()
        return cls(
            DOCKER,
            info["NCPU"],
            enforced,
            is_rootless="name=rootless" in security,
            has_selinux="name=selinux" in security,
        )

    def limits_in_force(self, wanted: SandboxLimits) -> dict[str, Any]:
        """Return the limits, with None for each that the engine would accept and not enforce."""
        limits = wanted.model_dump()
        limits["cpus"] = min(wanted.cpus, self.cpus)
        for name in limits.keys() - self.enforced_limits:
            limits[name] = None
        return limits


def limit_options(limits: dict[str, Any]) -> list[str]:
    """Return the options that set what `limits_in_force` gave."""
    options = []
    if memory := limits["memory_mb"]:
        options += [f"--memory={memory}m", f"--memory-swap={memory}m"]
    if processes := limits["processes"]:
        options.append(f"--pids-limit={processes}")
    if cpus := limits["cpus"]:
        options.append(f"--cpus={cpus:.2f}")
    return options


def user_options(spec: Spec, host: EngineHost) -> list[str]:
    """Return the options that set the user and groups. A container with mounts runs as us, to read them."""
    if not spec.grants.mounts:
        return ["--user=1000:1000"]
    if host.is_rootless:  # Such an engine maps our user to its root, and none of our other groups.
        return ["--user=0:0"]
    groups = [f"--group-add={group}" for group in os.getgroups()]
    return [f"--user={os.getuid()}:{os.getgid()}", *groups]


def mount_options(spec: Spec, host: EngineHost) -> list[str]:
    """Return the options that show the mounts read-only, and cover what is hidden inside them."""
    if not spec.grants.mounts:
        return []
    shown = host_files.outermost(spec.grants.mounts)
    covered = host_files.paths_to_cover(shown, spec.hidden)

    options = []
    if host.has_selinux:  # SELinux would forbid reading the mounts, unless we relabelled the user's files.
        options.append("--security-opt=label=disable")
    for path in shown:
        if path not in covered:
            options.append(_mount_option("type=bind", f"source={path}", f"target={path}"))
    for path in covered:
        if path.is_dir():
            options.append(_mount_option("type=tmpfs", *host.dialect.tmpfs_fields, f"target={path}"))
        else:
            options.append(_mount_option("type=bind", "source=/dev/null", f"target={path}"))
    return options


def _mount_option(*fields: str) -> str:
    """Return one `--mount`. Both engines read it as CSV, so a comma in a path stays part of the path."""
    line = io.StringIO()
    csv.writer(line).writerow([*fields, "ro=true"])
    return f"--mount={line.getvalue().rstrip()}"
