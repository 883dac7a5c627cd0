"""Private container engines. Tests use no other, and these can reach nothing beyond this machine.

Each keeps its images under /var/tmp, so a second run finds them built. Test processes take turns.
"""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import PATIENCE, ROOT, eventually, need

STORE = ROOT / ".peers/images"
WHEELS = STORE / "wheels"
BASE = "localhost/mcpyard-test-base:1"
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

    def __call__(self, *arguments, check=True, **options):
        """Run one of the engine's commands, and return its stdout."""
        argv = [self.name, *map(str, arguments)]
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
    """An engine in a network namespace of its own. With `bridges` it can make networks, as Compose does."""
    name = "docker-bridges" if bridges else "docker"
    with _exclusive_use(name, "dockerd") as (folder, env), ExitStack() as stack:
        (folder / "daemon.json").write_text("{}")
        argv = ["dockerd", f"--config-file={folder}/daemon.json", f"--host=unix://{folder}/docker.sock"]
        argv += [f"--data-root={_image_folder(name)}", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"]
        if not bridges:
            argv += ["--bridge=none", "--iptables=false", "--ip-forward=false"]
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
