"""Checks of the arguments that users pass. Each error names the argument and the remedy."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

_HIGHEST_LEVEL = 0.9999  # single precision cannot place a further tail


def one_of(name: str, value: Any, valid: Collection[str]) -> str:
    """Return `value` if it is one of the valid names."""
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"{name}={value!r} is unknown. Use one of: {', '.join(valid)}.")
    return value


def whole(name: str, value: Any, least: int) -> int:
    """Return `value` as an integer, if it is one and at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def number(name: str, value: Any, *, zero: bool = False) -> float:
    """Return `value` as a finite positive float; `zero` also allows 0."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    result = float(value)
    if not math.isfinite(result) or result < 0 or (result == 0 and not zero):
        bound = "0 or more" if zero else "above 0"
        raise ValueError(f"{name} must be finite and {bound}, not {value}.")
    return result


def level(value: Any) -> float:
    """Return the level of an interval, which lies strictly between 0 and 1."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"level must be a number between 0 and 1, such as 0.9, not {value!r}.")
    if not 0 < float(value) < 1:
        raise ValueError(f"level must lie between 0 and 1, not {value}. For 90%, use 0.9.")
    if float(value) > _HIGHEST_LEVEL:
        raise ValueError(f"level {value} is beyond our precision. Use at most {_HIGHEST_LEVEL}.")
    return float(value)


def widths(hidden: Any) -> tuple[int, ...]:
    """Return the widths of the hidden layers; a bare number is one layer."""
    if isinstance(hidden, Integral):
        hidden = (hidden,)
    if isinstance(hidden, str) or not isinstance(hidden, Collection):
        raise TypeError(f"hidden must list the layers' widths, such as (32, 16), not {hidden!r}.")
    return tuple(whole("each width in hidden", width, 1) for width in hidden)


def penalty(value: Any) -> None:
    """Raise unless `value` is "auto" or a lambda."""
    if not isinstance(value, str):
        number("penalty", value, zero=True)
    elif value != "auto":
        raise ValueError(f'penalty must be "auto" or a number, not {value!r}.')


@contextmanager
def diverged() -> Iterator[None]:
    """Turn a numerical failure into an error that names the remedies."""
    try:
        yield
    except FloatingPointError as error:
        raise ValueError(
            f"The fit diverged: {error}. Look for extreme values in the data. In a model of your "
            "own, scale the inputs and the output to about 1; with a trainer's settings of your "
            "own, take smaller steps."
        ) from error
