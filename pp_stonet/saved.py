"""The JSON in which a fit saves its model. Reading it builds only the classes that are marked."""

import dataclasses
import json
from typing import Any, TypeVar

import jax
import numpy as np

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, type] = {}


class LeftOut:
    """Stands for an object, such as a function, that JSON cannot hold."""


def saved(cls: _Class) -> _Class:
    """Mark a dataclass or a named tuple. Its name and its fields are then part of the format."""
    if _CLASSES.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Another saved class is named {cls.__name__}. Rename this one.")
    return cls


def to_json(value: Any) -> str:
    """JSON that keeps tuples and arrays apart from lists. Other objects are marked as left out."""
    return json.dumps(_plain(value))


def from_json(text: str) -> Any:
    """The inverse of `to_json`. A class must have every field, so no default is ever read."""
    return json.loads(text, object_hook=_restore)


def _field_names(cls: Any) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(cls._fields)


def _plain(value: Any) -> Any:
    cls = type(value)
    if _CLASSES.get(cls.__name__) is cls:
        fields = {name: _plain(getattr(value, name)) for name in _field_names(cls)}
        return {"__class__": cls.__name__, **fields}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("__") for key in value):
            return {key: _plain(item) for key, item in value.items()}
        return {"__items__": [_plain(list(pair)) for pair in value.items()]}
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return items if isinstance(value, list) else {"__tuple__": items}
    if isinstance(value, np.ndarray | jax.Array):
        return {"__array__": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return {"__left_out__": cls.__name__}


def _restore(value: dict[str, Any]) -> Any:
    if "__class__" in value:
        cls = _CLASSES[value.pop("__class__")]
        if different := sorted(value.keys() ^ set(_field_names(cls))):
            raise ValueError(f"the fields {different} of a {cls.__name__} are wrong")
        return cls(**value)
    if "__tuple__" in value:
        return tuple(value["__tuple__"])
    if "__items__" in value:
        return dict(value["__items__"])
    if "__array__" in value:
        return np.array(value["__array__"], value["dtype"])
    return LeftOut() if "__left_out__" in value else value
