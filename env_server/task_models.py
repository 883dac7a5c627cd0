"""The models that a task names, for its judges and its user, and the services at which they are asked."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mcpyard.conversation_keys import UserKeys
from mcpyard.errors import InputError, Mistake, PermanentError, Problem, Where
from mcpyard.interfaces import RunContext
from mcpyard.judges import JudgeCheck
from mcpyard.model_log import Message
from mcpyard.task import Task

if TYPE_CHECKING:
    from mcpyard.gateway.relay.model import ServiceModel

Role = JudgeCheck | UserKeys
"""A part that a model plays in a task."""


async def ask_model(run: RunContext | None, role: Role, messages: list[Any], tools: list[Any]) -> Message:
    """Return the answer of a judge's or a user's model, or raise `YardError`."""
    try:
        model = _model_of(role)
    except InputError as error:
        raise PermanentError(str(error)) from None
    return await model.ask(run, messages, tools)


def service_problems(task: Task, *, with_user: bool) -> list[Problem]:
    """Return a problem for each model that could not be asked, so that no episode is played in vain."""
    mistakes = []
    for where, role in _roles(task, with_user):
        try:
            _model_of(role)
        except InputError as error:
            mistakes += [Mistake(where, problem.what, problem.fix) for problem in error.problems]
    if not mistakes:
        return []
    return list(task.error(mistakes).problems)


def checked_services(tasks: Iterable[Task], *, with_user: bool = True) -> dict[str, dict[str, str]]:
    """Return the base URLs that each task or family needs, by their variables, or raise `InputError`."""
    services: dict[str, dict[str, str]] = {}
    problems = []
    for task in tasks:
        problems += service_problems(task, with_user=with_user)
        if problems:
            continue
        for _, role in _roles(task, with_user):
            urls = services.setdefault(task.family or task.name, {})
            urls |= _model_of(role).address.identity()
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return services


def _roles(task: Task, with_user: bool) -> list[tuple[Where, Role]]:
    roles: list[tuple[Where, Role]] = [(("judge", index), judge) for index, judge in enumerate(task.judge)]
    if with_user and task.user is not None and task.user.model is not None:
        roles.append((("user", "model"), task.user))
    return roles


def _model_of(role: Role) -> "ServiceModel":
    """Return a role's model, or raise `InputError` if its service or its key is missing or malformed."""
    from mcpyard.gateway.relay.model import ServiceModel  # Few tasks need an HTTP client.

    if isinstance(role, JudgeCheck):
        model = ServiceModel.named(role.model, "The judge", role.api, dict(role.options))
    else:
        model = ServiceModel.named(str(role.model), "The model user")
    model.address.key()
    return model
