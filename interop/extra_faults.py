"""The faults that `mcpyard serve --fault` adds to tasks."""

from collections.abc import Sequence

from pydantic import ValidationError

from mcpyard.errors import InputError, Problem, format_path, suggest
from mcpyard.faults import Fault
from mcpyard.interfaces import RunContext
from mcpyard.task import Task


def parse_fault(text: str) -> Fault:
    """Return the fault that `KIND[,KEY=VALUE...]` describes, or raise `InputError`."""
    kind, *settings = text.split(",")
    fields = {"kind": kind.strip()}
    for setting in settings:
        key, _, value = setting.strip().partition("=")
        fields[key] = value

    try:
        return Fault.model_validate(fields, strict=False)
    except ValidationError as error:
        raise InputError(*_problems(error, text)) from None


async def check_fault_tools(run: RunContext, tasks: Sequence[Task], faults: Sequence[Fault]) -> None:
    """Raise `InputError` if a fault names a tool that none of the tasks has."""
    named = {fault.tool for fault in faults if fault.tool}
    if not named:
        return

    tools: list[str] = []
    for task in tasks:
        deployment = await run.deployment(task)
        tools += deployment.catalog.tools

    for name in sorted(named):
        if name not in tools:
            raise InputError(Problem(f"there is no tool {name!r}.", suggest(name, tools), "--fault"))


def with_faults(task: Task, faults: Sequence[Fault]) -> Task:
    """Return a task that has these faults after its own."""
    if not faults:
        return task
    return task.model_copy(update={"faults": [*task.faults, *faults]})


def _problems(error: ValidationError, text: str) -> list[Problem]:
    problems = []
    for detail in error.errors():
        message = detail["msg"].removeprefix("Value error, ")
        key = format_path(detail["loc"])
        if key:
            message = f"{key}: {message}"
        problems.append(Problem(message, file=f"--fault {text}"))
    return problems
