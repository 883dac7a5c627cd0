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
from mcpyard.user_code import without_package_names

KEY_ARGUMENT = "idempotency_key"
MAX_DEPTH = 32
_MAX_ERRORS_SHOWN = 10
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)

_IdempotencyKey = Annotated[
    str,
    Field(
        max_length=200,
        description="Any unique text. A repeat with the same key only returns the first result.",
    ),
]


class _SchemaGenerator(GenerateJsonSchema):
    """Makes JSON Schemas that are short, and the same in every process."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # Titles only repeat the names, and a model pays for every token of a schema.

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(without_package_names(name))


class Tool:
    """One tool of an environment. `listing` describes it as `tools/list` does."""

    def __init__(
        self, function: Callable[..., Any], *, name: str, read_only: bool, destructive: bool, keyed: bool
    ) -> None:
        """Raise `InputError` if the function can't be a tool."""
        self.name = name
        self.read_only = read_only
        self.keyed = keyed
        self._function = function

        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        problem = next(_signature_problems(function, parameters, hints), None)
        if problem is not None:
            what, fix = problem
            code = function.__code__
            raise InputError(Problem(f"tool {name!r} {what}", fix, code.co_filename, code.co_firstlineno))

        self._argument_names = [parameter.name for parameter in parameters[1:]]
        self._arguments = _arguments_adapter(name, parameters[1:], hints, keyed=keyed)

        # MCP's structured content is always an object, so any other result is wrapped in one.
        return_type = hints["return"]
        self._result: TypeAdapter[Any] = TypeAdapter(return_type)
        output_schema = _schema(self._result, "serialization")
        self._wraps_result = output_schema.get("type") != "object"
        if self._wraps_result:
            wrapper = create_model(name, result=(return_type, ...))
            output_schema = _schema(TypeAdapter(wrapper), "serialization")

        self.listing: dict[str, Any] = {
            "name": name,
            "description": inspect.getdoc(function),
            "inputSchema": _schema(self._arguments, "validation"),
            "outputSchema": output_schema,
            "annotations": {
                "readOnlyHint": read_only,
                "destructiveHint": destructive and not read_only,
                "idempotentHint": read_only,
                "openWorldHint": False,
            },
        }

    def parse(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """Return the function's keyword arguments and the idempotency key, if any. Raise `ToolError`."""
        _check_storable(arguments, 0)
        try:
            validated = self._arguments.validator.validate_python(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}: {_describe_errors(error)}.") from None
        _check_storable(validated, 0)  # A quoted "NaN" has only now become a number.

        values = list(vars(validated).values())
        key = values[-1] if self.keyed else ""
        return dict(zip(self._argument_names, values, strict=False)), key

    def run(self, context: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call the function, check its result against the return type, and return the result as JSON."""
        returned = self._function(context, **arguments)
        validated = self._result.validator.validate_python(returned)
        result: dict[str, Any] = self._result.serializer.to_python(validated, mode="json", by_alias=True)
        if self._wraps_result:
            return {"result": result}
        return result


def _arguments_adapter(
    name: str, parameters: list[inspect.Parameter], hints: dict[str, Any], *, keyed: bool
) -> TypeAdapter[Any]:
    """Return the validator of a tool's arguments. Its fields are in their order, with the key last."""
    arguments: dict[str, tuple[Any, Any]] = {}
    for parameter in parameters:
        default = ... if parameter.default is parameter.empty else parameter.default
        arguments[parameter.name] = (hints[parameter.name], default)
    if keyed:
        arguments[KEY_ARGUMENT] = (_IdempotencyKey, "")

    # Fields go by alias, so that an argument may be called `schema`, `copy` or `model_config`.
    fields: dict[str, Any] = {}
    for index, (argument, (hint, default)) in enumerate(arguments.items()):
        fields[f"p{index}"] = (Annotated[_with_description(hint), Field(alias=argument)], default)
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return TypeAdapter(create_model(name, __config__=config, **fields))


def _describe_errors(error: ValidationError) -> str:
    shown = error.errors()[:_MAX_ERRORS_SHOWN]
    return "; ".join(f"{format_path(each['loc']):.80}: {each['msg']}" for each in shown)


def _signature_problems(
    function: Callable[..., Any], parameters: list[inspect.Parameter], hints: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield each reason why a function can't be a tool, with its fix."""
    if inspect.iscoroutinefunction(function):
        yield "is async, but a call is one uninterrupted transaction.", "Remove `async`."
    if not parameters or hints.get(parameters[0].name, Context) is not Context:
        yield "doesn't take the context first.", "Start its parameters with `ctx: Context`."
    for parameter in parameters[1:]:
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if is_variadic or parameter.name not in hints:
            yield f"has no plain type for {parameter.name!r}.", f"Write it like `{parameter.name}: str`."
    if "return" not in hints:
        yield "has no return type.", "Add one, such as `-> dict[str, int]`."
    if not inspect.getdoc(function):
        yield "has no description for the agent.", "Give it a docstring."


def _with_description(hint: Any) -> Any:
    """Read the plain string in `Annotated[str, "..."]` as the argument's description."""
    if get_origin(hint) is not Annotated:
        return hint
    texts = [note for note in get_args(hint)[1:] if isinstance(note, str)]
    if not texts:
        return hint
    return Annotated[hint, Field(description=texts[-1])]


def _schema(adapter: TypeAdapter[Any], mode: Any) -> dict[str, Any]:
    schema = adapter.json_schema(mode=mode, schema_generator=_SchemaGenerator)
    schema.pop("title", None)
    return schema


def _check_storable(value: Any, depth: int) -> None:
    """Refuse what JSON can say but SQLite would mangle."""
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and _has_lone_surrogate(value)):
            raise ToolError("Text may not hold NUL or a lone surrogate.")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ToolError("An integer must fit in 64 bits.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ToolError("A number must be finite.")
    elif isinstance(value, _CONTAINERS):
        if depth >= MAX_DEPTH:
            raise ToolError(f"Arguments may nest at most {MAX_DEPTH} deep.")
        for inner in value:
            _check_storable(inner, depth + 1)
        if isinstance(value, dict):
            for inner in value.values():
                _check_storable(inner, depth + 1)
    elif isinstance(value, BaseModel):
        for name in value.model_fields_set:  # A default came from the author, and is not checked.
            _check_storable(getattr(value, name), depth + 1)
    elif value is not None and dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            given = getattr(value, field.name, None)
            if given is not field.default:
                _check_storable(given, depth + 1)


def _has_lone_surrogate(text: str) -> bool:
    return text.encode(errors="replace").decode() != text
