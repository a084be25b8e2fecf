"""JSON that holds a model's arguments: tuples, arrays, and marks for what it cannot hold."""

import json
from typing import Any

import jax
import numpy as np


def to_json(value: Any) -> str:
    """JSON that keeps tuples and arrays apart from lists. Other objects are marked as left out."""
    return json.dumps(_plain(value))


def from_json(text: str) -> Any:
    return json.loads(text, object_hook=_restore)


class LeftOut:
    """Stands for an object, such as a function, that JSON cannot hold."""


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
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
    return {"__left_out__": type(value).__name__}


def _restore(value: dict[str, Any]) -> Any:
    if "__tuple__" in value:
        return tuple(value["__tuple__"])
    if "__items__" in value:
        return dict(value["__items__"])
    if "__array__" in value:
        return np.array(value["__array__"], value["dtype"])
    return LeftOut() if "__left_out__" in value else value
