"""The limit on this process's open files, of which each episode and each session needs a few.

This source is also pasted into the guest, so it may use only the standard library of Python 3.8.
"""

import resource
from contextlib import suppress

_WANTED = 2**16


def allow_many_open_files() -> None:
    """Raise the soft limit, as far as the hard limit allows. It starts at 1,024 on Linux and 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    with suppress(ValueError):  # A kernel may have a lower limit of its own.
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
