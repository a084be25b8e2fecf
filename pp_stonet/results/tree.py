"""Everything that a fit found, as one `xarray.DataTree` in ArviZ's layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

import pp_stonet
from pp_stonet.model.evaluate import Draws, map_draws
from pp_stonet.model.inspect import signature
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program, Rows, Values
from pp_stonet.model.rows import count_rows, evenly, take
from pp_stonet.posterior.chains import Chains
from pp_stonet.posterior.pointwise import Pointwise, pointwise
from pp_stonet.results import diagnostics
from pp_stonet.results.codecs import Codec
from pp_stonet.results.frames import in_units, log_density_in_units
from pp_stonet.results.storage import FORMAT_VERSION, OWN_GROUP, to_json
from pp_stonet.selection.choice import choose_inputs
from pp_stonet.selection.importance import sensitivity
from pp_stonet.train.estimate import Estimates

SAMPLE = ("chain", "draw")
_PROBE_ROWS = 8


@dataclass(frozen=True)
class Labels:
    """What the user calls things, and what they should see of their data."""

    index: pd.Index
    constant: xr.Dataset  # the inputs, along "row"
    coords: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()


def block_name(codec: Codec, block: Layout, name: str) -> str:
    """The name of a block's variable or axis; the built-in model's one block adds no prefix."""
    return name if codec.model is not None else f"{block.name}_{name}"


def pooled(draws: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Arrays (chain, draw, ...) as (draw, ...)."""
    arrays = {name: np.asarray(value) for name, value in draws.items()}
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in arrays.items()}


def build_tree(
    program: Program,
    codec: Codec,
    rows: Rows,
    labels: Labels,
    estimates: Estimates,
    chains: Chains | None,
    settings: Mapping[str, Any],
) -> xr.DataTree:
    """Summarise the estimates and the draws, and judge the fit."""
    trained = estimates.trained
    groups = _trainer_groups(estimates)
    own = _dataset({f"rows_{name}": value for name, value in rows.items()}, ("training_row",))
    figures: dict[str, Any] = {
        "rows": count_rows(rows),
        "penalty": estimates.penalty,
        "optimism": estimates.search.optimism if estimates.search else None,
        "weights_left": int(np.median(trained.trace["weights_left"][:, -1])),
    }
    if codec.model is None:
        own["signature"] = "signed_row", signature(program, rows)
    draws = pooled(chains.draws) if chains else None
    dispersion = max(figures["optimism"] or 1.0, 1.0) / settings.get("temperature", 1.0)
    importances = {}
    for block in program.blocks:
        name = partial(block_name, codec, block)
        found = sensitivity(program, block, trained.values, rows)
        own[name("sparse_importance")] = ("start", name("input")), found.importance
        chosen = choose_inputs(program, block, trained.values, rows, found.importance, dispersion)
        own[name("selected")] = name("input"), chosen
        if draws:
            found = sensitivity(program, block, draws, rows)
            importances[name("importance")] = codec.target.scale * found.importance
        own[name("gradient")] = (name("column"), name("output")), found.gradient.mean(axis=0)

    kept = np.arange(count_rows(rows))
    if chains and draws:
        by_row = pointwise(program, draws, rows, settings["seed"])
        kept = by_row.kept
        groups |= _posterior_groups(program, codec, rows, labels, chains, by_row, importances)
        posterior = {str(name): value.values for name, value in groups["posterior"].items()}
        figures |= diagnostics.measure(by_row, posterior, chains.stats)
        figures |= {"sampler": chains.sampler, "restarts": chains.restarts}
    observed = {_variable(codec): _responses(codec, rows[program.target][kept])}
    groups["observed_data"] = _dataset(observed, ("row",), labels.dims)
    groups["constant_data"] = labels.constant.isel(row=kept, missing_dims="ignore")

    coords = {**labels.coords, "row": _row_labels(labels.index)[kept]}
    for block in program.blocks:
        coords[block_name(codec, block, "input")] = list(block.inputs)
    for title, group in groups.items():
        numbered = {dim: np.arange(group.sizes[dim]) for dim in SAMPLE if dim in group.dims}
        named = {dim: values for dim, values in coords.items() if dim in group.dims}
        groups[title] = group.assign_coords(numbered | named).assign_attrs(
            inference_library="numpyro", modeling_interface="pp-stonet"
        )
    about = {
        "codec": codec.to_dict(),
        "fixed": dict(program.fixed),
        "target": program.target,
        "rows": list(rows),
        "settings": dict(settings),
        "diagnostics": diagnostics.judge(figures),
        "variances": estimates.variances,
        "notes": list(labels.notes),
        "version": pp_stonet.__version__,
    }
    groups[OWN_GROUP] = own.assign_attrs(format_version=FORMAT_VERSION, about=to_json(about))
    return xr.DataTree.from_dict(groups)


def _trainer_groups(estimates: Estimates) -> dict[str, xr.Dataset]:
    trace = dict(estimates.trained.trace)
    steps = trace.pop("step")[0]
    groups = {
        "sparse_estimates": _dataset(estimates.trained.values, ("start",)),
        "trainer": _dataset(trace, ("start", "step")).assign_coords(step=steps),
    }
    if search := estimates.search:
        losses = _dataset({"held_out_loss": search.loss, "se": search.loss_se}, ("penalty",))
        groups["penalty_search"] = losses.assign_coords(penalty=search.penalties)
    return groups


def _posterior_groups(
    program: Program,
    codec: Codec,
    rows: Rows,
    labels: Labels,
    chains: Chains,
    by_row: Pointwise,
    importances: Mapping[str, np.ndarray],
) -> dict[str, xr.Dataset]:
    """`posterior` holds what is identifiable; the weights go in `unconstrained_posterior`."""
    target, variable = codec.target, _variable(codec)
    log_likelihood = log_density_in_units(by_row.log_likelihood, target)
    probes = evenly(len(by_row.kept), _PROBE_ROWS)
    means = by_row.mean[:, probes]
    if target.classes is not None and means.ndim == 3:
        means = means[:, np.arange(len(probes)), means.mean(axis=0).argmax(axis=1)]
    quantities = {
        **importances,
        "prediction": in_units(means, target),
        "total_log_likelihood": log_likelihood.sum(axis=1),
    }
    if codec.model is None:
        own = _own_parameters(program, pooled(chains.draws), take(rows, slice(1)))
        quantities |= jax.device_get(own)
    elif by_row.variance is not None:
        quantities["sigma"] = target.scale * np.sqrt(by_row.variance.mean(axis=1, dtype=float))
    dims = {**labels.dims, "prediction": ["probe_row"]}
    for block in program.blocks:
        dims[block_name(codec, block, "importance")] = [block_name(codec, block, "input")]

    def by_chain(arrays: Mapping[str, np.ndarray], *axes: str) -> xr.Dataset:
        shape = chains.stats["diverging"].shape
        split = {name: x.reshape(*shape, *x.shape[1:]) for name, x in arrays.items()}
        return _dataset(split, (*SAMPLE, *axes), dims)

    probe_labels = _row_labels(labels.index)[by_row.kept[probes]]
    return {
        "posterior": by_chain(quantities).assign_coords(probe_row=probe_labels),
        "unconstrained_posterior": _dataset(chains.draws, SAMPLE),
        "sample_stats": _dataset(chains.stats, SAMPLE),
        "log_likelihood": by_chain({variable: log_likelihood}, "row"),
        "posterior_predictive": by_chain({variable: _responses(codec, by_row.replicate)}, "row"),
    }


@partial(jax.jit, static_argnums=0)
def _own_parameters(program: Program, draws: Draws, row: Rows) -> Values:
    """A user's own global sites, constrained, and the deterministic sites that no row affects."""

    def at_draw(values: Values) -> Values:
        one, two = (
            program.run(values, take(row, np.zeros(size, int)), draw=program.live_sites).values
            for size in (1, 2)
        )
        ours = {site.name for site in program.sites if site.role is not None}
        return {
            name: value
            for name, value in one.items()
            if name not in ours and np.shape(value) == np.shape(two[name])
        }

    return map_draws(at_draw, dict(draws))


def _dataset(
    arrays: Mapping[str, Any], leading: Sequence[str], dims: Mapping[str, Any] | None = None
) -> xr.Dataset:
    """Name each array's axes: `leading`, then those in `dims`, then ArviZ's default names."""
    variables = {}
    for name, value in arrays.items():
        extra = np.ndim(value) - len(leading)
        known = [dim for dim in (dims or {}).get(name, ()) if dim != "row"][:extra]
        rest = [f"{name}_dim_{k}" for k in range(len(known), extra)]
        variables[name] = (*leading, *known, *rest), np.asarray(value)
    return xr.Dataset(variables)


def _responses(codec: Codec, values: Any) -> np.ndarray:
    array = np.asarray(values)
    return in_units(array, codec.target) if array.dtype.kind == "f" else array.astype(int)


def _variable(codec: Codec) -> str:
    """The target's name, changed only where netCDF or ArviZ's axes would refuse it."""
    name = codec.target.name.replace("/", "_")
    return f"{name}_" if name in (*SAMPLE, "row", "sample", ".", "") else name


def _row_labels(index: pd.Index) -> np.ndarray:
    if index.is_unique and index.dtype.kind in "iu":
        return index.to_numpy(int)
    as_text = pd.Index([str(label) for label in index])
    return as_text.to_numpy(str) if as_text.is_unique else np.arange(len(index))
