"""Rows on the device: padding, slicing and mini-batches."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.model.program import Rows


def count_rows(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, index: Array | np.ndarray | slice | int) -> dict[str, Any]:
    return {name: value[index] for name, value in rows.items()}


def evenly(count: int, most: int) -> np.ndarray:
    """The numbers of at most `most` evenly spaced rows out of `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def padded_size(count: int) -> int:
    """The next of eight sizes an octave, so that similar tables share compiled code."""
    unit = max(8, 2 ** (count.bit_length() - 4))
    return -(-count // unit) * unit


def pad(rows: Rows, size: int | None = None) -> dict[str, Array]:
    """The rows on the device, filled up to `size` by repeating them."""
    count = count_rows(rows)
    index = np.arange(size or padded_size(count)) % count
    return {name: jnp.asarray(np.asarray(value)[index]) for name, value in rows.items()}


def chunks(rows: Rows, size: int) -> Iterator[tuple[dict[str, Array], int]]:
    """The rows in padded chunks of one size, each with its number of real rows."""
    count = count_rows(rows)
    for start in range(0, count, size):
        yield pad(take(rows, slice(start, start + size)), size), min(size, count - start)


def batches(rng: np.random.Generator, pool: np.ndarray, steps: int, size: int) -> np.ndarray:
    """Row numbers (step, row) that sweep through `pool` in one random order after another."""
    needed = steps * size
    if needed < len(pool):
        order = rng.choice(pool, needed, replace=False)
    else:
        order = rng.permuted(np.tile(pool, (-(-needed // len(pool)), 1)), axis=1).ravel()
    return order[:needed].reshape(steps, size).astype(np.int32)
