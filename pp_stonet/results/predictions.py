"""Intervals, sets and draws for encoded rows, by each method."""

import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.intervals.posterior import Interval, posterior_interval, quantity
from pp_stonet.model import evaluate
from pp_stonet.model.rows import Rows
from pp_stonet.results import frames
from pp_stonet.results.codecs import Arrays
from pp_stonet.results.contents import Contents
from pp_stonet.results.labels import SAMPLE
from pp_stonet.tables import TargetEncoder

OF = ("observation", "mean")


def target_of(contents: Contents, of: str) -> TargetEncoder:
    """The units of what `of` names: the target's, or none for a site of a user's model."""
    sites = contents.program.by_row if contents.codec.model is None else ()
    checks.one_of("of", of, (*OF, *sites))
    return contents.codec.target if of in OF else TargetEncoder(of)


def interval(contents: Contents, rows: Arrays, level: float, of: str, method: str) -> Interval:
    """A "posterior" or an "eve" interval, on the model's scale."""
    if method == "posterior":
        return posterior_interval(contents.program, contents.draws, rows, level, of, contents.seed)
    checks.one_of("of", of, OF)
    found = contents.eve.interval(rows, level, of)
    if of == "mean":
        warnings.warn(
            "Eve's law under-covers the mean (and so class probabilities), often by "
            "half: it treats each neuron's inputs and the network's structure as known. "
            'Use method="posterior".',
            stacklevel=3,
        )
    return found


def best_method(contents: Contents) -> str:
    return "posterior" if contents.has_posterior else "eve"


def mean(contents: Contents, rows: Arrays) -> np.ndarray:
    """E[y | x] on the model's scale, averaged over the draws or else the sparse estimates."""
    values = jax.device_put(contents.best_values)

    def averaged(chunk: Rows, keys: jax.Array) -> np.ndarray:
        found = evaluate.on_grid(evaluate.mean, contents.program, values, chunk, keys)
        return np.asarray(found).mean(axis=0, dtype=float)

    keys = evaluate.row_keys(contents.program, rows, contents.seed, distinct=False)
    return evaluate.over_chunks(averaged, rows, keys, axis=0)


def probabilities(contents: Contents, rows: Arrays) -> np.ndarray:
    """The probability (row, class) of each class."""
    found = mean(contents, rows)
    return frames.both_classes(found) if found.ndim == 1 else found


def draws(contents: Contents, rows: Arrays, index: pd.Index, of: str) -> xr.DataArray:
    target = target_of(contents, of)
    found = evaluate.evaluate(quantity(of), contents.program, contents.draws, rows, contents.seed)
    frames.require_finite([found.swapaxes(0, 1)], index)
    if target.classes is None:
        last = {"target": list(target.labels)} if target.parts else {}
        return _labelled(contents, frames.in_units(found, target), index, target.name, last)
    labels = pd.Index(target.classes).to_numpy()
    if of == "observation":
        return _labelled(contents, labels[found.astype(int)], index, target.name, {})
    found = found if found.ndim == 3 else frames.both_classes(found)
    return _labelled(contents, found, index, target.name, {"class": labels})


def log_likelihood(contents: Contents, rows: Arrays, index: pd.Index) -> xr.DataArray:
    fn, target = evaluate.log_likelihood, contents.codec.target
    found = evaluate.evaluate(fn, contents.program, contents.draws, rows, contents.seed)
    frames.require_finite([np.where(found == -np.inf, 0, found).T], index)
    return _labelled(contents, frames.log_density_in_units(found, target), index, target.name, {})


def _labelled(
    contents: Contents, values: np.ndarray, index: pd.Index, name: str, last: dict[str, Any]
) -> xr.DataArray:
    shape = contents.tree["sample_stats"].dataset["lp"].shape
    others = [f"output{'' if k == 0 else k + 1}" for k in range(values.ndim - 2)]
    return xr.DataArray(
        values.reshape(*shape, *values.shape[1:]),
        dims=(*SAMPLE, "row", *(last or others)),
        coords={
            **dict(zip(SAMPLE, map(np.arange, shape), strict=True)),
            "row": index.to_flat_index().to_numpy(),
            **last,
        },
        name=name,
    )
