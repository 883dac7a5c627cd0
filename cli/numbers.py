"""A run's statistics in words."""

from collections.abc import Iterator

from mcpyard.cli.text import counted
from mcpyard.reports.cost import RunCost
from mcpyard.reports.intervals import Interval
from mcpyard.reports.statistics import NamedScore, Statistics, Tally

MAX_REFUSAL_LINES = 5


def range_of(ends: Interval, form: str = ".3f") -> str:
    """Return a range, as in "0.250 to 0.500", or one number if its ends are equal."""
    low, high = ends
    if low == high:
        return format(low, form)
    return f"{low:{form}} to {high:{form}}"


def score_of(tally: Tally | NamedScore) -> str:
    """Return a score with its interval. With errors, the score is a range."""
    if tally.score_range is None:
        return "none"
    score = range_of(tally.score_range)
    if tally.interval is None:
        return score
    low, high = tally.interval
    return f"{score} (95% interval {low:.3f} to {high:.3f})"


def headline(numbers: Statistics) -> Iterator[str]:
    """Yield the lines that sum a run up."""
    overall = numbers.overall
    errors = counted(overall.errors, "error")
    if overall.retries:
        errors += f", {overall.retries} retried"
    yield f"Score {score_of(overall)} on {counted(len(numbers.tasks), 'task')}, {errors}"
    if numbers.families:
        yield f"Families: {len(numbers.families):,}. The interval counts each family's tasks as alike."
    if overall.unscored:
        yield _range_explanation(overall)

    for name, rate in numbers.scores.items():
        yield f"{name} {score_of(rate)} on {counted(rate.tasks, 'task')}"
    if overall.answers:
        yield "Answers: " + ", ".join(f"{count:,} {status}" for status, count in overall.answers.items())

    if numbers.mixed:
        yield f"Not every attempt was graded against the same version of {', '.join(numbers.mixed):.200}."

    k = len(numbers.pass_at_k)
    if k > 1:
        at_least = "At least " if overall.unscored else ""
        yield (
            f"{at_least}pass@1 {numbers.pass_at_k[0]:.3f}, pass@{k} {numbers.pass_at_k[-1]:.3f}, "
            f"pass^{k} {numbers.pass_hat_k[-1]:.3f}"
        )

    if overall.input_tokens is not None:
        yield f"Tokens: {overall.input_tokens:,} in, {overall.output_tokens:,} out"
    if numbers.refusals:
        yield from _refusal_lines(numbers)


def money(amount: float) -> str:
    """Return an amount with two decimals, or with four if it is below 1."""
    if amount < 1:
        return f"{amount:.4f}"
    return f"{amount:,.2f}"


def cost_line(cost: RunCost) -> str:
    """Return a run's cost in words."""
    total = f"{money(cost.total)} {cost.currency}"
    if cost.uncounted:
        total = f"at least {total}, as {counted(cost.uncounted, 'answer')} had no count of tokens"
    if cost.retries:
        total += f", of which {money(cost.retries)} on retries"
    return f"Cost: {total}. An episode costs {money(cost.per_episode)} on average."


def _range_explanation(overall: Tally) -> str:
    what = "each error"
    unrun = overall.unscored - overall.errors
    if unrun:
        what += f", and the {counted(unrun, 'episode')} not run,"
    return f"The range counts {what} as 0 and as 1. To narrow it, run with --resume --retry-errors."


def _refusal_lines(numbers: Statistics) -> Iterator[str]:
    """Yield how many conversations a model's service kept refusing, and its most frequent words."""
    conversations = counted(numbers.overall.service_refusals, "conversation")
    yield f"The model's service kept refusing {conversations}, graded as the agent's own endings:"
    for group in numbers.refusals[:MAX_REFUSAL_LINES]:
        yield f"  {group.episodes:,} with: {group.words}"

    others = sum(group.episodes for group in numbers.refusals[MAX_REFUSAL_LINES:])
    if others:
        yield f"  {others:,} with other words"
