"""What a task may ask of one value: a column, an argument, a query's answer or the reply."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema, from_json
from typing_extensions import TypeAliasType

from mcpyard.documents import StrictModel
from mcpyard.errors import Where


@lru_cache(1024)
def compiled(pattern: str) -> SchemaValidator:
    """Compile a regular expression with Rust's engine, which takes linear time on any text of an agent's."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def _parse_expected(value: Any) -> Any:
    """Validate a value by its own type. A plain union would report each mistake once for every member."""
    if isinstance(value, dict):
        return Matcher.model_validate(value)
    if isinstance(value, list):
        return _LIST.validate_python(value)
    if not isinstance(value, str | int | float | Matcher):
        raise ValueError("not a string, number, boolean or matcher. Quote a date, and write { null = true }.")
    return value


Expected = TypeAliasType(
    "Expected",
    "Annotated[str | bool | int | float | Matcher | list[Expected], BeforeValidator(_parse_expected)]",
)
Phrase = Annotated[str, Field(pattern=r"\S")]


class Matcher(StrictModel):
    """A test of one value. Every key that is given must hold."""

    equals: Expected | None = None
    contains: Phrase | Annotated[list[Phrase], Field(min_length=1)] | None = Field(
        default=None, description="Whole words or numbers, in any letter case. Of a list, all."
    )
    pattern: str | None = Field(default=None, description="A regular expression, found anywhere in the text.")
    min: int | float | str | None = None
    max: int | float | str | None = None
    near: float | None = None
    within: float | None = Field(default=None, ge=0, description="With `near`: the tolerance.")
    by: int | float | None = Field(default=None, description="In `to`: how much the number grew.")
    number: Expected | None = Field(default=None, description="The last number in the text.")
    one_of: list[Expected] | None = Field(default=None, min_length=1)
    not_: Expected | None = Field(default=None, alias="not")
    null: bool | None = None
    any: Literal[True] | None = None
    json_: dict[str, Expected] | None = Field(
        default=None,
        alias="json",
        min_length=1,
        description='Values inside JSON, by paths such as "lines.0.sku".',
    )
    only: Literal[True] | None = Field(
        default=None, description="With `json`: nothing else is there or, in `to`, nothing else has changed."
    )
    same_json: str | None = Field(default=None, description="This JSON, with any spacing and order of keys.")
    unordered: list[Expected] | None = Field(default=None, description="A list of just these, in any order.")
    ref: str | None = Field(
        default=None, pattern=r"^[^.]+\..+$", description="A column of a named expectation's row: order.id."
    )

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            compiled(pattern)
        except SchemaError as error:
            reason = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise ValueError(f"not a pattern that can be used: {reason}. Correct it.") from None
        return pattern

    @field_validator("same_json")
    @classmethod
    def _parses(cls, text: str | None) -> str | None:
        try:
            is_container = text is None or isinstance(from_json(text, allow_inf_nan=False), dict | list)
        except ValueError as error:
            raise ValueError(f"not valid JSON: {error}. Correct it.") from None
        if not is_container:
            raise ValueError("not a JSON object or list. Give a plain value without `same_json`.")
        return text

    @model_validator(mode="after")
    def _can_hold_and_fail(self) -> Self:
        """Refuse a matcher that every value would pass, or none."""
        if not self.tests:
            raise ValueError('it asks for nothing. Add a key such as `contains = "..."`.')
        if (self.near is None) != (self.within is None):
            raise ValueError("`near` and `within` go together. Give both.")
        if self.only and self.json_ is None:
            raise ValueError("`only` goes with `json`. Name the paths there.")
        if _is_empty_range(self.min, self.max):
            raise ValueError("nothing lies between `min` and `max`. Correct one of them.")
        return self

    @cached_property
    def tests(self) -> dict[str, Any]:
        """The keys that were given, as the task spells them."""
        given = {}
        for name in _KEYS:
            value = getattr(self, name)
            if value is not None:
                given[name.rstrip("_")] = value
        return given


def _is_empty_range(low: Any, high: Any) -> bool:
    """Return whether no value lies between two bounds. None is no bound."""
    if low is None or high is None:
        return False
    mixes_text_and_number = isinstance(low, str) != isinstance(high, str)
    return mixes_text_and_number or bool(low > high)


_KEYS = tuple(Matcher.model_fields)
_LIST: TypeAdapter[list[Expected]] = TypeAdapter(list[Expected], config={"defer_build": True})


def matchers_in(expected: Any, where: Where = ()) -> Iterator[tuple[Where, Matcher]]:
    """Yield each matcher in a value, however deep, with its place."""
    if isinstance(expected, Matcher):
        yield where, expected
        yield from matchers_in(expected.tests, where)
    elif isinstance(expected, dict):
        for key, inner in expected.items():
            yield from matchers_in(inner, (*where, key))
    elif isinstance(expected, list):
        for index, inner in enumerate(expected):
            yield from matchers_in(inner, (*where, index))
