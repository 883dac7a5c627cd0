"""A typed answer: what a task declares under `[answer]`, and how the agent is told to give it."""

import datetime
import json
import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mcpyard.checks import Scored
from mcpyard.documents import StrictModel
from mcpyard.errors import suggest

AnswerType = Literal["number", "date", "choice", "set", "text", "fields"]
EMPTY_SET = "none"
MARKS = " *_`\"'\u2018\u2019\u201c\u201d"
"""The emphasis, code and quotation marks that may surround a value."""
LABEL = re.compile(r"(?<![^\W_])(?:final[ \t]++)?answer[*_`]*+[ \t]*+[:\uff1a]", re.IGNORECASE)
"""What introduces an answer in a reply."""

_TYPES: tuple[AnswerType, ...] = ("number", "date", "choice", "set", "text", "fields")
_TYPES_OF_OPTION = {"within": ["number"], "unit": ["number"], "among": ["choice", "set"]}
_HYPHENS = re.compile("[\u2010-\u2013\u2212]")
_MARKDOWN_ESCAPE = re.compile(r"\\([_*$%&#-])")


def plain_text(text: str) -> str:
    """Return a text as answers are compared: in lower case, with no marks around it or final full stop."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = _HYPHENS.sub("-", text).replace("\u2019", "'")
    text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    text = " ".join(text.split())
    return text.strip(MARKS).removesuffix(".").rstrip(MARKS)


def _check_words(text: Any) -> Any:
    """Refuse a text that an agent couldn't give on an answer's line."""
    if not isinstance(text, str):
        raise ValueError("not a string. Put it in quotes.")
    if not plain_text(text):
        raise ValueError("holds only spaces or marks. Give some words.")
    if text.splitlines() != [text] or "\0" in text:
        raise ValueError("must fit on one line. Remove the line break or control character.")
    if LABEL.search(text):
        raise ValueError("holds the label `Answer:`, so no reply could give it. Remove that.")
    return text


def _check_member(member: Any) -> Any:
    if type(member) is int:
        return member
    return _check_words(member)


def _check_number(number: Any) -> Any:
    if type(number) not in (int, float) or not Decimal(number).is_finite():
        raise ValueError("not a number. Write it like 13 or 8276.23, without quotes.")
    return number


def _parse_date(value: Any) -> Any:
    """Accept a date in ISO 8601, since JSON has no type for one."""
    if not isinstance(value, str):
        return value
    try:
        return datetime.date.fromisoformat(value)
    except ValueError:
        raise ValueError(f"{value!r:.60} is not a date. Write it like 2026-01-08.") from None


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Words = Annotated[str, BeforeValidator(_check_words)]
Member = Annotated[str | int, BeforeValidator(_check_member)]
Units = Annotated[list[Words], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class AnswerValue(StrictModel):
    """The right value of an answer, or of one of its fields. The key that holds the value gives its type."""

    number: Annotated[int | float, BeforeValidator(_check_number)] | None = None
    within: float = Field(default=0, ge=0, description="With `number`: the tolerance.")
    unit: Units = Field(default=[], description="With `number`: its unit, and other spellings of that.")
    date: Annotated[datetime.date, BeforeValidator(_parse_date)] | None = None
    choice: Words | None = Field(default=None, description="The right one of `among`.")
    set: list[Member] | None = Field(default=None, description="Just these, in any order.")
    among: list[Member] = Field(default=[], description="With `choice` or `set`: what the agent may pick.")
    text: Words | None = Field(default=None, description="A short text, such as a name or a code.")
    fields: "dict[Words, AnswerValue] | None" = Field(
        default=None, min_length=1, description="An object: each of its keys, with a value of another type."
    )

    @model_validator(mode="after")
    def _can_be_given(self) -> Self:
        """Refuse keys that don't go together, and a value that no reply could give."""
        types = [name for name in _TYPES if getattr(self, name) is not None]
        if len(types) != 1:
            raise ValueError("give exactly one of `number`, `date`, `choice`, `set`, `text` and `fields`.")
        for option, its_types in _TYPES_OF_OPTION.items():
            if option in self.model_fields_set and self.type not in its_types:
                raise ValueError(f"`{option}` doesn't go with `{self.type}`. Remove it.")

        _refuse_repeats("among", self.among)
        if self.choice is not None:
            self._check_choice(self.choice)
        if self.set is not None:
            self._check_set(self.set)
        if self.fields is not None:
            _refuse_repeats("fields", list(self.fields))
            if any(field.fields for field in self.fields.values()):
                raise ValueError("a field can't have `fields` of its own. Flatten them.")
        return self

    def _check_choice(self, choice: str) -> None:
        if len(self.among) < 2:
            raise ValueError("`choice` needs `among`, with the right choice and at least one other.")
        self._refuse_unlisted(choice)

    def _check_set(self, members: list[str | int]) -> None:
        _refuse_repeats("set", members)
        for member in [*members, *self.among]:
            plain = plain_text(str(member))
            if "," in plain or plain == EMPTY_SET:
                raise ValueError(f"a set can't have {member!r}: a member has no comma, and isn't 'none'.")
        if self.among:
            for member in members:
                self._refuse_unlisted(member)

    def _refuse_unlisted(self, value: str | int) -> None:
        if value not in self.among:
            raise ValueError(f"{value!r} is not in `among`. {suggest(str(value), self.options)}")

    @cached_property
    def type(self) -> AnswerType:
        return next(name for name in _TYPES if getattr(self, name) is not None)

    @cached_property
    def has_number_members(self) -> bool:
        """Whether the value is a set that may hold whole numbers."""
        return any(isinstance(member, int) for member in [*(self.set or []), *self.among])

    @property
    def takes_any_text(self) -> bool:
        """Whether any words at all are in the declared form."""
        return self.type in ("text", "set") and not self.among

    @cached_property
    def options(self) -> list[str]:
        """`among` in alphabetical order, which says nothing about the right one."""
        return sorted(map(str, self.among), key=plain_text)

    @property
    def written(self) -> str:
        """The right value, as an agent would write it after `Answer:`."""
        if self.number is not None:
            return format(Decimal(str(self.number)), "f")
        if self.set is not None:
            return ", ".join(map(str, self.set)) or EMPTY_SET
        if self.fields is not None:
            values = {name: field.written for name, field in self.fields.items()}
            return json.dumps(values, ensure_ascii=False)
        return str(getattr(self, self.type))

    @property
    def form(self) -> str:
        """What a value must look like, in words. They never depend on which value is right."""
        match self.type:
            case "number":
                return f"just one number, in {self.unit[0]}" if self.unit else "just one number"
            case "date":
                return "just one date, written as YYYY-MM-DD"
            case "choice":
                return f"exactly one of {_quoted(self.options)}"
            case "set":
                source = f" from {_quoted(self.options)}" if self.among else ""
                return f'a comma-separated list{source}, or "{EMPTY_SET}" if the list is empty'
            case "text":
                return "just the text that is asked for"
        fields = [f"{_quoted([name])} ({field.form})" for name, field in (self.fields or {}).items()]
        return f"a JSON object with the keys {', '.join(fields)}"


class AnswerCheck(AnswerValue, Scored):
    """The answer that the agent must give, on a line `Answer: VALUE` of its reply."""

    @property
    def instruction(self) -> str:
        """What the agent is told after the task's prompt."""
        return f'End your reply with a line "Answer: VALUE", where VALUE is {self.form}.'

    @property
    def line(self) -> str:
        """The line that gives the right answer."""
        return f"Answer: {self.written}"


def _quoted(texts: list[str]) -> str:
    return ", ".join(json.dumps(text, ensure_ascii=False) for text in texts)


def _refuse_repeats(key: str, values: list[Any]) -> None:
    """Raise `ValueError` if two values differ only in what a comparison of answers ignores."""
    known = set()
    for value in values:
        plain = plain_text(str(value))
        if plain in known:
            raise ValueError(f"`{key}` has {value!r} twice, apart from letter case and marks. Remove one.")
        known.add(plain)
