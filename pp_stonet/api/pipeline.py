"""What every fit goes through: sparse estimates, then chains, then the verdict."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pp_stonet
from pp_stonet.api.pilot import Pilot, briefer
from pp_stonet.checks import diverged
from pp_stonet.model.cells import ROLE as CELL_ROLE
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
from pp_stonet.train.estimate import estimate
from pp_stonet.train.options import Options
from pp_stonet.train.search import Rule

_LEAST_GROUPS = 3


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
    with diverged(), checkpointing(folder, fingerprint):
        pilot = Pilot(description, program, data, progress=options.progress)
        pilot.choose_widths()
        program = pilot.program
        if options.draws:
            compile_chains(program, _counted(rows, discounted, 0.0), options)
        underdetermined = any(len(block.inputs) > count_rows(rows) for block in program.blocks)
        dense = bool(options.draws and kernel_for(program, count_rows(rows), options).starts_dense)
        options, rule = briefer(options, program, rows), rule or Rule()
        estimates = estimate(
            program,
            rows,
            options,
            rule,
            groups,
            hold_out=groups is not None or bool(description.noise_floor and underdetermined),
            dense=dense,
            search=pilot.search_serving(options, rule),
        )
        if options.draws:
            pilot.choose_noise_floor()
        description = pilot.description
        starts = description.above_floor(estimates.starts)
        if any(description.noise_floor):
            program = description.program(rows)
            values = description.less_floor(estimates.trained.values)
            estimates = replace(estimates, trained=estimates.trained._replace(values=values))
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
    latents = [site.name for site in program.live_sites if site.role != CELL_ROLE]
    if latents and (WEIGHT in data.rows or discounted):
        raise ValueError(
            f"{'groups' if discounted else 'weights'} cannot be used with row latents, such as "
            f"noisy layers, and this model has {latents}. Repeat the rows, or model the groups."
        )
    if groups is not None and groups.max() + 1 < _LEAST_GROUPS:
        raise ValueError(
            f"groups has {groups.max() + 1} distinct value(s), and holding one out needs "
            f"{_LEAST_GROUPS}. With so few, make the group an input."
        )
