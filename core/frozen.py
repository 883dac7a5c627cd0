"""Lists and dicts that refuse changes, so that a task can never disagree with its own checksum."""

from typing import Any, NoReturn

from pydantic import BaseModel


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError("A task can't be changed. Make another with `task.model_copy(update={...})`.")


class FrozenList(list[Any]):
    """A list that can only be read."""

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[Any, Any]):
    """A dict that can only be read."""

    update = setdefault = pop = popitem = clear = _refuse
    __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze_fields(model: BaseModel) -> None:
    """Replace each list and dict in a model's fields, at any depth, with one that refuses changes."""
    fields = vars(model)
    for name in type(model).model_fields:
        fields[name] = _frozen(fields[name])


def _frozen(value: Any) -> Any:
    if isinstance(value, list):
        return FrozenList(map(_frozen, value))
    if isinstance(value, dict):
        return FrozenDict({key: _frozen(inner) for key, inner in value.items()})
    if isinstance(value, BaseModel):
        freeze_fields(value)
    return value
