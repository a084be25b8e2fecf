"""The arguments by which `ps.stonet` makes a block monotone or periodic in some inputs."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
from jax import Array

from pp_stonet import checks


def constraints_by_column(
    columns: Sequence[str],
    increasing: Sequence[str],
    decreasing: Sequence[str],
    cyclic: Mapping[str, float],
) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Each column's sign and its period, with 0 for none."""
    if not isinstance(cyclic, Mapping):
        raise TypeError(
            f"cyclic must give each input's period, as {{'month': 12}}, not {cyclic!r}."
        )
    up, down = ([x] if isinstance(x, str) else list(x) for x in (increasing, decreasing))
    named = [*up, *down, *cyclic]
    for name in named:
        if columns.count(name) != 1:
            raise ValueError(
                f"A constraint needs an input of one column, and {name!r} has "
                f"{columns.count(name)}. The inputs are {list(dict.fromkeys(columns))[:30]}."
            )
        if named.count(name) > 1:
            raise ValueError(f"{name!r} has two constraints. Keep one.")
    periods = {x: checks.number(f"The period of {x!r}", period) for x, period in cyclic.items()}
    signs = tuple((name in up) - (name in down) for name in columns)
    return signs, tuple(periods.get(name, 0.0) for name in columns)


def on_circles(X: Array, periods: Sequence[float]) -> Array:
    """The columns, with the sine and the cosine of its angle in place of each that has a period."""
    parts = []
    for x, period in zip(X.T, periods, strict=True):
        angle = 2 * jnp.pi * (x % period) / period if period else None
        parts += [x] if angle is None else [jnp.sin(angle), jnp.cos(angle)]
    return jnp.column_stack(parts)
