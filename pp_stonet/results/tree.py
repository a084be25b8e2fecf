"""Everything that a fit found, as one `xarray.DataTree` in ArviZ's layout."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

import pp_stonet
from pp_stonet.model.inspect import signature
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.rows import count_rows, weights_of
from pp_stonet.posterior.chains import Chains
from pp_stonet.posterior.pointwise import pointwise
from pp_stonet.results import diagnostics
from pp_stonet.results.codecs import Codec
from pp_stonet.results.draws import draw_groups, responses
from pp_stonet.results.labels import (
    SAMPLE,
    Labels,
    as_dataset,
    block_name,
    dims_of,
    labelled,
    pooled,
    row_labels,
    variable_name,
)
from pp_stonet.results.storage import FORMAT_VERSION, OWN_GROUP, to_json
from pp_stonet.selection.choice import choose_inputs
from pp_stonet.selection.importance import sensitivity
from pp_stonet.train.estimate import Estimates


def build_tree(
    program: Program,
    codec: Codec,
    rows: Rows,
    labels: Labels,
    estimates: Estimates,
    chains: Chains | None,
    settings: Mapping[str, Any],
    counted: Rows,
) -> xr.DataTree:
    """Summarise the estimates and the draws, and judge the fit.

    `counted` are the rows with the weights that the chains gave them.
    """
    trained = estimates.trained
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
        "noise_floor": codec.model is not None and bool(program.fixed.get("least_noise")),
        "weights_left": int(np.median(trained.trace["weights_left"][:, -1])),
    }
    if codec.model is None:
        own["signature"] = "signed_density", signature(program, rows)
    draws = pooled(chains.draws) if chains else None
    dispersion = max(figures["optimism"] or 1.0, 1.0) / settings.get("temperature", 1.0)
    importances = {}
    for block in program.blocks:
        name = partial(block_name, codec, block)
        found = sensitivity(program, block, trained.values, rows)
        own[name("sparse_importance")] = ("start", name("input")), found.importance
        chosen = choose_inputs(
            program, block, trained.values, counted, found.importance, dispersion
        )
        own[name("selected")] = name("input"), chosen
        if draws:
            found = sensitivity(program, block, draws, rows)
            importances[name("importance")] = codec.target.output_scale * found.importance
        own[name("gradient")] = (name("column"), name("output")), found.gradient.mean(axis=0)

    kept = np.arange(count_rows(rows))
    if chains and draws:
        by_row = pointwise(program, draws, rows, settings["seed"])
        kept = by_row.kept
        shape = chains.stats["diverging"].shape
        groups |= draw_groups(program, codec, rows, labels, draws, shape, by_row, importances)
        groups["unconstrained_posterior"] = as_dataset(chains.draws, SAMPLE)
        groups["sample_stats"] = as_dataset(chains.stats, SAMPLE)
        posterior = {str(name): value.values for name, value in groups["posterior"].items()}
        figures |= diagnostics.measure(by_row, posterior, chains.stats)
        figures |= {"sampler": chains.sampler, "restarts": chains.restarts}
        figures["failed_chains"] = chains.failed
        if diagnostics.repeats_rows(figures):
            figures["loo_coverage"] = None
    observed = {variable_name(codec): responses(codec, rows[program.target][kept])}
    groups["observed_data"] = as_dataset(observed, ("row",), dims_of(program, codec, labels))
    groups["constant_data"] = labels.constant.isel(row=kept, missing_dims="ignore")

    groups = labelled(groups, program, codec, labels, row_labels(labels.index)[kept])
    about = {
        "codec": codec.to_dict(),
        "fixed": dict(program.fixed),
        "target": program.target,
        "rows": list(rows),
        "settings": dict(settings),
        "diagnostics": diagnostics.judge(figures),
        "variances": estimates.variances,
        "groups": list(labels.groups),
        "dims": {name: list(axes) for name, axes in labels.dims.items()},
        "notes": list(labels.notes),
        "version": pp_stonet.__version__,
    }
    groups[OWN_GROUP] = own.assign_attrs(format_version=FORMAT_VERSION, about=to_json(about))
    return xr.DataTree.from_dict(groups)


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
