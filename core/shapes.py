"""What a tool's JSON Schema says about the parts of a value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

Schema = dict[str, Any]
_MAX_DEPTH = 6


def arms(schema: Any, root: Schema, depth: int = 0) -> Iterator[Schema]:
    """Yield the plain schemas behind references and unions, apart from null. `{}` allows anything."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        yield {}
        return

    reference = schema.get("$ref")
    union = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(reference, str):
        definitions = root.get("$defs") or root.get("definitions") or {}
        yield from arms(definitions.get(reference.rpartition("/")[2]), root, depth + 1)
    elif union:
        for arm in union:
            yield from arms(arm, root, depth + 1)
    elif schema != {"type": "null"}:
        yield schema


@dataclass(frozen=True)
class Shape:
    """All that a value may be. Each arm comes with the schema that its references start from."""

    arms: list[tuple[Schema, Schema]]

    @classmethod
    def of(cls, roots: Iterable[Schema]) -> Self:
        """Return the shape of a value that fits any of the schemas."""
        found: list[tuple[Schema, Schema]] = []
        for root in roots:
            found += [(arm, root) for arm in arms(root, root)]
        return cls(found)

    def inside(self, part: str) -> Self:
        """Return the shape of a field or a list's item. It has no arms if there can be no such part."""
        found: list[tuple[Schema, Schema]] = []
        for arm, root in self.arms:
            if not _is_closed(arm):
                found.append(({}, root))
            elif "items" in arm and part.isdecimal():
                found += [(inner, root) for inner in arms(arm["items"], root)]
            elif part in arm.get("properties", {}):
                found += [(inner, root) for inner in arms(arm["properties"][part], root)]
        return type(self)(found)

    def fields(self) -> list[str]:
        """Return the names of the value's parts, with "0" for a list's items."""
        names: list[str] = []
        for arm, _ in self.arms:
            names += arm.get("properties", ["0"])
        return names


def _is_closed(arm: Schema) -> bool:
    """Return whether a schema lists all of the parts that its value may have."""
    openings = ("additionalProperties", "patternProperties", "allOf", "prefixItems")
    if any(arm.get(key, False) is not False for key in openings):
        return False
    return bool(arm.get("properties")) or "items" in arm
