"""What the grader's searches share: a limit on their work, and splitting a problem into independent parts."""

from collections.abc import Iterable, Sequence

from mcpyard.errors import PermanentError


class SearchTooLong(PermanentError):
    """The grader can't tell the score. It never gives a lower one instead."""

    def __init__(self) -> None:
        super().__init__(
            "The grader stopped searching for the best way to pair the changed rows with the task's "
            "expectations, so the episode has no score. Too many of them look alike. "
            "Give those expectations a column that tells them apart."
        )


class WorkLimit:
    """Counts a search's steps. Steps and not seconds, so that a verdict never depends on the machine."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int) -> None:
        """Count some steps, and raise `SearchTooLong` if they were too many."""
        self._left -= steps
        if self._left < 0:
            raise SearchTooLong


def connected_parts(items: Iterable[int], ties: Iterable[Sequence[int]]) -> list[list[int]]:
    """Split items into the parts that ties hold together. A tie joins all its members. Order is kept."""
    leaders: dict[int, int] = {}

    def leader_of(item: int) -> int:
        while leaders.setdefault(item, item) != item:
            leaders[item] = leaders[leaders[item]]  # This keeps the chains short.
            item = leaders[item]
        return item

    for tie in ties:
        for member in tie[1:]:
            leaders[leader_of(member)] = leader_of(tie[0])

    parts: dict[int, list[int]] = {}
    for item in items:
        parts.setdefault(leader_of(item), []).append(item)
    return list(parts.values())
