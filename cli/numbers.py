"""A run's statistics in words."""

from collections.abc import Iterator

from mcpyard.reports.statistics import NamedScore, Statistics, Tally


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 task" and "2,000 tasks"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def score_of(tally: Tally | NamedScore) -> str:
    """Return a score with its interval."""
    if tally.score is None or tally.interval is None:
        return "none"
    low, high = tally.interval
    return f"{tally.score:.3f} (95% interval {low:.3f} to {high:.3f})"


def headline(numbers: Statistics) -> Iterator[str]:
    """Yield the lines that sum a run up."""
    overall = numbers.overall
    graded_tasks = sum(tally.score is not None for tally in numbers.tasks.values())
    errors = counted(overall.errors, "error")
    if overall.retries:
        errors += f", {overall.retries} retried"
    yield f"Score {score_of(overall)} on {counted(graded_tasks, 'task')}, {errors}"

    for name, rate in numbers.scores.items():
        yield f"{name} {score_of(rate)} on {counted(rate.tasks, 'task')}"
    if overall.answers:
        yield "Answers: " + ", ".join(f"{count:,} {status}" for status, count in overall.answers.items())

    if numbers.mixed:
        yield f"Not every attempt was graded against the same version of {', '.join(numbers.mixed):.200}."

    k = len(numbers.pass_at_k)
    if k > 1:
        yield (
            f"pass@1 {numbers.pass_at_k[0]:.3f}, pass@{k} {numbers.pass_at_k[-1]:.3f}, "
            f"pass^{k} {numbers.pass_hat_k[-1]:.3f}"
        )

    if overall.input_tokens is not None:
        yield f"Tokens: {overall.input_tokens:,} in, {overall.output_tokens:,} out"
