"""Fit a NumPyro model that holds a StoNet."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpyro import distributions as dist

from pp_stonet import checks
from pp_stonet.api.model import model_behind
from pp_stonet.api.pipeline import fit_program
from pp_stonet.encoding.roles import check_total, column_for, group_codes, read_weights
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.io.cells import Column
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.model.evaluate import is_categorical, response_shape
from pp_stonet.model.program import Program
from pp_stonet.model.tracing import build_program
from pp_stonet.model.validation import check_indices, check_rows_independent, signature
from pp_stonet.results.fit import Fit
from pp_stonet.results.verdict import warn_if_untrusted
from pp_stonet.runtime.rows import WEIGHT, Rows, Values, count_rows, take
from pp_stonet.spec.custom import CustomDescription, as_rows
from pp_stonet.spec.training import TrainingData
from pp_stonet.train.base import Trainer, random_start
from pp_stonet.train.options import Options


def fit_model(
    model: Callable[..., Any],
    rows: Mapping[str, Any],
    fixed: Mapping[str, Any] | None = None,
    target: str = "y",
    *,
    groups: Any = None,
    weights: Any = None,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    penalty: float | str = "auto",
    trainer: str | Trainer = "hmc",
    chains: int = 4,
    draws: int | str = "auto",
    sampler: str = "auto",
    seed: int = 0,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Fit a NumPyro model that calls `ps.stonet`.

    Nothing is scaled for you: the priors and step sizes suit inputs and outputs of about unit size.

    Args:
        model: Called by keyword, on batches of rows. Rows must be independent given the global
            sites.
        rows: The arguments that have one entry for each row, the target among them.
        fixed: The model's other arguments.
        target: The name of the observed site, and of its entry in `rows`.
        coords, dims: Labels for the axes of your own sites, as in ArviZ.
        groups, weights: As in `ps.fit`, one value a row, or a name in `rows`. A model with effects
            of its own for its groups needs no `groups`.
        penalty, trainer, chains, draws, sampler, seed, progress, checkpoint: As in `ps.fit`.

    Returns:
        A `Fit`, whose methods take new rows as a dict of arrays.

    Examples:
        >>> import numpyro, numpyro.distributions as dist
        >>> def regression(X, y=None):
        ...     net = ps.stonet("f", inputs=["bmi", "bp"], hidden=(4,))
        ...     with numpyro.plate("row", len(X)):
        ...         numpyro.sample("y", dist.Normal(net(X), 0.8), obs=y)
        >>> z = (train - train.mean()) / train.std()
        >>> rows = {"X": z[["bmi", "bp"]], "y": z["target"]}
        >>> own = ps.fit_model(regression, rows, penalty=0.01, chains=2, draws=200)
        >>> own.importance().index[0]
        'bmi'
    """
    options = Options(penalty, trainer, chains, draws, sampler, seed, progress, checkpoint)
    if not callable(model) or not isinstance(rows, Mapping):
        raise TypeError("Pass a model function and a dict: fit_model(model, dict(X=X, y=y)).")
    if target not in rows or len(rows) < 2:
        raise ValueError(
            f"rows must hold the target {target!r} and the inputs, but it has {list(rows)}."
        )
    if WEIGHT in rows:
        raise ValueError(f"rows cannot hold {WEIGHT!r}. Rename it, or pass it as weights=.")
    arrays = as_rows(rows)
    shapes = {name: (value.shape[1:], value.dtype.str) for name, value in arrays.items()}
    arrays, index, units = _counted(arrays, groups, weights)
    if count_rows(arrays) < MIN_ROWS:
        raise ValueError(f"Too few rows: {count_rows(arrays)}, and a fit needs {MIN_ROWS}.")
    # The fit must not change if the user later changes an array or a container.
    copied = np.ndarray, list, tuple, dict
    own = {k: copy.deepcopy(x) if isinstance(x, copied) else x for k, x in (fixed or {}).items()}
    program = build_program(model, arrays, own, target)
    if not program.blocks:
        raise ValueError("The model calls no StoNet. Add net = ps.stonet(...) and call net(X).")
    _check_labels(program, coords or {}, dims or {})
    values = random_start(program, np.random.default_rng(0))
    check_indices(program, arrays)
    check_rows_independent(program, arrays)

    constant = {
        name: (("row", *(f"{name}_dim_{k}" for k in range(value.ndim - 1))), value)
        for name, value in arrays.items()
        if name != target
    }
    parameters = inspect.signature(model).parameters.values()
    optional = tuple(p.name for p in parameters if p.name in shapes and p.default is not p.empty)
    description = CustomDescription(
        target=TargetEncoder(target, _classes(program, values, arrays)),
        arguments=program.fixed,
        grouped=units is not None,
        dims={name: list(axes) for name, axes in (dims or {}).items()},
        model=model,
        arrays=shapes,
        optional=optional,
        signature=signature(program, arrays),
    )
    training = TrainingData(arrays, index, xr.Dataset(constant), units, coords or {})
    fitted = fit_program(description, program, training, options)
    warn_if_untrusted(fitted.record.diagnostics)
    return Fit(fitted, model_behind)


def _counted(rows: Values, groups: Any, weights: Any) -> tuple[Values, pd.Index, np.ndarray | None]:
    """The rows of weight above 0, with their weights; their numbers; and their groups."""
    frame, kept = pd.DataFrame(index=range(count_rows(rows))), np.arange(count_rows(rows))

    def column(values: Any, role: str) -> Column:
        if isinstance(values, str):
            values = rows[checks.one_of(role, values, rows)]
        own = column_for(frame, values, role, False)[0]
        return Column(role, own.values.iloc[kept], kept)

    if weights is not None:
        frequencies = read_weights(column(weights, "weights"))
        check_total(frequencies)
        kept = np.flatnonzero(frequencies)
        rows = {**rows, WEIGHT: frequencies.astype(np.float32)}
    units = None if groups is None else group_codes(column(groups, "groups"))
    return take(rows, kept), pd.Index(kept), units


def _classes(program: Program, values: Rows, rows: Rows) -> tuple[int, ...] | None:
    """The codes of the response's classes, if it has classes."""
    fn = response_shape(program, values, rows)
    if is_categorical(fn):
        return tuple(range(jax.eval_shape(lambda fn: fn.probs, fn).shape[-1]))
    binary = isinstance(fn, dist.BernoulliLogits | dist.BernoulliProbs)
    return (0, 1) if binary and fn.shape() == (1,) else None


def _check_labels(
    program: Program, coords: Mapping[str, Any], dims: Mapping[str, Sequence[str]]
) -> None:
    names = {*(site.name for site in program.global_sites), *program.derived}
    if taken := sorted(names & {"chain", "draw", "start"}):
        raise ValueError(f"The site {taken[0]!r} is named like an axis of the results. Rename it.")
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
