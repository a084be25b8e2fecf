"""Add the chains' draws to a fit: ArviZ's groups, the diagnostics and the verdict."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.explain.importance import SURE, default_threshold
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.io.limits import memory
from pp_stonet.posterior.chains import LEAST_WARMUP, Chains, extend_chains
from pp_stonet.posterior.diagnostics import (
    judged_rows,
    may_have_converged,
    mixing_figures,
    on_course,
)
from pp_stonet.posterior.pointwise import MOST_KEPT, kept_rows, pointwise
from pp_stonet.results.arviz_groups import (
    PROBE_ROWS,
    SAMPLE,
    as_dataset,
    coords_of,
    draw_groups,
    labelled,
)
from pp_stonet.results.calibration import calibration_figures
from pp_stonet.results.treatment import (
    EFFECT,
    average_effects,
    effect_variable,
    horizon_figures,
    overlap_figures,
    subgroups,
)
from pp_stonet.results.verdict import judge
from pp_stonet.runtime.compiled import together
from pp_stonet.runtime.rows import (
    WEIGHT,
    Values,
    count_rows,
    evenly,
    take,
    without_weights,
)
from pp_stonet.spec.fitted_model import (
    LATENTS,
    OWN_GROUP,
    FittedModel,
    as_cell_draws,
    pooled,
)

_STATE = "sampler_state"
_PER_POSTERIOR = ("diagnosed_row", "gradient_draw")
_MOST_GRADIENTS, _LEAST_GRADIENT_DRAWS = 1_000_000, 200
_BYTES_A_PAIR = 50  # of a draw and a row, in `Pointwise` and in ArviZ's groups
# These have a value for each draw, and are made when first asked for.
_LAZY = ("log_prior", "prior", "prior_predictive")


def with_posterior(
    fitted: FittedModel, rounds: Iterable[Chains], coords: Mapping[str, Any]
) -> FittedModel:
    """The fit with the first of ever longer chains that have converged, or else with the last."""
    description, program, rows = fitted.description, fitted.program, fitted.rows
    parts, done, kept, treatment = [], 0, np.arange(0), description.treatment
    if isinstance(asked := fitted.record.settings["draws"], int):
        _require_memory(fitted, fitted.record.settings["chains"] * asked)
    for chains in rounds:
        shape, draws = chains.stats["lp"].shape, pooled(chains.draws)
        if not done:
            held = take(rows, fitted.diagnosed)
            if "diagnosed" in fitted.tree[OWN_GROUP].dataset:  # its rows are already repeated
                held = without_weights(held)
            kept = kept_rows(program, take(draws, 0), held)
            shown = take(without_weights(held), kept)
            judged_at = np.union1d(judged_rows(len(kept)), evenly(len(kept), PROBE_ROWS))
        new = pooled({name: x[:, done:] for name, x in chains.draws.items()})
        by_row, latest, *by_block = together(
            partial(pointwise, program, new, shown, fitted.seed + done, judged_at),
            partial(description.parameters, program, new, rows),
            *(partial(sensitivity, description, program, x, new, rows) for x in program.blocks),
        )
        cells = {k: x[:, x.shape[1] * done // shape[1] :] for k, x in chains.latents.items()}
        effects = treatment and average_effects(_with_cells(fitted, cells), treatment, new)
        parts.append((by_row, by_block, effects, [x.draws for x in latest.values()]))
        (by_row, by_block, effects, values), done = _joined(parts, shape[0]), shape[1]
        importances = {
            description.variable(block, "importance"): description.output_scale(block)
            * own.importance
            for block, own in zip(program.blocks, by_block, strict=True)
        }
        parameters = {
            k: x._replace(draws=y) for (k, x), y in zip(latest.items(), values, strict=True)
        }
        if treatment:
            parameters = {EFFECT: effect_variable(fitted, treatment, effects)} | parameters
        groups = draw_groups(description, program, shown, shape, by_row, parameters, importances)
        posterior, means = _arrays(groups["posterior"]), by_row.mean
        means = means.reshape(*shape, *means.shape[1:])
        given = means, posterior, fitted.target.scales
        worth_judging = chains.reach or may_have_converged(means, given[2])
        figures = mixing_figures(*given) if worth_judging else {}
        if figures.get("converged") or (
            chains.reach and not on_course(figures, chains.reach / done)
        ):
            break

    figures = figures or mixing_figures(*given)
    figures |= {"diagnosed_rows": len(kept)}
    figures |= calibration_figures(fitted, chains, by_row, fitted.diagnosed[kept], posterior)
    figures["model_cautions"] = description.cautions(parameters)
    figures["relevance_threshold"] = default_threshold(fitted)
    if treatment:
        figures["subgroups"] = subgroups(_with_cells(fitted, chains.latents), treatment, draws)
        figures |= overlap_figures(treatment) | horizon_figures(fitted)
    figures |= {"chains": shape[0], "draws": shape[1], "warmup": chains.warmup}
    figures |= {"sampler": chains.sampler, "restarts": chains.restarts}
    figures |= {"failed_chains": chains.failed}
    figures["divergent_share"] = float(chains.stats["diverging"].mean())
    groups["unconstrained_posterior"] = as_dataset(chains.draws, SAMPLE)
    groups["sample_stats"] = as_dataset(chains.stats, SAMPLE)
    if by_row.error is not None:
        figures["log_likelihood_error"] = float(np.sqrt(np.mean(by_row.error**2)))
    if chains.latents:
        groups[LATENTS] = as_dataset(chains.latents, (*SAMPLE, "training_row"))
    groups[_STATE] = as_dataset(chains.state, ("chain",))

    old = {name: x.to_dataset() for name, x in fitted.tree.children.items() if name not in _LAZY}
    for title in ("observed_data", "constant_data"):
        old[title] = old[title].isel(row=kept, missing_dims="ignore")
    own = old[OWN_GROUP] = old[OWN_GROUP].drop_dims(_PER_POSTERIOR, errors="ignore")
    own["diagnosed"] = "diagnosed_row", fitted.diagnosed[kept]
    width = sum(sizes.gradient[0].size for sizes in by_block)
    gradient_draws = max(_MOST_GRADIENTS // max(width, 1), _LEAST_GRADIENT_DRAWS)
    for block, sizes in zip(program.blocks, by_block, strict=True):
        name = partial(description.variable, block)
        axes, some = own[name("gradient")].dims, evenly(count_rows(draws), gradient_draws)
        own[name("gradient")] = axes, sizes.gradient.mean(axis=0)
        own[name("gradient_draws")] = ("gradient_draw", *axes), sizes.gradient[some].astype("f")
        relevant = importances[name("importance")] > default_threshold(fitted, block)
        own[name("selected")] = name("input"), relevant.mean(axis=0) >= SURE
    index = pd.Index(old["observed_data"]["row"].values)
    labels = coords_of(description, program, index)
    if not index.is_unique:
        for title in ("observed_data", "constant_data"):
            old[title] = old[title].assign_coords(row=labels["row"], table_row=("row", index))
    groups = labelled(groups, {**coords, **labels})
    judged = judge(fitted.record.diagnostics | figures, description.remedies)
    record = fitted.record._replace(diagnostics=judged)
    return FittedModel(description, program, xr.DataTree.from_dict(old | groups), record)


def extended(fitted: FittedModel, draws: int, progress: bool) -> FittedModel:
    """The fit with `draws` more in each chain."""
    if not fitted.has_posterior:
        raise ValueError("This fit has no chains to extend, as draws was 0. Fit again with draws.")
    tree, figures, rows = fitted.tree, fitted.record.diagnostics, fitted.rows
    _require_memory(fitted, figures["chains"] * (figures["draws"] + draws))
    if fitted.description.discounts_groups:
        if "chain_weight" not in tree[OWN_GROUP].data_vars:
            raise ValueError(
                "This fit has groups, and version 0.1.0 did not save how it weighted their rows. "
                "Fit again."
            )
        rows = rows | {WEIGHT: tree[OWN_GROUP].dataset["chain_weight"].values.astype(np.float32)}
    chains = Chains(
        draws=_arrays(tree["unconstrained_posterior"]),
        stats=_arrays(tree["sample_stats"]),
        sampler=figures["sampler"],
        restarts=figures["restarts"],
        failed=figures["failed_chains"],
        warmup=figures["warmup"] or LEAST_WARMUP,
        state=_arrays(tree[_STATE]) if _STATE in tree.children else {},
        latents=_arrays(tree[LATENTS]) if LATENTS in tree.children else {},
    )
    longer = extend_chains(fitted.program, rows, chains, draws, fitted.seed, progress)
    coords = {str(name): x.values for name, x in tree["posterior"].coords.items()}
    return with_posterior(fitted, [longer], {k: x for k, x in coords.items() if k not in SAMPLE})


def _require_memory(fitted: FittedModel, draws: int) -> None:
    kept = min(round(fitted.record.diagnostics["observations"]), MOST_KEPT)
    if (needed := draws * kept * _BYTES_A_PAIR) > memory():
        raise ValueError(
            f"{draws:,} draws of {kept:,} rows' log likelihoods and predictions need about "
            f"{needed / 1e9:.1f} GB, and there are {memory() / 1e9:.1f} GB of memory. Ask for "
            "fewer draws."
        )


def _with_cells(fitted: FittedModel, latents: Values) -> FittedModel:
    twin = copy.copy(fitted)
    twin.cell_draws = as_cell_draws(latents)
    return twin


def _joined(parts: list[Any], chains: int) -> Any:
    """Equal trees of pooled draws (draw, ...), from one round after another, as one."""

    def join(*rounds: np.ndarray) -> np.ndarray:
        whole = np.hstack([x.reshape(chains, len(x) // chains, *x.shape[1:]) for x in rounds])
        return whole.reshape(-1, *whole.shape[2:])

    return jax.tree.map(join, *parts) if len(parts) > 1 else parts[0]


def _arrays(group: Any) -> Values:
    return {str(name): x.values for name, x in group.data_vars.items()}
