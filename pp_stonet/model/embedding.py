"""Learnt features of single inputs, which enter the first hidden layer beside the inputs.

A numeric input has a periodic embedding (Gorishniy, Rubachev and Babenko, 2022). With r in [0, 1]
a value's rank among the training rows, its features are

    feature[j] = sum over k of a[k, j] sin(2 pi (c[k] r + k / 4)),

with learnt frequencies c and amplitudes a. An input of many levels has a vector for each level.
So has one that keeps returning to the same values, such as a machine's setting or a price, since
those can mark rows that share more than the size of the value says.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet.saved import saved

WAVES, FEATURES = 24, 4
SPARE = 64  # vectors for new values, which no training row informs
# How the sites' names end.
FREQUENCIES, AMPLITUDES, VALUES, LEVELS = "frequency", "amplitude", "by_value", "by_level"
_INTERVALS = 16
_product = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
# sin(2 pi t) / (t (1/4 - t^2)) in powers of t^2, the highest first, to 2e-5. On a CPU, XLA's own
# sine would cost more than the rest of the network.
_SINE = (-32.879438, 66.319292, -64.799154, 25.132286)


@saved
class Knots(NamedTuple):
    """A column's rank is linear between these values, and constant beyond them."""

    column: int
    values: tuple[float, ...]
    ranks: tuple[float, ...]


@saved
class Embedded(NamedTuple):
    """The inputs that have features, in the features' order."""

    periodic: tuple[Knots, ...] = ()
    by_value: tuple[tuple[int, tuple[float, ...]], ...] = ()  # a column, and its values, rising
    by_level: tuple[tuple[int, ...], ...] = ()  # an input's columns

    @property
    def columns(self) -> list[int]:
        """One for each embedding."""
        return [own[0] for kind in self for own in kind]

    @property
    def lengths(self) -> dict[str, list[int]]:
        """By kind of embedding: each input's rows of its site."""
        found = {
            AMPLITUDES: [WAVES] * len(self.periodic),
            VALUES: [len(values) + SPARE for _, values in self.by_value],
            LEVELS: [len(columns) for columns in self.by_level],
        }
        return {kind: own for kind, own in found.items() if own}

    @property
    def tables(self) -> dict[str, np.ndarray]:
        """All that `features` reads of the training rows. Compiled code takes it as data."""
        start, length, rise = np.zeros((3, len(self.periodic), _INTERVALS))
        for i, (_, values, ranks) in enumerate(self.periodic):
            used = i, slice(len(values) - 1)
            start[used], length[used], rise[used] = values[:-1], np.diff(values), np.diff(ranks)
        found = {"start": start, "length": length, "slope": rise / np.maximum(length, 1e-30)}
        found["least"] = np.array([own.ranks[:1] for own in self.periodic])
        if self.by_value:
            found[VALUES] = side_by_side([values for _, values in self.by_value])
        return found


def features(
    embedded: Embedded, tables: Mapping[str, Any], X: Array, own: Mapping[str, Array]
) -> Array:
    """(row, embedding * feature), given each kind's array, and the frequencies."""
    found = []
    if embedded.periodic:
        ranks = _ranks(tables, X[:, np.array([knots.column for knots in embedded.periodic])].T)
        found.append(_periodic(ranks, own[FREQUENCIES], own[AMPLITUDES]))
    if embedded.by_value:
        columns, values = zip(*embedded.by_value, strict=True)
        starts = np.cumsum([0, *embedded.lengths[VALUES][:-1]])
        at = starts[None] + positions(tables[VALUES], map(len, values), X[:, np.array(columns)])
        found.append(own[VALUES][at].reshape(len(X), -1))
    if embedded.by_level:
        vectors = jnp.split(own[LEVELS], np.cumsum(embedded.lengths[LEVELS])[:-1])
        for columns, table in zip(embedded.by_level, vectors, strict=True):
            found.append(_product(X[:, columns[0] : columns[-1] + 1], table))
    return jnp.hstack(found)


def side_by_side(values: Sequence[Any]) -> np.ndarray:
    """(value, column), where a shorter column repeats its last value."""
    most = max(map(len, values))
    return np.column_stack([np.pad(own, (0, most - len(own)), "edge") for own in values])


def positions(values: Any, lengths: Iterable[int], X: Array) -> Array:
    """Each cell's place among its column's rising `values`. New ones share further places."""
    known, counts = jnp.asarray(values, X.dtype), np.array(list(lengths))
    at = jnp.minimum(jax.vmap(jnp.searchsorted, 1, 1)(known, X), counts[None] - 1)
    return jnp.where(jnp.take_along_axis(known, at, 0) == X, at, counts[None] + at % SPARE)


def knots_of(column: int, x: np.ndarray) -> Knots:
    levels = np.linspace(0, 1, _INTERVALS + 1)
    values, tied = np.unique(np.quantile(x, levels, method="inverted_cdf"), return_inverse=True)
    ranks = np.bincount(tied, levels) / np.bincount(tied)
    return Knots(column, tuple(values.tolist()), tuple(ranks.tolist()))


def _periodic(ranks: Array, frequency: Array, amplitude: Array) -> Array:
    """(row, input * feature), given arrays (input, wave) and (input, wave, feature)."""
    # As a product of matrices, the phase has a gradient that XLA sums ten times as fast.
    shifts = np.broadcast_to(np.arange(WAVES) % 4 / 4, frequency.shape)
    phase = _product(jnp.stack([frequency, shifts], 2), jnp.stack([ranks, jnp.ones_like(ranks)], 1))
    return _product(amplitude.mT, sine(phase)).reshape(-1, ranks.shape[1]).T


@jax.custom_jvp
def sine(turns: Array) -> Array:
    t = turns - jnp.floor(turns + 0.5)
    factor: Any = _SINE[0]
    for coefficient in _SINE[1:]:
        factor = factor * t * t + coefficient
    return t * (0.25 - t * t) * factor


sine.defjvps(lambda change, _, turns: 2 * np.pi * sine(turns + 0.25) * change)


def _ranks(tables: Mapping[str, Any], x: Array) -> Array:
    """The ranks of values (input, row), as a sum of ramps."""
    ramps = jnp.clip(x[:, None, :] - tables["start"][:, :, None], 0, tables["length"][:, :, None])
    return _product(tables["slope"][:, None, :], ramps)[:, 0] + tables["least"]
