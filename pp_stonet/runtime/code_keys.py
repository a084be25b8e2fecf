"""What decides a function's compiled code, as a key that is the same in another process."""

import dataclasses
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import jax
import numpy as np

from pp_stonet.registry import Registered

# The metadata of a field of the user's names, of which code depends only on which are equal.
NAMES = {"names": True}
_PACKAGE = __name__.partition(".")[0] + "."


class Key(NamedTuple):
    parts: Hashable
    # Whether the parts' text says all. A user's function does not: it may read anything.
    portable: bool


def key_of(static: Sequence[Any], arguments: Sequence[Any]) -> Key:
    """For these static arguments, the shapes of the others, and this thread's JAX settings."""
    foreign: list[Any] = []
    leaves, tree = jax.tree.flatten(arguments)
    settings = [x for x in jax.config.values.items() if "cache" not in x[0]]
    shapes = tuple((x.shape, x.dtype, x.weak_type) for x in map(jax.typeof, leaves))
    own = _spelt(tuple(static), foreign), _spelt(tuple(x for _, x in settings), foreign)
    return Key((own, tree, shapes), portable=not foreign)


def _spelt(value: Any, foreign: list[Any]) -> Hashable:
    """The value in texts, numbers and tuples. Any other object stands for itself, and is listed."""
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype):
        return value
    kind = type(value)
    if isinstance(value, tuple):
        return kind.__qualname__, *[_spelt(item, foreign) for item in value]
    if isinstance(value, MethodType):
        return _spelt((value.__func__, value.__self__), foreign)
    if isinstance(value, FunctionType) and _is_ours(value) and not value.__closure__:
        code = value.__code__
        if "<locals>" not in code.co_qualname:
            return value.__module__, code.co_qualname, *list(code.co_positions())[:3]
    if _is_ours(kind) and dataclasses.is_dataclass(kind):
        fields = [_compared(value, x) for x in dataclasses.fields(kind) if x.compare]
        return kind.__module__, kind.__qualname__, _spelt(tuple(fields), foreign)
    if _is_ours(kind) and isinstance(value, Registered) and not vars(value):
        return kind.__module__, kind.__qualname__
    foreign.append(value)
    return value


def _is_ours(named: Any) -> bool:
    return str(named.__module__).startswith(_PACKAGE)


def _compared(owner: Any, field: dataclasses.Field[Any]) -> Any:
    value = getattr(owner, field.name)
    if field.metadata != NAMES:
        return value
    first: dict[str, int] = {}
    return tuple(first.setdefault(name, len(first)) for name in value)
