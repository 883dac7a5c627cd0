"""Find the mistakes in a task's turns, user and events that show without its environment."""

from collections.abc import Iterator

from mcpyard.errors import Mistake, Where, suggest
from mcpyard.script import Script, Step, reference_mistakes
from mcpyard.task_keys import TaskKeys

_OWN = "this works only with a single native environment, whose clock can be moved."


def conversation_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield the mistakes of a conversation. Its turns' checks are tested as a task's are, elsewhere."""
    yield from _trigger_mistakes(task)
    yield from _user_mistakes(task)
    yield from _clock_mistakes(task)
    if task.environment_kind == "composite" and _others_act(task):
        what = "a list of environments takes no calls from a user or an event."
        yield Mistake(("environment",), what, "Use one environment, or remove `do` and `user.tools`.")
    if task.solution is None and any(turn.solution for turn in task.turn):
        yield Mistake(("turn",), "a turn has a solution, but the task has none.", "Add `solution = []`.")
    if task.expect_solution and _has_several_graded_parts(task):
        what = "this needs one final state that is all the agent's work."
        yield Mistake(("expect_solution",), what, "Remove it, and write [[expect]] entries.")


def solution_reference_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    """Yield each `$from` in the solution that names nothing saved before it, in any turn."""
    saved: list[str] = []
    for where, steps, reply in task.solution_parts:
        script = Script.model_construct(calls=steps, reply=reply)
        yield from placed(where, reference_mistakes(script, "solution", "solution_reply", saved))
        saved += [step.save for step in steps if step.save]


def placed(where: Where, mistakes: Iterator[Mistake]) -> Iterator[Mistake]:
    """Yield the mistakes of a part of a task, with that part's place in front of theirs."""
    for mistake in mistakes:
        yield mistake._replace(where=(*where, *mistake.where))


def _others_act(task: TaskKeys) -> bool:
    """Return whether the user or the world can make calls."""
    return any(trigger.do for _, trigger in task.triggers) or bool(task.user_tools)


def _has_several_graded_parts(task: TaskKeys) -> bool:
    """Return whether a turn grades its own rows, or anything but the agent's calls moves the state."""
    return _others_act(task) or task.wait or any(turn.grades_rows for _, turn in task.turns)


def _trigger_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    taken = set()
    for where, trigger in task.triggers:
        name = (type(trigger), trigger.name)
        if name in taken:
            yield Mistake((*where, "name"), f"{trigger.name!r} is taken.", "Choose another name.")
        taken.add(name)

        if trigger.turn is not None and trigger.turn > len(task.turn):
            fix = f"Give a number from 0, the prompt's turn, to {len(task.turn)}."
            yield Mistake((*where, "turn"), f"there is no turn {trigger.turn}.", fix)
        yield from placed(where, reference_mistakes(Script(calls=trigger.do), "do"))
        if where[0] == "user":
            yield from _borrowed_tools(trigger.do, task.user_tools, (*where, "do"))


def _borrowed_tools(steps: list[Step], own: list[str], where: Where) -> Iterator[Mistake]:
    """Yield a mistake for each step of the user that calls a tool which isn't the user's."""
    for index, step in enumerate(steps):
        if step.tool not in own:
            fix = suggest(step.tool, own) if own else "Add it there."
            yield Mistake((*where, index, "tool"), f"{step.tool!r} is not in `user.tools`.", fix)


def _user_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    if task.user is not None and task.user.model is not None and task.turn:
        fix = "Put what the turns say into the brief, or remove the model."
        yield Mistake(("turn",), "a model user chooses its own words.", fix)

    lists: list[tuple[Where, list[str] | None]] = [((), task.tools)]
    lists += [(where, turn.tools) for where, turn in task.turns]
    for where, tools in lists:
        for index, tool in enumerate(tools or ()):
            if tool in task.user_tools:
                fix = "Remove it here, or from `user.tools`."
                yield Mistake((*where, "tools", index), f"{tool!r} is the user's tool.", fix)


def _clock_mistakes(task: TaskKeys) -> Iterator[Mistake]:
    is_own = task.environment_kind == "own"
    if task.wait and not is_own:
        yield Mistake(("wait",), _OWN, "Remove it.")
    for index, event in enumerate(task.event):
        due = event.due(task.clock)
        if due is not None and not is_own:
            yield Mistake(("event", index, "at"), _OWN, "Use `after` or `turn`.")
        elif due is not None and due < 0:
            yield Mistake(("event", index, "at"), "that is before the task's `clock`.", "Give a later time.")
