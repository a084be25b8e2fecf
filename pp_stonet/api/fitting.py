"""Fit a NumPyro model that holds a StoNet. The built-in models come through here too."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpyro import distributions as dist

from pp_stonet.api.options import Options
from pp_stonet.model.evaluate import is_categorical, response
from pp_stonet.model.inspect import build_program, check_indices, check_rows_independent
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.rows import count_rows, take
from pp_stonet.posterior.chains import sample_chains
from pp_stonet.results.codecs import Codec, ModelCodec, as_rows
from pp_stonet.results.fitted import Fit
from pp_stonet.results.summary import verdict
from pp_stonet.results.tree import Labels, build_tree
from pp_stonet.tables import TargetEncoder
from pp_stonet.tables.limits import MIN_ROWS
from pp_stonet.train.base import Trainer
from pp_stonet.train.estimate import as_trainer, estimate
from pp_stonet.train.start import random_start


def fit_model(
    model: Callable[..., Any],
    rows: Mapping[str, Any],
    fixed: Mapping[str, Any] | None = None,
    target: str = "y",
    *,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    penalty: float | str = "auto",
    trainer: str | Trainer = "hmc",
    chains: int = 4,
    draws: int = 250,
    sampler: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Fit a NumPyro model that calls `ps.stonet`.

    Nothing is scaled for you: the priors and step sizes suit inputs and outputs of about unit size.

    Parameters
    ----------
    model
        Called by keyword, on batches of rows. Rows must be independent given the global sites.
    rows
        The arguments that have one entry for each row, the target among them.
    fixed
        The model's other arguments.
    target
        The name of the observed site, and of its entry in `rows`.
    coords, dims
        Labels for the axes of your own sites, as in ArviZ.
    penalty, trainer, chains, draws, sampler, seed, progress
        As in `ps.fit`.
    """
    options = Options(penalty, trainer, chains, draws, sampler, seed, progress)
    if not callable(model) or not isinstance(rows, Mapping):
        raise TypeError("Pass a model function and a dict: fit_model(model, dict(X=X, y=y)).")
    if target not in rows or len(rows) < 2:
        raise ValueError(
            f"rows must hold the target {target!r} and the inputs, but it has {list(rows)}."
        )
    arrays = as_rows(rows)
    if count_rows(arrays) < MIN_ROWS:
        raise ValueError(f"Too few rows: {count_rows(arrays)}, and a fit needs {MIN_ROWS}.")
    program = build_program(model, arrays, fixed or {}, target)
    _check_labels(program, coords or {}, dims or {})
    values = random_start(program, np.random.default_rng(0))
    check_indices(program, values, arrays)
    check_rows_independent(program, arrays)

    shapes = {name: (value.shape[1:], value.dtype.str) for name, value in arrays.items()}
    constant = {
        name: (("row", *(f"{name}_dim_{k}" for k in range(value.ndim - 1))), value)
        for name, value in arrays.items()
        if name != target
    }
    index = pd.RangeIndex(count_rows(arrays))
    labels = Labels(index, xr.Dataset(constant), coords or {}, dims or {})
    codec = ModelCodec(shapes, TargetEncoder(target, _classes(program, values, arrays)))
    return fit_program(program, arrays, codec, labels, options)


def fit_program(
    program: Program,
    rows: Rows,
    codec: Codec,
    labels: Labels,
    options: Options,
    described: Mapping[str, Any] | None = None,
) -> Fit:
    """Train, sample and judge. `described` are further settings to record."""
    with diverged():
        estimates = estimate(
            program,
            rows,
            trainer=as_trainer(options.trainer),
            penalty=options.penalty,
            starts=options.chains,
            seed=options.seed,
            progress=options.progress,
        )
        chains = None
        if options.draws:
            chains = sample_chains(
                program,
                rows,
                estimates.trained.values,
                draws=options.draws,
                sampler=options.sampler,
                seed=options.seed,
                progress=options.progress,
            )
    settings = {**options.to_dict(), **(described or {})}
    fit = Fit(program, build_tree(program, codec, rows, labels, estimates, chains, settings))
    if not fit.diagnostics["trusted"]:
        warnings.warn(verdict(fit.diagnostics), stacklevel=3)
    return fit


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


def _classes(program: Program, values: Rows, rows: Rows) -> tuple[int, ...] | None:
    """The codes of the response's classes, if it has classes."""
    row = take(rows, slice(1))
    fn = jax.eval_shape(partial(response, program), values, row, jax.random.key(0))
    if is_categorical(fn):
        return tuple(range(jax.eval_shape(lambda fn: fn.probs, fn).shape[-1]))
    binary = isinstance(fn, dist.BernoulliLogits | dist.BernoulliProbs)
    return (0, 1) if binary and fn.shape() == (1,) else None


def _check_labels(
    program: Program, coords: Mapping[str, Any], dims: Mapping[str, Sequence[str]]
) -> None:
    for site in program.global_sites:
        if isinstance(dims.get(site.name), str):
            raise TypeError(f"dims[{site.name!r}] must be a list of axis names.")
        for dim, size in zip(dims.get(site.name, ()), site.shape, strict=False):
            # A simplex has one more entry than its unconstrained form.
            if dim in coords and len(coords[dim]) not in (size, size + 1):
                raise ValueError(
                    f"coords[{dim!r}] has {len(coords[dim])} labels, but that axis of "
                    f"{site.name!r} has {size} entries. Give one label for each."
                )
