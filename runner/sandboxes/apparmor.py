"""Ubuntu's restriction of user namespaces, which stops bubblewrap from 24.04 on."""

import os
import shlex
from pathlib import Path

SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_PROFILE_FILE = "/etc/apparmor.d/bwrap"


def restricts_user_namespaces() -> bool:
    """Return whether this user's programs need a profile to use a user namespace."""
    try:
        return os.geteuid() != 0 and SWITCH.read_text().strip() == "1"
    except OSError:
        return False


def advice(program: str) -> str:
    """Return the commands that exempt one program. They stand on lines of their own, to be copied."""
    path = Path(program).resolve()  # A profile applies to the real file.
    profile = ["abi <abi/4.0>,", f'profile bwrap "{path}" flags=(unconfined) {{', "userns,", "}"]
    return (
        f"AppArmor restricts user namespaces (kernel.{SWITCH.name} is 1). To allow them to bubblewrap:\n"
        f"  printf '%s\\n' {shlex.join(profile)} | sudo tee {_PROFILE_FILE}\n"
        f"  sudo apparmor_parser -r {_PROFILE_FILE}\n"
    )
