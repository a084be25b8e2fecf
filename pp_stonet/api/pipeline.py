"""What every fit goes through: sparse estimates, then chains, then the verdict."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import pp_stonet
from pp_stonet.checks import diverged
from pp_stonet.model.program import Program
from pp_stonet.model.validation import signature
from pp_stonet.posterior.chains import compile_chains, kernel_for, sample_chains
from pp_stonet.results.posterior import with_posterior
from pp_stonet.results.tree import summarise_estimates
from pp_stonet.runtime.checkpoint import checkpointing, discard
from pp_stonet.runtime.rows import WEIGHT, Rows, count_rows, weights_of
from pp_stonet.saved import to_json
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.spec.training import TrainingData
from pp_stonet.train.design_effect import discount
from pp_stonet.train.estimate import estimate, search_for
from pp_stonet.train.options import Options, as_trainer
from pp_stonet.train.search import Rule, Search

_LEAST_GROUPS = 3
_Described = TypeVar("_Described", bound=Description)


def fit_program(
    description: Description,
    program: Program,
    data: TrainingData,
    options: Options,
    rule: Rule | None = None,
    **more: Any,
) -> FittedModel:
    """Train, sample and judge. `rule` chooses lambda, and `more` are further settings to record."""
    rows, groups, settings = data.rows, data.groups, options.to_dict() | more
    discounted = groups if description.discounts_groups else None
    check_counting(description, program, data)
    folder = None if options.checkpoint is None else Path(options.checkpoint).expanduser()
    fingerprint = _fingerprint(program, rows, groups, settings) if folder else ""
    wide = description.needs_noise_prior(rows)
    with diverged(), checkpointing(folder, fingerprint):
        if options.draws and not wide:
            compile_chains(program, _counted(rows, discounted, 0.0), options)
        hold_out = wide or groups is not None
        dense = bool(options.draws and kernel_for(program, count_rows(rows), options).starts_dense)
        options = _briefer(options, program, rows)
        estimates = estimate(
            program, rows, options, rule or Rule(), groups, hold_out=hold_out, dense=dense
        )
        starts = estimates.starts
        if wide and estimates.search:
            sizes = _noise_prior(estimates.search)
            description = description.with_noise_prior(sizes)
            if "sigma" in starts:  # the trained noise is that of rows that were interpolated
                starts = starts | {"sigma": np.full(starts["sigma"].shape, np.log(sizes))}
            program = description.program(rows)
        correlation = estimates.search.correlation if estimates.search else None
        counted = _counted(rows, groups, correlation or 0.0)
        fitted = summarise_estimates(description, program, data, counted, estimates, settings)
        if options.draws:
            rounds = sample_chains(
                program, rows if discounted is None else counted, starts, options
            )
            fitted = with_posterior(fitted, rounds, data.coords)
    discard(folder)
    return fitted


def with_noise_prior(description: _Described, data: TrainingData) -> _Described:
    """The description as a default fit completes it, if its noise's prior needs held-out rows."""
    rows, program = data.rows, description.program(data.rows)
    options = _briefer(Options(progress=False), program, rows)
    with diverged():
        search = search_for(program, rows, options, Rule(), data.groups)
    return description.with_noise_prior(_noise_prior(search))


def _briefer(options: Options, program: Program, rows: Rows) -> Options:
    """Some chains need no more than a rough start."""
    kernel = kernel_for(program, count_rows(rows), options) if options.draws else None
    if kernel and (kernel.starts_afresh(program) or program.live_sites):
        return replace(options, trainer=as_trainer(options.trainer).brief(count_rows(rows)))
    return options


def _noise_prior(search: Search) -> tuple[float, ...]:
    """Each target's m in: variance = m^2 + sigma^2, where sigma is log-normal with median m.

    More inputs than rows can be interpolated, so the training rows do not bound the noise from
    below, and its prior must. The median variance is half the held-out squared error; the rest is
    put down to the unknown weights. Without the shift, repeated rows would outweigh the prior.
    """
    return tuple(float(f"{np.sqrt(max(error, 1e-12) / 4):.2g}") for error in search.error)


def _counted(rows: Rows, groups: np.ndarray | None, correlation: float) -> Rows:
    """The rows with the weights that the chains give them."""
    if groups is None:
        return rows
    return {**rows, WEIGHT: discount(weights_of(rows), groups, correlation).astype(np.float32)}


def _fingerprint(
    program: Program, rows: Rows, groups: np.ndarray | None, settings: Mapping[str, Any]
) -> str:
    """A digest of all that decides the result, which is the same in another process."""
    digest = hashlib.sha256(
        to_json([pp_stonet.__version__, dict(program.fixed), settings]).encode()
    )
    for values in (signature(program, rows), *rows.values(), () if groups is None else groups):
        digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()


def check_counting(description: Description, program: Program, data: TrainingData) -> None:
    """Raise if the weights or the groups do not suit the model."""
    groups = data.groups
    discounted = groups is not None and description.discounts_groups
    if program.live_sites and (WEIGHT in data.rows or discounted):
        raise ValueError(
            f"{'groups' if discounted else 'weights'} cannot be used with row latents, such as "
            f"missing or measured inputs, and this model has "
            f"{[site.name for site in program.live_sites]}. Repeat the rows, or model the groups."
        )
    if groups is not None and groups.max() + 1 < _LEAST_GROUPS:
        raise ValueError(
            f"groups has {groups.max() + 1} distinct value(s), and holding one out needs "
            f"{_LEAST_GROUPS}. With so few, make the group an input."
        )
