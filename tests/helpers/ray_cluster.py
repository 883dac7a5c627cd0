"""Runs a command beside a Ray cluster of two nodes, in namespaces where nothing but loopback exists.

With its default settings, starting a cluster probes cloud metadata addresses and an outside address.

    python ray_cluster.py SCRATCH COMMAND...

The command finds the cluster in $CLUSTER, and the id of the second node's raylet in $SECOND_RAYLET.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
UNSHARE += ["--map-root-user"] * (os.geteuid() != 0)
NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}


def enter_namespaces(scratch, command):
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    (scratch / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    (scratch / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    setup = (
        'ip link set lo up && mount --bind "$HOME/hosts" /etc/hosts'
        ' && mount --bind "$HOME/nsswitch.conf" /etc/nsswitch.conf && "$@"'
    )
    env = os.environ | {
        "HOME": str(scratch),
        "PYTHONDONTWRITEBYTECODE": "",  # A node gives up if its helpers are slow to start.
        "RAY_TMPDIR": str(scratch),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    os.execvpe(
        "unshare", [*UNSHARE, "sh", "-c", setup, "sh", sys.executable, __file__, "--inside", *command], env
    )


def run_beside_cluster(command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    [raylet] = cluster.add_node(**NODE).all_processes["raylet"]
    env = os.environ | {"CLUSTER": cluster.address, "SECOND_RAYLET": str(raylet.process.pid)}
    os._exit(subprocess.call(command, env=env))  # The nodes end with the namespace.


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        run_beside_cluster(sys.argv[2:])
    enter_namespaces(Path(sys.argv[1]), sys.argv[2:])
