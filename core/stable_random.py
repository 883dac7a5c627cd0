"""A `Random` whose draws are the same in every version of Python."""

from collections.abc import Iterable, MutableSequence, Sequence
from itertools import accumulate
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

_FLOAT_BITS = 53


class StableRandom(Random):
    """Builds each discrete draw on `random()`, which is the only method that Python promises to keep."""

    def _below(self, limit: int) -> int:
        """Return a whole number from 0 to `limit - 1`."""
        if limit < 1:
            raise ValueError("there is nothing to choose from")
        number = 0
        bits = 0
        while bits < limit.bit_length() + 16:  # The spare bits keep the choice even.
            number = (number << _FLOAT_BITS) + int(self.random() * 2**_FLOAT_BITS)
            bits += _FLOAT_BITS
        return (number * limit) >> bits

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        if stop is None:
            return self._below(start)
        count = -((start - stop) // step)
        return start + step * self._below(count)

    def randint(self, a: int, b: int) -> int:
        return self.randrange(a, b + 1)

    def choice(self, seq: Any) -> Any:
        return seq[self._below(len(seq))]

    def choices(
        self,
        population: Any,
        weights: Sequence[Any] | None = None,
        *,
        cum_weights: Sequence[Any] | None = None,
        k: int = 1,
    ) -> list[Any]:
        if weights is not None:
            cum_weights = list(accumulate(weights))
        if cum_weights is None:
            return [self.choice(population) for _ in range(k)]
        if len(cum_weights) != len(population) or cum_weights[-1] <= 0:
            raise ValueError("give one weight for each member, with a total above zero")
        return [population[self._weighted_index(cum_weights)] for _ in range(k)]

    def _weighted_index(self, cum_weights: Sequence[Any]) -> int:
        point = self.random() * cum_weights[-1]
        return sum(weight <= point for weight in cum_weights[:-1])

    def shuffle(self, x: MutableSequence[Any]) -> None:
        x[:] = self.sample(x, len(x))

    def sample(self, population: Sequence[T], k: int, *, counts: Iterable[int] | None = None) -> list[T]:
        if not isinstance(population, Sequence):
            raise TypeError("the population must be a sequence. Sort a set or a dict first")
        if counts is not None:
            repeated: list[T] = []
            for member, count in zip(population, counts, strict=True):
                repeated += [member] * count
            population = repeated
        if not 0 <= k <= len(population):
            raise ValueError(f"can't choose {k} of {len(population)}")

        # A Fisher-Yates shuffle that stores only what it has moved, so that a long range costs nothing.
        moved: dict[int, int] = {}
        chosen = []
        for place in range(k):
            other = self.randrange(place, len(population))
            chosen.append(population[moved.get(other, other)])
            moved[other] = moved.get(place, place)
        return chosen
