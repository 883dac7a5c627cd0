"""Keep the values of granted variables out of what a run saves and prints."""

import copy
import dataclasses
import json
import re
from collections.abc import Mapping
from os.path import commonprefix
from typing import Any, TypeVar

from pydantic import BaseModel

SHORTEST_SECRET = 6
"""Masking a value such as `1` or `true` would garble the record and protect nothing."""

_OUR_FIELDS = frozenset(
    {"task", "status", "ending", "outcome", "kind", "table"}
    | {"task_source", "task_checksum", "setup_checksum", "seed_hash", "state_hash"}
)
_CUT = re.compile(r"…|\.\.\.|\Z")

T = TypeVar("T")


class Mask:
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._labels: dict[str, str] = {}
        self.add(variables or {})

    def add(self, variables: Mapping[str, str]) -> None:
        for name, whole in variables.items():
            if len(value := whole.strip()) >= SHORTEST_SECRET:
                for spelling in (value, json.dumps(value)[1:-1], repr(value)[1:-1]):
                    self._labels[spelling] = f"[${name}]"

    @property
    def longest(self) -> int:
        return max(map(len, self._labels), default=0)

    def __call__(self, value: T) -> T:
        """A copy of text, or of any record that holds text, with `[$NAME]` for each secret."""
        masked: T = self._masked(value) if self._labels else value
        return masked

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                return self._masked_text(value)
            case int() if str(value) in self._labels:
                return self._labels[str(value)]
            case dict():
                return {self._masked(key): self._masked(inner) for key, inner in value.items()}
            case list() | tuple():
                return getattr(value, "_make", type(value))(map(self._masked, value))
            case BaseModel():
                return value.model_copy(update=self._masked_fields(dict(value)))
            case _ if dataclasses.is_dataclass(value):
                twin = copy.copy(value)
                fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
                for name, inner in self._masked_fields(fields).items():
                    object.__setattr__(twin, name, inner)
                return twin
        return value

    def _masked_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._masked(inner)
            for name, inner in fields.items()
            if name not in _OUR_FIELDS and not isinstance(inner, int)
        }

    def _masked_text(self, text: str) -> str:
        for secret in sorted(self._labels, key=len, reverse=True):
            text = text.replace(secret, self._labels[secret])
        for secret, label in self._labels.items():
            text = _without_beginnings(text, secret, label)
        return text


def _without_beginnings(text: str, secret: str, label: str) -> str:
    """A message that shortens a value may have left only the start of a secret."""
    start = secret[: 2 * SHORTEST_SECRET]
    kept, *pieces = text.split(start)
    parts = [kept]
    for piece in pieces:
        size = len(commonprefix([piece, secret[len(start) :]]))  # noqa: RUF071
        parts.append(label + piece[size:] if _CUT.match(piece, size) else start + piece)
    return "".join(parts)
