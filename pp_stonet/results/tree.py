"""The data and the sparse estimates of a fit, as an `xarray.DataTree` in ArviZ's layout."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

import pp_stonet
from pp_stonet.explain.selected_inputs import choose_inputs
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.model.program import Program
from pp_stonet.results.arviz_groups import (
    as_dataset,
    coords_of,
    data_groups,
    labelled,
)
from pp_stonet.results.verdict import judge
from pp_stonet.runtime.rows import TRIALS, Rows, count_rows, weights_of
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import GIVEN, LABELS, OWN_GROUP, UNITS, FittedModel, Record
from pp_stonet.spec.training import TrainingData
from pp_stonet.train.estimate import Estimates


def summarise_estimates(
    description: Description,
    program: Program,
    data: TrainingData,
    counted: Rows,
    estimates: Estimates,
    settings: dict[str, Any],
) -> FittedModel:
    """The fit with no posterior. `counted` are the rows with the weights that chains give them."""
    trained, rows = estimates.trained, data.rows
    groups = _trainer_groups(estimates)
    own = as_dataset({f"rows_{name}": value for name, value in rows.items()}, ("training_row",))
    figures: dict[str, Any] = {
        "rows": count_rows(rows),
        "penalty": estimates.penalty,
        "optimism": estimates.search.optimism if estimates.search else None,
        "observations": float(weights_of(rows).sum()),
        "effective_rows": float(weights_of(counted).sum()),
        "group_correlation": estimates.search.correlation if estimates.search else None,
        "constant_target": _is_constant(rows[program.target], rows.get(TRIALS)),
        "inputs": max((len(block.inputs) for block in program.blocks), default=0),
        "data_cautions": list(description.data_cautions),
        "noise_floor": any(description.noise_floor),
        "weights_left": int(np.median(trained.trace["weights_left"][:, -1])),
    }
    dispersion = max(figures["optimism"] or 1.0, 1.0) / settings.get("temperature", 1.0)
    for block in program.blocks:
        name, values = partial(description.variable, block), trained.values
        found = sensitivity(description, program, block, values, rows)
        own[name("sparse_importance")] = ("start", name("input")), found.importance
        if not settings["draws"]:
            chosen = choose_inputs(program, block, values, counted, found.importance, dispersion)
            own[name("selected")] = name("input"), chosen
        own[name("gradient")] = (name("column"), name("output")), found.gradient.mean(axis=0)
    if description.discounts_groups:
        own["chain_weight"] = "training_row", weights_of(counted)
    if data.groups is not None:
        own[UNITS] = "training_row", data.groups
    groups |= data_groups(description, program, rows, data.constant)
    coords = {**data.coords, **coords_of(description, program, data.labels)}
    own[LABELS] = "training_row", coords["row"]
    own = own.assign({f"{GIVEN}{k}": ("training_row", x) for k, x in enumerate(data.kept)})
    tree = xr.DataTree.from_dict({**labelled(groups, coords), OWN_GROUP: own})
    judged = judge(figures, description.remedies)
    record = Record(settings, judged, estimates.variances, pp_stonet.__version__)
    return FittedModel(description, program, tree, record)


def _is_constant(y: np.ndarray, trials: np.ndarray | None) -> bool:
    if trials is not None:
        return bool((y == 0).all() or (y == trials).all())
    return bool(np.ptp(y.astype(float), axis=0).min() == 0)


def _trainer_groups(estimates: Estimates) -> dict[str, xr.Dataset]:
    trace = dict(estimates.trained.trace)
    steps = trace.pop("step")[0]
    groups = {
        "sparse_estimates": as_dataset(estimates.trained.values, ("start",)),
        "trainer": as_dataset(trace, ("start", "step")).assign_coords(step=steps),
    }
    if search := estimates.search:
        losses = as_dataset({"held_out_loss": search.loss, "se": search.loss_se}, ("penalty",))
        groups["penalty_search"] = losses.assign_coords(penalty=search.penalties)
    return groups
