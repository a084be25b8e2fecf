"""Rows on the device: weights, padding, slicing and mini-batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

Rows = Mapping[str, Any]  # by name, arrays whose first axis is the row
Values = dict[str, Any]  # by name, NumPy or JAX arrays
# The entry of some rows that says how many observations each stands for. The model never sees it.
WEIGHT = "row_weight"
# Entries for terms of the built-in model, which Eve's law understands too.
OFFSET, EXTRAPOLATION, ONWARD = "offset", "extrapolation", "the monotone extrapolation"
LINK = "link"  # that model's site for the mean's linear predictor
# And for the origin and the unit in which its standardised terms' sum is steadiest, if it says.
FRAME = "the frame"
# Entries for a formula's terms, and for what goes with its response. No argument of a user's model
# can have these names.
DESIGN, GROUP, NEW_GROUP, SLOPES = "the design", "the group", "the new group", "the slopes"
UNKNOWN_GROUP, TYPICAL_GROUP = -1, -2  # codes: of a new group, and of one whose effects are 0
# With the first, a mean is over the population of groups, at points that the second numbers.
MARGINAL, POINT = "over the groups", "the point"
POINTS = 32
UNSHIFTED = "the plain points"  # marks an average over those that is not of exp(effects)
TRIALS, CENSORING, UPPER = "the trials", "the censoring", "the upper end"
ENTRY, ERROR = "the entry time", "the standard error"
STRATA = "the strata"  # (row, stratum), one-hot
JACOBIAN = "the log Jacobian"  # of a response such as log(y), in its column
TREATMENT = "the treatment"
# Entries for inputs whose true values are latents, as in `model/true_inputs.py`: the other inputs;
# each cell's centre and spread, and whether it is missing; whether its columns are drawn, or stay
# as the row has them; a change to its score; and the factors of a formula's interactions.
KNOWN, CENTRE, SPREAD, ABSENT = "the known inputs", "the centre", "the spread", "the absent cells"
DRAWN, SHIFT, PARTS = "the drawn cells", "the shift", "the parts"
CELL_DRAWS = "the draws of the cells"  # (row, draw, input): a training row's, for its mean
LARGE_TABLE = 5000  # rows, above which the default model, its training and its chains change
_MOST_COPIES = 50_000


def count_rows(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def weights_of(rows: Rows) -> np.ndarray:
    return np.asarray(rows[WEIGHT], float) if WEIGHT in rows else np.ones(count_rows(rows))


def without_weights(rows: Rows) -> dict[str, Any]:
    return {name: value for name, value in rows.items() if name != WEIGHT}


def take(rows: Rows, index: Array | np.ndarray | slice | int) -> dict[str, Any]:
    return {name: value[index] for name, value in rows.items()}


def evenly(count: int, most: int) -> np.ndarray:
    """The numbers of at most `most` evenly spaced rows out of `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def observations(rows: Rows, most: int) -> np.ndarray:
    """The row numbers of at most `most` evenly spaced observations. A weight of 2 is two."""
    if WEIGHT not in rows:
        return evenly(count_rows(rows), most)
    ends = np.cumsum(weights_of(rows))
    count = min(round(ends[-1]), most)
    return np.searchsorted(ends[:-1], (np.arange(count) + 0.5) * ends[-1] / count, side="right")


def copies_for(weights: np.ndarray) -> np.ndarray:
    """How many copies to make of rows with latents, which each observation needs anew."""
    further = np.maximum(weights.round(), 1) - 1
    return 1 + (further * min(1, _MOST_COPIES / max(further.sum(), 1))).astype(int)


def step_factor(count: int) -> float:
    """How many times the steps for 1,000 rows a table gets.

    It grows as the square root of the rows, and beyond 50,000 as the fourth root.
    """
    thousands = max(count / 1000, 1.0)
    return (thousands * min(thousands, 50)) ** 0.25


def padded_size(count: int) -> int:
    """The next of eight sizes an octave, so that similar tables share compiled code."""
    unit = max(8, 2 ** (count.bit_length() - 4))
    return -(-count // unit) * unit


def pad(rows: Rows, size: int | None = None) -> dict[str, Array]:
    """The rows on the device, filled up to `size` by repeating them."""
    count = count_rows(rows)
    index = np.arange(size or padded_size(count)) % count
    return {name: jnp.asarray(np.asarray(value)[index]) for name, value in rows.items()}


def sample_of(rows: Rows, most: int) -> tuple[dict[str, Array], np.ndarray]:
    """At most `most` evenly spaced rows, padded and unweighted, and each one's share of the table.

    The shares are 0 for the padding, and sum to 1.
    """
    subset, weights = rows, weights_of(rows)
    if count_rows(rows) > most:
        scaled = {**rows, WEIGHT: weights / weights.mean()} if WEIGHT in rows else rows
        kept, weights = np.unique(observations(scaled, most), return_counts=True)
        subset = take(rows, kept)
    share = np.pad(weights, (0, padded_size(len(weights)) - len(weights))) / weights.sum()
    return pad(without_weights(subset)), share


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
