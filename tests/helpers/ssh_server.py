"""A real sshd on loopback, with keys, a config and a user of its own. It reads none of this machine's."""

import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import eventually, free_port, is_listening, need_bwrap, peer

_SERVER_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
AuthenticationMethods publickey
PidFile none
PermitUserRC no
StrictModes no
"""
_CLIENT_CONFIG = """
HostName 127.0.0.1
Port {port}
User visitor
BatchMode yes
IdentityFile {folder}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
GlobalKnownHostsFile none
"""


@dataclass
class SshServer:
    ssh: list
    """The words that run a command there."""
    process: subprocess.Popen

    def stop(self):
        """End the server and all its sessions."""
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(hidden):
    """Yield a server on which the `hidden` folders are empty, as they would be on another machine."""
    need_bwrap()
    programs = peer("openssh").resolve()
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="sshd-") as name:
        folder = Path(name)
        for key in ("host_key", "user_key"):
            subprocess.run([programs / "ssh-keygen", "-qted25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
        (folder / "sshd_config").write_text(_SERVER_CONFIG.format(port=port, folder=folder))
        (folder / "ssh_config").write_text(_CLIENT_CONFIG.format(port=port, folder=folder))
        (folder / "passwd").write_text(f"visitor:x:1000:1000::{folder}:/bin/sh\n")

        # As root, sshd would need an account and a folder on this machine. So it runs as a made-up user.
        argv = ["bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--unshare-pid", "--clearenv"]
        argv += ["--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc"]
        for place in hidden:
            argv += ["--tmpfs", place]
        argv += ["--ro-bind", folder / "passwd", "/etc/passwd", "--ro-bind", "/dev/null", "/etc/shadow"]
        argv += ["--chdir", folder, programs / "sshd", "-D", "-f", folder / "sshd_config"]
        process = subprocess.Popen([*argv, "-E", folder / "log"])
        server = SshServer([str(programs / "ssh"), "-F", f"{folder}/ssh_config", "-T", "there"], process)
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, (folder / "log").read_text()
            yield server
        finally:
            server.stop()
