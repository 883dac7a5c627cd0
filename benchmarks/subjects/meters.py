"""The two measurements that run inside a subject's own process. Each prints one JSON value."""

import json
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path


def time_episodes(episode: Callable[[], None], seconds: float) -> None:
    """Print episodes per CPU-second."""
    for _ in range(3):
        episode()
    count = 0
    start = time.process_time()
    while (spent := time.process_time() - start) < seconds:
        episode()
        count += 1
    print(count / spent)


def hold_episodes(start: Callable[[], object], most: int) -> None:
    """Print how many used episodes could be alive at once with 1,024 descriptors, and the kB of each."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with Path("/proc/self/statm").open("rb", buffering=0) as statm:

        def resident() -> int:
            return int(os.pread(statm.fileno(), 99, 0).split()[1]) * resource.getpagesize()

        live = [start()]
        before = resident()
        try:
            while len(live) < most:
                live.append(start())
        except Exception:  # Running out of descriptors comes in many shapes, and is the result.
            pass
        print(json.dumps([len(live), (resident() - before) / (len(live) - 1) / 1000]), flush=True)
    os._exit(0)
