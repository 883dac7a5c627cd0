"""The program that a `command` sandbox's Python reads at its prompt. It greets the runner and runs the guest.

Like the guest, it needs only the standard library of Python 3.8+.
"""

from __future__ import annotations

import json
import os
import site
import sys
import traceback
from pathlib import Path

GREETING = "mcpyard is here: "


def boot(guest_source: str, kept_variables: list[str]) -> None:
    """Run the guest. This never returns, since the prompt would then read the tunnel as code."""
    try:
        _clear_variables(kept_variables)
        for stream in (sys.stdout, sys.stderr):
            print(GREETING + json.dumps(sys.executable), file=stream, flush=True)
        exec(compile(guest_source, "<guest>", "exec"), {"__name__": "__main__"})
    except Exception:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def _clear_variables(kept: list[str]) -> None:
    """Drop all but a few variables, since the command may have passed on the user's secrets."""
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    variables["PYTHONUSERBASE"] = site.getuserbase()  # HOME will be a scratch folder.
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ.clear()
    os.environ.update(variables)
