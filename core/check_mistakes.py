"""Find the mistakes in a task that show before any episode is played."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from mcpyard.checks import Expectation, PythonCheck, Rows, Scored
from mcpyard.conversation_mistakes import conversation_mistakes, placed, solution_reference_mistakes
from mcpyard.errors import Mistake, Where, suggest
from mcpyard.listings import cached_for_one_load
from mcpyard.matchers import Matcher, matchers_in
from mcpyard.sources import source_mistakes
from mcpyard.task_keys import MAX_PROMPT_LENGTH, TaskKeys
from mcpyard.verdict import Finding


def static_mistakes(task: TaskKeys, folder: Path) -> Iterator[Mistake]:
    """Yield the mistakes that show without starting the environment. Paths start at `folder`."""
    yield from source_mistakes(task.environment, folder)
    yield from _check_mistakes(task)
    if task.expect_solution:
        yield from _expect_solution_mistakes(task)
    yield from _answer_mistakes(task)
    for where, program in task.programs:
        yield from _function_mistakes(program, folder, where)
    if task.environment_kind != "own":
        yield from _own_environment_mistakes(task)
    if task.solution is not None:
        yield from solution_reference_mistakes(task)
    if task.is_conversation:
        yield from conversation_mistakes(task)
        for (where, _), rules in zip(task.turns, task.turn_rules, strict=True):
            yield from placed(where, _check_mistakes(rules))


def seed_mistakes(task: TaskKeys, seed_hash: str, queries: Mapping[str, Finding]) -> Iterator[Mistake]:
    """Yield the mistakes that show in the compiled seed's hash, and in what each query gave on that seed."""
    if task.seed_hash and not seed_hash.startswith(task.seed_hash):
        fix = "Restore the seed or, if the change is meant, pin the new hash."
        yield Mistake(("seed_hash",), f"the seed's hash is now {seed_hash[:16]}.", fix)
    for where, sql in task.queries:
        if crash := queries[sql].crash:
            yield Mistake(where, f"it fails on the seed: {crash}", "Correct it.")


def counterfactual_mistakes(task: TaskKeys, failures: Mapping[str, str | None]) -> Iterator[Mistake]:
    """Yield a mistake for each `otherwise` statement that failed on the seed, given why each did."""
    for where, statement in task.counterfactuals:
        if failure := failures[statement]:
            yield Mistake(where, f"it fails on the seed: {failure}", "Correct it.")


def row_rules(task: TaskKeys) -> Iterator[tuple[Where, Rows]]:
    """Yield each expectation and allowance, with its place in the task."""
    for index, expectation in enumerate(task.expect):
        yield ("expect", index), expectation
    for index, allowance in enumerate(task.allow):
        yield ("allow", index), allowance


def _check_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield the mistakes in the checks of a task, or of one turn."""
    yield from _name_mistakes(task)
    yield from _matcher_mistakes(task)
    for where, check in task.placed_checks:
        yield from _weight_mistakes(task, check, where)


def _own_environment_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield a mistake for each key that a foreign server or a list of environments can't have."""
    own = "works only with a single native environment."
    for where, _ in task.queries:
        yield Mistake(where, f"SQL {own}", "Use expectations, or a Python check on the changes.")
    for where, _ in task.counterfactuals:
        yield Mistake(where, f"SQL {own}", "Describe the tool's `result` instead.")
    for key in ("generate", "seed_hash"):
        if getattr(task, key) is not None:
            yield Mistake((key,), f"this {own}", "Remove it.")


def _answer_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield a mistake if an answer makes the prompt too long, or would earn credit with no evidence."""
    if len(task.full_prompt) > MAX_PROMPT_LENGTH:
        what = f"with its instruction, the prompt is longer than {MAX_PROMPT_LENGTH:,} characters."
        yield Mistake(("answer",), what, "Shorten the prompt or `among`.")

    answer = task.answer
    earns_credit = answer is not None and answer.credit > 0 and answer.score is None
    has_evidence = any(check.score is None for check in task.evidence)
    if task.partial_credit and earns_credit and not has_evidence:
        fix = "Add an [[evidence]] check for the fact behind it, or make it `required = true`."
        yield Mistake(("answer",), "a guess would earn partial credit without a call.", fix)


def _expect_solution_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield a mistake unless the task's solution can give all of its expectations."""
    where = ("expect_solution",)
    if task.solution is None:
        yield Mistake(where, "the task has no solution.", "Add [[solution]] entries.")
    if any(expectation.score is None for expectation in task.expect):
        yield Mistake(where, "the task has `expect` too.", "Remove one of them.")
    if task.environment_kind != "own":
        what = "this works only with a single native environment, whose clock and ids can be moved."
        yield Mistake(where, what, "Remove it, and run `mcpyard check --draft --write`.")


def _name_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield a mistake for each expectation that has an earlier one's name."""
    taken = set()
    for index, expectation in enumerate(task.expect):
        if expectation.name and expectation.name in taken:
            yield Mistake(
                ("expect", index, "name"), f"{expectation.name!r} is taken.", "Choose another name."
            )
        taken.add(expectation.name)


def _matcher_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield a mistake for each `by` and `ref` that has nothing to compare with."""
    named = {expectation.name: expectation for expectation in task.expect if expectation.name}
    for start, rows in row_rules(task):
        for where, matcher in matchers_in(rows.columns, start):
            yield from _by_mistakes(matcher, where)
            if matcher.ref is not None:
                yield from _ref_mistakes(matcher.ref, named, (*where, "ref"))

    others = {
        "reply": task.reply,
        "said": task.said,
        "evidence": [{"result": check.result} for check in task.evidence],
        "calls": [{"arguments": check.arguments} for check in task.calls],
        "sql": [{"returns": check.returns, "rows": check.rows} for check in task.sql],
    }
    found = list(matchers_in(others))
    for start, trigger in task.triggers:
        if trigger.after is not None:
            found += matchers_in(trigger.after.arguments, (*start, "after", "arguments"))
    for where, matcher in found:
        yield from _by_mistakes(matcher, where)
        if matcher.ref is not None:
            yield Mistake((*where, "ref"), "only rows can refer to rows.", "Use a Python check.")


def _by_mistakes(matcher: Matcher, where: Where) -> Iterator[Mistake]:
    """Yield a mistake unless a `by` is on a whole column, at a place like ("expect", 0, "to", COLUMN)."""
    if matcher.by is None:
        return
    is_in_to = where[2:3] == ("to",)
    is_part_of_a_value = "json" in where[4:] or "number" in where[4:]
    if not is_in_to or is_part_of_a_value:
        yield Mistake((*where, "by"), "only a column in `to` has an earlier value.", "Give the value.")


def _ref_mistakes(ref: str, named: dict[str, Expectation], where: Where) -> Iterator[Mistake]:
    """Yield a mistake unless a `ref` names an expectation of one row."""
    name = ref.partition(".")[0]
    if name not in named:
        fix = suggest(name, named) if named else f'Give one `name = "{name}"`.'
        yield Mistake(where, f"no expectation is named {name!r}.", fix)
    elif named[name].count.max != 1:
        yield Mistake(where, f"{name!r} is more than one row.", "Expect each by itself.")
    elif named[name].score is not None:
        yield Mistake(where, f"{name!r} counts only for a named score.", "Refer to a row that must be there.")


def _weight_mistakes(task: TaskKeys, check: Scored, where: Where) -> Iterator[Mistake]:
    """Yield a mistake if a check has a weight that would have no effect."""
    if check.score is not None:
        for key in sorted(check.model_fields_set & {"weight", "required"}):
            yield Mistake((*where, key), "a named score has no part in the main one.", "Remove it.")
        return
    if "weight" not in check.model_fields_set:
        return
    if not task.partial_credit:
        fix = "Add `partial_credit = true` at the top, or remove it."
        yield Mistake((*where, "weight"), "the task is all or nothing.", fix)
    elif not check.credit:
        yield Mistake((*where, "weight"), "this check must pass, and earns nothing.", "Remove it.")


def _function_mistakes(check: PythonCheck, folder: Path, where: Where) -> Iterator[Mistake]:
    """Yield a mistake unless a Python check's file defines its function."""
    try:
        known = _functions_in(folder / check.file)
    except OSError:
        yield Mistake((*where, "file"), f"there is no {check.file!r} beside the task.", "Check the name.")
        return
    except (SyntaxError, ValueError) as error:
        yield Mistake((*where, "file"), f"{check.file} is not valid Python: {error}.", "Correct it.")
        return

    if check.function not in known:
        what = f"{check.file} defines no function {check.function!r}."
        yield Mistake((*where, "function"), what, suggest(check.function, known))


@cached_for_one_load
def _functions_in(file: Path) -> list[str]:
    """Return the names of a file's functions. The file is only parsed here: it runs in a sandbox."""
    module = ast.parse(file.read_bytes())
    return [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
