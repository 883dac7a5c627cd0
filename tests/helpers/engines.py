"""Private container engines. Tests use no other, and these can reach nothing beyond this machine.

Each keeps its images under /var/tmp, so a second run finds them built. Test processes take turns.
"""

import fcntl
import json
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import PATIENCE, ROOT, eventually, need, peer

STORE = ROOT / ".peers/images"
WHEELS = STORE / "wheels"
BASE = "localhost/mcpyard-test-base:1"
USER = "mcpyard-tests"
"""An unprivileged user with subordinate ids, whom .ci/setup/sandboxes.sh creates."""
# An empty /run keeps it from adopting this machine's containerd.
_OWN_PLACES = 'ip link set lo up && mount -t tmpfs none /run && exec "$@"'


def _image_folder(name):
    """Outside the checkout, because images hold tasks, and a test mounts the checkout."""
    return Path(f"/var/tmp/mcpyard-tests-{STORE.stat().st_ino}", name)


@dataclass
class Engine:
    name: str
    env: dict
    """What points its client, and mcpyard, at this engine and the test base."""
    inside: tuple = ()
    """Put this before a command to run it in the engine's network namespace."""
    login: tuple = ()
    """Put this before a command to run it as the user of a rootless engine, with `env` and nothing else."""

    def __call__(self, *arguments, check=True, **options):
        """Run one of the engine's commands, and return its stdout."""
        argv = [*self.login, self.name, *map(str, arguments)]
        env = os.environ | self.env
        done = subprocess.run(
            argv, env=env, capture_output=True, text=True, timeout=5 * PATIENCE, check=False, **options
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def containers(self, *options):
        return self("ps", "--format={{.Names}}", *options).split()


@contextmanager
def _exclusive_use(name, program):
    """Wait for an engine's store to be free. Yield a temporary folder, and variables that name a config."""
    need(os.geteuid() == 0 and shutil.which(program), f"needs root and {program}")
    need((STORE / "base.tar").exists() and WHEELS.exists(), "needs a base image: run .ci/setup/sandboxes.sh")
    # A short folder, because a socket's path has at most 107 bytes.
    with (STORE / f"{name}.lock").open("w") as lock, tempfile.TemporaryDirectory(prefix="engine-") as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        config = Path(folder, "mcpyard.toml")
        config.write_text(f'[images]\nbase = "{BASE}"\nwheels = {json.dumps(str(WHEELS))}\n')
        yield Path(folder), {"MCPYARD_CONFIG": str(config)}


@contextmanager
def _with_base_image(engine):
    """Give an engine the base image, and remove its containers afterwards."""
    if not engine("images", "--quiet", BASE):
        engine("import", "--change=ENV PATH=/usr/local/bin:/usr/bin:/bin", STORE / "base.tar", BASE)
    try:
        yield engine
    finally:
        if left := engine("ps", "--all", "--quiet").split():
            engine("rm", "--force", *left)


@contextmanager
def docker(*, bridges=False):
    """An engine in a network namespace of its own. With `bridges` it can make networks, as Compose does.

    Otherwise it builds with BuildKit, unless a test sets DOCKER_BUILDKIT to 0.
    """
    name = "docker-bridges" if bridges else "docker-buildkit"
    with _exclusive_use(name, "dockerd") as (folder, env), ExitStack() as stack:
        (folder / "daemon.json").write_text("{}")
        argv = ["dockerd", f"--config-file={folder}/daemon.json", f"--host=unix://{folder}/docker.sock"]
        argv += [f"--data-root={_image_folder(name)}", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"]
        if not bridges:
            argv += ["--bridge=none", "--iptables=false", "--ip-forward=false"]
            (folder / "client/cli-plugins").mkdir(parents=True)
            (folder / "client/cli-plugins/docker-buildx").symlink_to(peer("buildx") / "docker-buildx")
            env["DOCKER_BUILDKIT"] = "1"
        # It dies with the tests, and its mounts go with it.
        private = ["setpriv", "--pdeathsig=TERM", "unshare", "--net", "--mount"]
        log = stack.enter_context((folder / "log").open("w"))
        daemon = subprocess.Popen([*private, "sh", "-c", _OWN_PLACES, "sh", *argv], stdout=log, stderr=log)
        stack.enter_context(daemon)
        stack.callback(daemon.terminate)
        env |= {"DOCKER_HOST": f"unix://{folder}/docker.sock", "DOCKER_CONFIG": str(folder / "client")}
        engine = Engine("docker", env, ("nsenter", f"--net=/proc/{daemon.pid}/ns/net"))
        eventually(lambda: daemon.poll() is not None or engine("ps", check=False))
        assert daemon.poll() is None, (folder / "log").read_text()
        yield stack.enter_context(_with_base_image(engine))


@contextmanager
def podman():
    with _exclusive_use("podman", "podman") as (folder, env):
        # podman remembers these folders, so they stay the same. It refuses a runroot past 50 characters.
        state = Path(f"/run/mcpyard-tests-{STORE.stat().st_ino}")
        images = _image_folder("podman")
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{images}"\nrunroot = "{state}/storage"\n'
        )
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\n'
            '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
            f'tmp_dir = "{state}/engine"\n'
        )
        env |= {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }
        with _with_base_image(Engine("podman", env)) as engine:
            yield engine


def _view_for_another_user():
    """Return a script that lets any user reach our Python and the checkout, for a private mount namespace.

    bubblewrap can't make this view, since it would take the setuid bit from `newuidmap`.
    """
    needed = sorted({path.resolve() for path in (ROOT, STORE, Path(sys.prefix), Path(sys.base_prefix))})
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    commands = [["umask", "022"], ["mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run"]]
    for number, path in enumerate(needed):
        commands.append(["mount", "--mkdir", "--bind", path, f"/run/needed/{number}"])
    for folder in sorted(closed):
        commands.append(["mount", "--mkdir", "-t", "tmpfs", "-o", "mode=755", "none", folder])
    for number, path in enumerate(needed):
        commands.append(["mount", "--mkdir", "--bind", "-o", "ro", f"/run/needed/{number}", path])
    return " && ".join(shlex.join(map(str, command)) for command in commands)


@contextmanager
def logged_in(name, env=None):
    """Yield the words that run a command as a user, with no network and a new home folder to start in."""
    need(os.geteuid() == 0, "needs root, to become another user")
    need(name in [user.pw_name for user in pwd.getpwall()], f"needs {name}: run .ci/setup/sandboxes.sh")
    user = pwd.getpwnam(name)
    # A user namespace can't drop the flags of a file system, and many people's /home has these.
    own_folder = f"mount --mkdir -t tmpfs -o nosuid,nodev,mode=700,uid={user.pw_uid},gid={user.pw_gid} none"
    script = f"{_view_for_another_user()} && {own_folder} /run/home && {own_folder} /run/session"
    script += " && ip link set lo up && echo ready && exec cat"

    # All commands share one namespace, because rootless podman's later ones join that of its first.
    argv = ["unshare", "--net", "--mount", "sh", "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        variables = {
            "PATH": f"/run/home/bin:{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": "/run/home",
            "XDG_RUNTIME_DIR": "/run/session",
            "DOCKER_HOST": "unix:///nonexistent",
            **(env or {}),
        }
        enter = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
        become = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        settings = [f"{variable}={value}" for variable, value in variables.items()]
        yield (*enter, *become, "env", "--ignore-environment", "--chdir=/run/home", *settings)


@contextmanager
def rootless_podman():
    """podman, run by an unprivileged user who has no control groups."""
    with _exclusive_use("podman-rootless", "podman") as (folder, env):
        need(shutil.which("newuidmap"), "needs uidmap")
        # Not beside the other engines' images, because only root may enter their folder.
        images = Path(f"/var/tmp/mcpyard-tests-rootless-{STORE.stat().st_ino}")
        # The default driver of podman 4.3 copies a whole image for each layer and each container.
        (folder / "storage.conf").write_text('[storage]\ndriver = "overlay"\n')
        # crun refuses a machine that has control groups of both versions.
        (folder / "containers.conf").write_text('[engine]\nruntime = "runc"\n')
        folder.chmod(0o755)
        env |= {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "XDG_DATA_HOME": str(images),
        }
        with logged_in(USER, env) as login:
            images.mkdir(parents=True, exist_ok=True)
            shutil.chown(images, USER, USER)
            engine = Engine("podman", env, login=login)
            try:
                with _with_base_image(engine):
                    yield engine
            finally:
                engine("system", "migrate")  # This ends the process that holds its user namespace.
