"""A run's statistics in words."""

from collections.abc import Iterator

from mcpyard.reports.statistics import Statistics, Tally


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def score_of(tally: Tally) -> str:
    if tally.score is None or tally.interval is None:
        return "none"
    return f"{tally.score:.3f} (95% interval {tally.interval[0]:.3f} to {tally.interval[1]:.3f})"


def headline(numbers: Statistics) -> Iterator[str]:
    overall, k = numbers.overall, len(numbers.pass_at_k)
    tasks = sum(tally.score is not None for tally in numbers.tasks.values())
    errors = counted(overall.errors, "error") + (f", {overall.retries} retried" if overall.retries else "")
    yield f"Score {score_of(overall)} on {counted(tasks, 'task')}, {errors}"
    if numbers.mixed:
        yield f"Not every attempt was graded against the same version of {', '.join(numbers.mixed):.200}."
    if k > 1:
        yield (
            f"pass@1 {numbers.pass_at_k[0]:.3f}, pass@{k} {numbers.pass_at_k[-1]:.3f}, "
            f"pass^{k} {numbers.pass_hat_k[-1]:.3f}"
        )
    if overall.input_tokens is not None:
        yield f"Tokens: {overall.input_tokens:,} in, {overall.output_tokens:,} out"
