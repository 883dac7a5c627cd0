"""What a task may ask of one value: a column, an argument, a query's answer or the reply."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema
from typing_extensions import TypeAliasType

from mcpyard.documents import StrictModel
from mcpyard.errors import Where


@lru_cache(1024)
def compiled(pattern: str) -> SchemaValidator:
    """Rust's engine never backtracks, so no text of an agent's can make a pattern slow."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def _wanted(value: Any) -> Any:
    """Chosen by hand, because a union would report every mistake once for each of its arms."""
    if isinstance(value, dict):
        return Matcher.model_validate(value)
    if isinstance(value, list):
        return _LIST.validate_python(value)
    if not isinstance(value, str | int | float | Matcher):
        raise ValueError("not a string, number, boolean or matcher. Quote a date, and write { null = true }.")
    return value


Expected = TypeAliasType(
    "Expected", "Annotated[str | bool | int | float | Matcher | list[Expected], BeforeValidator(_wanted)]"
)
Phrase = Annotated[str, Field(pattern=r"\S")]


class Matcher(StrictModel):
    """Every key that is given must hold."""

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

    @model_validator(mode="after")
    def _can_hold_and_fail(self) -> Self:
        if not self.tests:
            raise ValueError('it asks for nothing. Add a key such as `contains = "..."`.')
        if (self.near is None) != (self.within is None):
            raise ValueError("`near` and `within` go together. Give both.")
        low: Any = self.min
        if None not in (low, self.max) and (
            isinstance(low, str) != isinstance(self.max, str) or low > self.max
        ):
            raise ValueError("nothing lies between `min` and `max`. Correct one of them.")
        return self

    @cached_property
    def tests(self) -> dict[str, Any]:
        """The keys that were given, as the task spells them."""
        return {name.rstrip("_"): value for name in _KEYS if (value := getattr(self, name)) is not None}


_KEYS = tuple(Matcher.model_fields)
Matcher.model_rebuild()
_LIST: TypeAdapter[list[Expected]] = TypeAdapter(list[Expected])


def matchers_in(wanted: Any, where: Where = ()) -> Iterator[tuple[Where, Matcher]]:
    """Each matcher in a value, however deep."""
    if isinstance(wanted, Matcher):
        yield where, wanted
        wanted = wanted.tests
    if isinstance(wanted, dict | list):
        for part, inner in wanted.items() if isinstance(wanted, dict) else enumerate(wanted):
            yield from matchers_in(inner, (*where, part))
