"""Measures on many tasks in one process: `starts SEEDS` or `pass EVERY`. Each prints one JSON value."""

import json
import sys
import time

import psutil

from mcpyard import Episode, Task, TaskSet

STARTS = 20_000


def time_starts(seeds: int) -> None:
    """Print the CPU microseconds to start an episode and make one call, taking the seeds in turn."""
    tasks = []
    for number in range(seeds):
        tasks.append(Task(prompt="Look.", environment="warehouse", generate={"size": 200, "seed": number}))
    hashes = [Episode(task).seed_hash for task in tasks]

    began = time.process_time()
    for number in range(STARTS):
        episode = Episode(tasks[number % seeds])
        assert episode.seed_hash == hashes[number % seeds]
        assert not episode.call("get_order", order_id=1).failed
    print((time.process_time() - began) / STARTS * 1e6)


def measure_pass(every: int) -> None:
    """Play and grade the bundled instances. Print their count, and the MB half way and at the end."""
    tasks = TaskSet("families")[::every]
    megabytes = []
    for half in (tasks[::2], tasks[1::2]):
        for task in half:
            episode = Episode(task)
            assert episode.grade(episode.play()).passed, task.name
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
    print(json.dumps([len(tasks), *megabytes]))


if __name__ == "__main__":
    measure = {"starts": time_starts, "pass": measure_pass}[sys.argv[1]]
    measure(int(sys.argv[2]))
