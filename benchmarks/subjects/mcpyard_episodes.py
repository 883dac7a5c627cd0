"""Episodes through the public API. Usage: episodes TASK ROWS SECONDS | live TASK ROWS COUNT."""

import sys

from meters import hold_episodes, time_episodes

from mcpyard import Episode, load_task

measure = sys.argv[1]
task = load_task(sys.argv[2])
rows = int(sys.argv[3])
amount = int(sys.argv[4])


def start() -> Episode:
    episode = Episode(task)
    assert episode.call("items_add_item", item="new").value == {"count": rows + 1}
    assert len(episode.call("list_items", limit=20).value["items"]) == 20
    return episode


def episode() -> None:
    assert len(start().changes()) == 1


if measure == "episodes":
    time_episodes(episode, amount)
else:
    hold_episodes(start, amount)
