"""Everything that a fit found, as one `xarray.DataTree` in ArviZ's layout."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import pp_stonet
from pp_stonet.descriptions.base import Description
from pp_stonet.descriptions.fitted_model import OWN_GROUP, FittedModel, Record, pooled
from pp_stonet.explain.importance import sensitivity
from pp_stonet.explain.selected_inputs import choose_inputs
from pp_stonet.model.program import Program
from pp_stonet.posterior.chains import Chains
from pp_stonet.posterior.diagnostics import posterior_figures, prediction_figures
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.results.arviz_groups import (
    SAMPLE,
    as_dataset,
    coords_of,
    dims_of,
    draw_groups,
    labelled,
    responses,
    target_variable,
)
from pp_stonet.results.verdict import judge
from pp_stonet.runtime.rows import Rows, Values, count_rows, weights_of
from pp_stonet.train.estimate import Estimates


class TrainingData(NamedTuple):
    """The model's rows, and what the user should see of them."""

    rows: Values
    labels: pd.Index
    constant: xr.Dataset  # the inputs as given, along "row"
    groups: np.ndarray | None = None  # each row's, numbered from 0
    coords: Mapping[str, Any] = {}


def summarise_fit(
    description: Description,
    program: Program,
    data: TrainingData,
    counted: Rows,
    estimates: Estimates,
    chains: Chains | None,
    settings: dict[str, Any],
) -> FittedModel:
    """Summarise the estimates and the draws, and judge the fit.

    `counted` are the rows with the weights that the chains gave them.
    """
    trained, rows, target = estimates.trained, data.rows, description.target
    groups = _trainer_groups(estimates)
    own = as_dataset({f"rows_{name}": value for name, value in rows.items()}, ("training_row",))
    figures: dict[str, Any] = {
        "rows": count_rows(rows),
        "penalty": estimates.penalty,
        "optimism": estimates.search.optimism if estimates.search else None,
        "observations": float(weights_of(rows).sum()),
        "effective_rows": float(weights_of(counted).sum()),
        "group_correlation": estimates.search.correlation if estimates.search else None,
        "constant_target": bool(np.ptp(rows[program.target].astype(float), axis=0).min() == 0),
        "inputs": max(len(block.inputs) for block in program.blocks),
        "noise_floor": description.needs_noise_floor(rows),
        "weights_left": int(np.median(trained.trace["weights_left"][:, -1])),
    }
    dispersion = max(figures["optimism"] or 1.0, 1.0) / settings.get("temperature", 1.0)
    kept, drawn, measured = np.arange(count_rows(rows)), {}, []
    # arviz-stats works in Python, so it runs on another thread while this one waits for XLA.
    with ThreadPoolExecutor(1) as pool:
        if chains:
            draws, shape = pooled(chains.draws), chains.stats["diverging"].shape
            by_row = pointwise(program, draws, rows, settings["seed"])
            measured.append(pool.submit(prediction_figures, by_row.mean, shape, target.scales))
            kept, drawn = (
                by_row.kept,
                {b: sensitivity(program, b, draws, rows) for b in program.blocks},
            )
            importances = {
                description.variable(block, "importance"): target.output_scale * found.importance
                for block, found in drawn.items()
            }
            groups |= draw_groups(description, program, rows, draws, shape, by_row, importances)
            groups["unconstrained_posterior"] = as_dataset(chains.draws, SAMPLE)
            groups["sample_stats"] = as_dataset(chains.stats, SAMPLE)
            posterior = {str(name): value.values for name, value in groups["posterior"].items()}
            temperature = None if description.repeats(rows) else settings.get("temperature", 1.0)
            measured.append(pool.submit(posterior_figures, by_row, posterior, temperature))
            figures |= {"chains": shape[0], "draws": shape[1], "sampler": chains.sampler}
            figures |= {"restarts": chains.restarts, "failed_chains": chains.failed}
            figures["divergent_share"] = float(chains.stats["diverging"].mean())
        for block in program.blocks:
            name, values = partial(description.variable, block), trained.values
            found = sensitivity(program, block, values, rows)
            own[name("sparse_importance")] = ("start", name("input")), found.importance
            chosen = choose_inputs(program, block, values, counted, found.importance, dispersion)
            own[name("selected")] = name("input"), chosen
            gradient = drawn.get(block, found).gradient.mean(axis=0)
            own[name("gradient")] = (name("column"), name("output")), gradient
    figures |= {key: value for job in measured for key, value in job.result().items()}
    observed = {target_variable(target): responses(target, rows[program.target][kept])}
    groups["observed_data"] = as_dataset(observed, ("row",), dims_of(description, program))
    groups["constant_data"] = data.constant.isel(row=kept, missing_dims="ignore")
    coords = {**data.coords, **coords_of(description, program, data.labels, kept)}
    tree = xr.DataTree.from_dict({**labelled(groups, coords), OWN_GROUP: own})
    record = Record(settings, judge(figures), estimates.variances, pp_stonet.__version__)
    return FittedModel(description, program, tree, record)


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
