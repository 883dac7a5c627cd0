"""The one way from an episode's evidence to its verdict, and who is to blame when a check crashes."""

from mcpyard.errors import PermanentError, YardError
from mcpyard.grader.benchmark_verdict import BenchmarkChecker, benchmark_verdict
from mcpyard.grader.checkers import with_findings, with_functions
from mcpyard.grader.grading import grade
from mcpyard.grader.solution_state import SolutionState
from mcpyard.grader.turns import agents_part, evidence_by_turn, grade_conversation
from mcpyard.interfaces import Inspector
from mcpyard.task import Task
from mcpyard.verdict import Evidence, Verdict


class BrokenCheck(PermanentError):
    """A check crashes, and not because of what the agent left."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__("A check is broken. " + "\n".join(verdict.crashes))


def try_out_checks(task: Task, reference: Evidence, inspector: Inspector) -> bool:
    """Run the task's checks on a reference episode, and return whether they ran without a crash.

    The reference plays the solution, and a crash there raises `BrokenCheck`. A task with no solution is
    tried on its untouched seed, where a sound check may crash too, for example by reading the first change.
    """
    verdict = _verdict(task, reference, inspector)
    if not verdict.crashes:
        return True

    for call in reference.calls:
        if call.outcome == "unanswered" and call.fault is None:
            # Our fault, which may pass. The checks never saw the state that the solution makes.
            raise YardError(
                f"The checks could not be tried: the solution's call {call.number} got no answer."
            )
    if task.solution is not None:
        raise BrokenCheck(verdict)
    return False


def grade_episode(
    task: Task, evidence: Evidence, inspector: Inspector, *, checks_work: bool, solution: SolutionState | None
) -> Verdict:
    """Gather the findings, and grade. `checks_work` is what `try_out_checks` returned.

    A task that has `expect_solution` needs `solution`, which gives its expectations.
    A check that worked on the reference and crashes here has failed, or an agent could void a lost episode.
    A check that has never worked raises `BrokenCheck`, unless the episode scores 0 without it.
    """
    if solution is not None:
        task = solution.task_for(task, evidence.calls)

    verdict = _verdict(task, evidence, inspector)
    if verdict.crashes and not checks_work and not _is_lost_anyway(task, verdict):
        raise BrokenCheck(verdict)
    if task.is_benchmark:
        return benchmark_verdict(evidence, BenchmarkChecker().find(evidence, inspector), verdict)
    return verdict


def _verdict(task: Task, evidence: Evidence, inspector: Inspector) -> Verdict:
    if task.is_conversation:
        evidence = agents_part(evidence)
    evidence = with_findings(task, evidence, inspector)
    by_turn = []
    if task.is_conversation:
        for rules, of_turn in zip(task.turn_rules, evidence_by_turn(task, evidence), strict=True):
            by_turn.append(with_functions(rules, of_turn, inspector))

    try:
        if task.is_conversation:
            return grade_conversation(task, evidence, by_turn)
        return grade(task, evidence)
    except PermanentError:
        raise
    except Exception as error:
        raise PermanentError(f"The grader failed: {type(error).__name__}: {error}") from error


def _is_lost_anyway(task: Task, verdict: Verdict) -> bool:
    """Return whether the score would be 0 even if the checks that crashed had passed."""
    failed = [check for check in verdict.checks if not check.passed and not check.crashed]
    if task.partial_credit:
        return any(check.weight == 0 for check in failed)
    return bool(failed)
