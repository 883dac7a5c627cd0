"""What a run's tokens cost, at the prices that the user gives. Prices change, so we ship none."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from mcpyard.documents import Document, StrictModel
from mcpyard.errors import Mistake
from mcpyard.model_log import Message, count_tokens
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Result

TOKENS_PER_PRICE = 1_000_000

Amount = Annotated[float, Field(ge=0, le=1e12)]


class ModelPrice(StrictModel):
    """What a million tokens of each kind cost. The cache's tokens cost as other input does by default."""

    input: Amount
    output: Amount
    cached: Amount | None = None
    cache_write: Amount | None = None

    def of(self, tokens: dict[str, int]) -> float:
        """Return the cost of counts like `Result.tokens`, whose `input` includes the cache's tokens."""
        cost = tokens.get("output", 0) * self.output
        other_input = tokens.get("input", 0)
        for kind, price in (("cached", self.cached), ("cache_write", self.cache_write)):
            if price is not None:
                cost += tokens.get(kind, 0) * price
                other_input -= tokens.get(kind, 0)
        return (cost + other_input * self.input) / TOKENS_PER_PRICE


class PriceFile(StrictModel):
    """The content of a file of prices."""

    currency: str = Field(default="USD", min_length=1, max_length=20)
    models: dict[str, ModelPrice]


@dataclass(frozen=True)
class RunCost:
    """What the agent's model cost in a run."""

    currency: str
    total: float
    retries: float
    """The part of the total that went on tries that ended in an error, and on requests sent again."""
    per_episode: float
    """The mean over saved episodes, without `retries`."""
    tasks: dict[str, float]
    """Each task's total, without `retries`."""
    uncounted: int
    """How many of the model's answers came with no count of tokens. They are in no figure."""


class Prices:
    """A user's prices, by model."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._file = document.parse(PriceFile)
        self.currency = self._file.currency

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML or JSON file, or raise `InputError`."""
        return cls(Document.read(path))

    def of_episode(self, result: Result) -> float:
        """Return the cost of the answers that the agent got. Raise `InputError` for an unpriced model."""
        cost = 0.0
        for message in result.messages:
            cost += self._cost(count_tokens([message]), _model_of(message, result))
        return cost

    def of_run(self, folder: RunFolder) -> RunCost | None:
        """Return a run's cost, or None if no model answered in it."""
        tasks: dict[str, float] = defaultdict(float)
        retries = 0.0
        episodes = 0
        answers = 0
        uncounted = 0
        for result in folder.results():
            episodes += 1
            tasks[result.task] += self.of_episode(result)
            for each_try in _tries(folder, result):
                answers += len(each_try.messages)
                uncounted += sum(message.input_tokens is None for message in each_try.messages)
                retries += self._of_repeats(each_try)
                if each_try is not result:
                    retries += self.of_episode(each_try)

        if not answers:
            return None
        saved = sum(tasks.values())
        return RunCost(self.currency, saved + retries, retries, saved / episodes, dict(tasks), uncounted)

    def _of_repeats(self, result: Result) -> float:
        """Return the cost of the requests that were sent again, at the price of the last answer's model."""
        if not result.messages:
            return 0.0
        return self._cost(result.repeated_tokens, _model_of(result.messages[-1], result))

    def _cost(self, tokens: dict[str, int] | None, model: str) -> float:
        if tokens is None:
            return 0.0
        if model not in self._file.models:
            what = f"there is no price for {model!r:.200}, which the run used."
            raise self._document.error([Mistake(("models",), what, "Add its `input` and `output`.")])
        return self._file.models[model].of(tokens)


def _tries(folder: RunFolder, result: Result) -> list[Result]:
    """Return each try at an episode once. `regrade` saves copies of a try, which started when it did."""
    tries = [*folder.earlier(result.task, result.attempt), result]
    return list({each.started: each for each in tries}.values())


def _model_of(message: Message, result: Result) -> str:
    """Return the model that gave an answer. In the results of mcpyard 0.1, only the agent's name says."""
    return message.model or result.agent.removeprefix("model:")
