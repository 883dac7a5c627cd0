"""Keep the values of granted variables out of what a run saves and prints."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Collection, Mapping
from os.path import commonprefix
from typing import Any, TypeVar

from pydantic import BaseModel

SHORTEST_SECRET = 6
"""Masking a value such as `1` or `true` would garble the record and protect nothing."""

_OUR_FIELDS = frozenset(
    {"task", "status", "ending", "outcome", "kind", "table"}
    | {"task_source", "task_checksum", "setup_checksum", "seed_hash", "state_hash"}
)
"""mcpyard writes these fields itself, so a secret that happens to match one must not change it."""
_TRUNCATION = re.compile(r"…|\.\.\.|\Z")

T = TypeVar("T")


class Mask:
    """Replaces the value of each variable that it was given with `[$NAME]`."""

    def __init__(self, variables: Mapping[str, str] | None = None, public: Collection[str] = ()) -> None:
        """A value is left alone where it is part of one of the `public` texts, quoted in full."""
        self._labels: dict[str, str] = {}
        self._secrets: dict[str, str] = {}
        self._public = public
        self.add(variables or {})

    def add(self, variables: Mapping[str, str]) -> None:
        """Mask these values from now on, as they are and as JSON and Python would escape them."""
        for name, value in variables.items():
            secret = value.strip()
            if len(secret) < SHORTEST_SECRET or secret in self._public:
                continue
            self._secrets[secret] = name
            for spelling in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]):
                self._labels[spelling] = f"[${name}]"

    def sparing(self, public: Collection[str]) -> "Mask":
        """Return a mask for the same values that leaves the `public` texts as they are."""
        if not public:
            return self
        mask = Mask(public=public)
        for secret, name in self._secrets.items():
            mask.add({name: secret})
        return mask

    @property
    def longest(self) -> int:
        """The length of the longest secret."""
        return max(map(len, self._labels), default=0)

    def __call__(self, value: T) -> T:
        """Return a masked copy of text, or of any record that holds text."""
        if not self._labels:
            return value
        masked: T = self._masked(value)
        return masked

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                return self._masked_text(value)
            case int() if str(value) in self._labels:
                return self._labels[str(value)]
            case dict():
                return {self._masked(key): self._masked(inner) for key, inner in value.items()}
            case tuple() if hasattr(value, "_make"):  # A named tuple.
                return value._make(map(self._masked, value))
            case list() | tuple():
                return type(value)(map(self._masked, value))
            case BaseModel():
                return value.model_copy(update=self._masked_fields(dict(value)))
            case _ if dataclasses.is_dataclass(value):
                return self._masked_dataclass(value)
        return value

    def _masked_dataclass(self, value: Any) -> Any:
        """Return a masked copy. `dataclasses.replace` would validate it again, and skip some fields."""
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        masked = copy.copy(value)
        for name, inner in self._masked_fields(fields).items():
            object.__setattr__(masked, name, inner)
        return masked

    def _masked_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the masked value of each field that can hold a secret."""
        masked = {}
        for name, value in fields.items():
            is_ours = name in _OUR_FIELDS or isinstance(value, int)
            if not is_ours:
                masked[name] = self._masked(value)
        return masked

    def _masked_text(self, text: str) -> str:
        for secret in sorted(self._labels, key=len, reverse=True):
            text = self._outside_public(text, secret, str.replace)
        for secret in self._labels:
            text = self._outside_public(text, secret, _mask_truncated)
        return text

    def _outside_public(self, text: str, secret: str, replace: Callable[[str, str, str], str]) -> str:
        """Replace a secret with its label, except inside the public texts that hold it."""
        label = self._labels[secret]
        if not self._public or secret not in text:
            return replace(text, secret, label)
        if text in self._public:
            return text

        quoted = [public for public in self._public if secret in public and public in text]
        if not quoted:
            return replace(text, secret, label)
        longest_first = sorted(quoted, key=len, reverse=True)
        pieces = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)
        pieces[::2] = [replace(piece, secret, label) for piece in pieces[::2]]
        return "".join(pieces)


def _mask_truncated(text: str, secret: str, label: str) -> str:
    """Mask the start of a secret where a message has cut the rest off, as in `sk-0123456789abc…`."""
    start = secret[: 2 * SHORTEST_SECRET]
    rest = secret[len(start) :]

    before, *pieces = text.split(start)
    parts = [before]
    for piece in pieces:
        matched = len(commonprefix([piece, rest]))  # noqa: RUF071
        if _TRUNCATION.match(piece, matched):
            parts.append(label + piece[matched:])
        else:
            parts.append(start + piece)
    return "".join(parts)
