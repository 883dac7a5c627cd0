"""A Ray cluster of two hosts, which are namespaces of this machine with one cable and no way out.

The worker has its own network, processes and /tmp, and doesn't see the folder that the tests work in.

By default, Ray probes cloud metadata addresses and an outside address. `_ray_settings` turns those off.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HEAD_IP = "10.99.0.1"
WORKER_IP = "10.99.0.2"
ADDRESS = f"{HEAD_IP}:6379"
FIRST_ACTOR_PORT = 10_000
LAST_ACTOR_PORT = 10_999

OWN_PROCESSES_AND_MOUNTS = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE = ["unshare", "--net", *OWN_PROCESSES_AND_MOUNTS]
NSENTER = ["nsenter", "--net", "--mount", "--pid"]
if os.geteuid() != 0:
    UNSHARE.append("--map-root-user")
    NSENTER += ["--user", "--preserve-credentials"]

NETWORK = f"""
mount -t tmpfs none /run
mount --bind "$HOME/hosts" /etc/hosts
mount --bind "$HOME/nsswitch.conf" /etc/nsswitch.conf
ip netns add worker
ip link add cable type veth peer name cable netns worker
ip address add {HEAD_IP}/30 dev cable
ip -n worker address add {WORKER_IP}/30 dev cable
for link in lo cable; do
    ip link set $link up
    ip -n worker link set $link up
done
"""


@dataclass
class TwoHosts:
    """A running cluster, as a user on its head meets it."""

    pid: int
    env: dict[str, str]
    head: str
    worker: str
    """Ray's ids of the two nodes."""

    def on_head(self, *argv):
        """Return the words that run a program on the head, in the working folder."""
        settings = [f"{name}={value}" for name, value in self.env.items()]
        return [*NSENTER, f"--target={self.pid}", "env", f"--chdir={Path.cwd()}", *settings, *map(str, argv)]

    def reset_connections_to_actors(self):
        """Break the connections to the worker's actors, while Ray still hears from the node."""
        ports = f"dport >= {FIRST_ACTOR_PORT} and dport <= {LAST_ACTOR_PORT}"
        argv = self.on_head("ss", "--kill", "--tcp", f"dst {WORKER_IP} and {ports}")
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)

    def pull_the_cable(self):
        """Take the link down. Its connections are closed too, which spares a minute of timeouts."""
        subprocess.run(self.on_head("ip", "link", "set", "cable", "down"), check=True)
        argv = self.on_head("ss", "--kill", "--tcp", f"dst {WORKER_IP}")
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)


def can_make_hosts():
    probe = [*UNSHARE, "ip", "link", "add", "type", "veth"]
    return shutil.which("unshare") and shutil.which("ip") and subprocess.call(probe) == 0


@contextmanager
def two_hosts(private_folder, variables):
    """Start the cluster, whose nodes have the `variables`. The worker doesn't see `private_folder`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Ray's sockets need short paths.
        settings = _ray_settings(Path(home))
        with subprocess.Popen(
            [*UNSHARE, sys.executable, __file__, "head", private_folder],
            env=os.environ | settings | variables,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as unshare:
            nodes = json.loads(unshare.stdout.readline())
            pid = int(subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(unshare.pid)]))
            yield TwoHosts(pid, settings, nodes[HEAD_IP], nodes[WORKER_IP])


def _ray_settings(home):
    """Fill a home folder, and return the variables with which Ray connects only to its own nodes."""
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Without it, Ray asks which cloud this is.
    (home / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    (home / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    return {
        "HOME": str(home),
        "PYTHONDONTWRITEBYTECODE": "",  # A node gives up if its helpers are slow to start.
        "RAY_TMPDIR": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "a-made-up-token",
        "RAY_health_check_period_ms": "1000",
        "RAY_worker_niceness": "0",  # By default, other tests would starve the actors.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray finds its own address by way of a public one.
    }


def _start_node(ip, **options):
    """Do what `ray start` does, which under these settings refuses to start a second node."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    parameters = RayParams(
        node_ip_address=ip,
        num_cpus=1,
        num_gpus=0,
        object_store_memory=80 * 2**20,
        min_worker_port=FIRST_ACTOR_PORT,
        max_worker_port=LAST_ACTOR_PORT,
        include_log_monitor=False,
        **options,
    )
    return Node(parameters, head=ip == HEAD_IP, shutdown_at_exit=False, spawn_reaper=False)


def _be_the_head(private_folder):
    """Start both nodes, print their ids, and wait for the input to close."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["sh", "-ec", NETWORK], check=True)
    head = _start_node(HEAD_IP, gcs_server_port=6379, include_dashboard=False, no_monitor=True)

    host = ["nsenter", "--net=/run/netns/worker", "unshare", *OWN_PROCESSES_AND_MOUNTS]
    argv = [*host, sys.executable, __file__, "worker", private_folder]
    worker = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
    print(json.dumps({HEAD_IP: head.node_id, WORKER_IP: worker.stdout.readline().strip()}), flush=True)
    sys.stdin.read()


def _be_the_worker(private_folder):
    """Cover the head's files, start a node, print its id, and wait for the input to close."""
    # The installation stays, even if it lies in /tmp.
    installation = (Path(__file__).parents[2], sys.prefix, sys.base_prefix)
    descriptors = {folder: os.open(folder, os.O_PATH) for folder in installation}
    for folder in (private_folder, "/tmp", "/dev/shm"):
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    for folder, descriptor in descriptors.items():
        if not Path(folder).exists():
            Path(folder).mkdir(parents=True)
            source = f"/proc/{os.getpid()}/fd/{descriptor}"
            subprocess.run(["mount", "--no-canonicalize", "--rbind", source, folder], check=True)

    os.environ.pop("TMPDIR", None)
    os.environ |= _ray_settings(Path.home())
    print(_start_node(WORKER_IP, gcs_address=ADDRESS).node_id, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    {"head": _be_the_head, "worker": _be_the_worker}[sys.argv[1]](sys.argv[2])
    os._exit(0)  # Ray's processes end with the namespace.
