"""An environment whose state is plain Python objects. This module needs only the standard library."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

from mcpyard.errors import ToolError


@dataclass(frozen=True)
class ObjectTool:
    """A tool that is given by its JSON Schema. `run(state, arguments)` returns text or a JSON value."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Any, dict[str, Any]], Any]
    read_only: bool = False
    """A hint for agents and for `mcpyard check`. A change is recorded whatever it says."""


@dataclass(frozen=True, eq=False)
class ObjectEnvironment:
    """Tools on a state of dicts, lists, dataclasses, pydantic models or other Python objects."""

    make_state: Callable[[], Any]
    """Returns the seed. It is called once, and all episodes start from what it returned."""
    tools: Sequence[ObjectTool | Callable[..., Any]]
    """A function takes the state first, and then its typed arguments. It refuses with `ToolError`."""
    instructions: str | None = None
    rolls_back: bool = True
    """Whether a call that raises `ToolError` is undone. A tool that crashes is always undone."""
    ignore: Collection[str] = ()
    """The names of attributes that no row shows, such as a time that is read from the real clock."""


def as_object_tool(tool: ObjectTool | Callable[..., Any]) -> ObjectTool:
    """Return a tool as it is, or the tool for a function. pydantic writes and applies a function's schema."""
    if isinstance(tool, ObjectTool):
        return tool

    from pydantic import ConfigDict, ValidationError, create_model

    hints = get_type_hints(tool, include_extras=True)
    fields: dict[str, Any] = {}
    for parameter in list(inspect.signature(tool).parameters.values())[1:]:
        default = parameter.default
        if default is parameter.empty:
            default = ...
        fields[parameter.name] = (hints.get(parameter.name, Any), default)
    model = create_model(tool.__name__, __config__=ConfigDict(extra="forbid"), **fields)

    def run(state: Any, arguments: dict[str, Any]) -> Any:
        try:
            parsed = model.model_validate(arguments)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
            raise ToolError(f"Wrong arguments. {'. '.join(problems)}.") from None
        return tool(state, **dict(parsed))

    return ObjectTool(tool.__name__, inspect.getdoc(tool) or "", model.model_json_schema(), run)
