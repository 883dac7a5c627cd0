"""A typed Python function as an MCP tool: its schemas, and the checks on what goes in and out."""

import dataclasses
import inspect
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from mcpyard.env_server.context import Context
from mcpyard.errors import InputError, Problem, ToolError, format_path

KEY_ARGUMENT = "idempotency_key"
MAX_DEPTH = 32

_Key = Annotated[
    str,
    Field(
        max_length=200,
        description="Any unique text. A repeat with the same key only returns the first result.",
    ),
]


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and a model pays for every token of a schema."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Tool:
    def __init__(
        self, function: Callable[..., Any], *, name: str, read_only: bool, destructive: bool, keyed: bool
    ) -> None:
        self.name, self.read_only, self.keyed, self._function = name, read_only, keyed, function
        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        if problem := next(_faults(function, parameters, hints), None):
            code = function.__code__
            raise InputError(
                Problem(f"tool {name!r} {problem[0]}", problem[1], code.co_filename, code.co_firstlineno)
            )

        wanted = {p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters[1:]}
        self._names = list(wanted)
        wanted |= {KEY_ARGUMENT: (_Key, "")} if keyed else {}
        # Fields go by alias, so that an argument may be called `schema`, `copy` or `model_config`.
        fields: dict[str, Any] = {
            f"p{index}": (Annotated[_described(hint), Field(alias=argument)], default)
            for index, (argument, (hint, default)) in enumerate(wanted.items())
        }
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        adapter = TypeAdapter(create_model(name, __config__=config, **fields))
        self._validate = adapter.validator.validate_python
        returns = hints["return"]
        self._result: TypeAdapter[Any] = TypeAdapter(returns)
        self._wraps_result = _schema(self._result, "serialization").get("type") != "object"
        wrapper = TypeAdapter(create_model(name, result=(returns, ...)))
        self.listing: dict[str, Any] = {
            "name": name,
            "description": inspect.getdoc(function),
            "inputSchema": _schema(adapter, "validation"),
            "outputSchema": _schema(wrapper if self._wraps_result else self._result, "serialization"),
            "annotations": {
                "readOnlyHint": read_only,
                "destructiveHint": destructive and not read_only,
                "idempotentHint": read_only,
                "openWorldHint": False,
            },
        }

    def parse(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """The function's keyword arguments, and the idempotency key if one was given."""
        _check_storable(arguments, 0)
        try:
            validated = self._validate(arguments)
        except ValidationError as error:
            faults = "; ".join(f"{format_path(e['loc']):.80}: {e['msg']}" for e in error.errors()[:10])
            raise ToolError(f"Invalid arguments for {self.name}: {faults}.") from None
        _check_storable(validated, 0)  # A quoted "NaN" has only now become a number.
        values = list(vars(validated).values())
        return dict(zip(self._names, values, strict=False)), values[-1] if self.keyed else ""

    def run(self, context: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        returned = self._result.validator.validate_python(self._function(context, **arguments))
        result: dict[str, Any] = self._result.serializer.to_python(returned, mode="json", by_alias=True)
        return {"result": result} if self._wraps_result else result


def _faults(
    function: Callable[..., Any], parameters: list[inspect.Parameter], hints: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    if inspect.iscoroutinefunction(function):
        yield "is async, but a call is one uninterrupted transaction.", "Remove `async`."
    if not parameters or hints.get(parameters[0].name, Context) is not Context:
        yield "doesn't take the context first.", "Start its parameters with `ctx: Context`."
    for parameter in parameters[1:]:
        if parameter.name not in hints or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            yield f"has no plain type for {parameter.name!r}.", f"Write it like `{parameter.name}: str`."
    if "return" not in hints:
        yield "has no return type.", "Add one, such as `-> dict[str, int]`."
    if not inspect.getdoc(function):
        yield "has no description for the agent.", "Give it a docstring."


def _described(hint: Any) -> Any:
    """Read the plain string in `Annotated[str, "..."]` as the argument's description."""
    texts = (
        [note for note in get_args(hint)[1:] if isinstance(note, str)]
        if get_origin(hint) is Annotated
        else []
    )
    return Annotated[hint, Field(description=texts[-1])] if texts else hint


def _schema(adapter: TypeAdapter[Any], mode: Any) -> dict[str, Any]:
    schema = adapter.json_schema(mode=mode, schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def _check_storable(value: Any, depth: int) -> None:
    """Refuse what JSON can say but SQLite would mangle."""
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and value.encode(errors="replace").decode() != value):
            raise ToolError("Text may not hold NUL or a lone surrogate.")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ToolError("An integer must fit in 64 bits.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ToolError("A number must be finite.")
    elif isinstance(value, (dict, list, tuple, set, frozenset, deque)):
        if depth >= MAX_DEPTH:
            raise ToolError(f"Arguments may nest at most {MAX_DEPTH} deep.")
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_storable(inner, depth + 1)
    elif isinstance(value, BaseModel):
        for name in value.model_fields_set:  # A default is the author's own affair.
            _check_storable(getattr(value, name), depth + 1)
    elif value is not None and dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if (given := getattr(value, field.name, None)) is not field.default:
                _check_storable(given, depth + 1)
