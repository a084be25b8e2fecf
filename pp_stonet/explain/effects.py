"""The tables of effects and of interactions that a fit shows."""

import itertools
import math
import warnings
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.cyclic import CYCLIC
from pp_stonet.encoding.outputs import (
    both_classes,
    in_units,
    interval_frame,
    require_finite,
    suffixes,
)
from pp_stonet.explain.accumulated_local_effects import (
    Predict,
    accumulated,
    interaction_strength,
    observed,
)
from pp_stonet.explain.blocks import (
    NotApplicable,
    block_inputs,
    block_output,
    by_block,
    in_importance_units,
    require_blocks,
    smoothed,
)
from pp_stonet.explain.grids import Grid, input_grid
from pp_stonet.explain.importance import default_threshold, importance_table
from pp_stonet.intervals.posterior import Interval
from pp_stonet.io.cells import listing
from pp_stonet.model import evaluate
from pp_stonet.model.layout import Layout
from pp_stonet.runtime.rows import Rows, count_rows, evenly, take
from pp_stonet.spec.fitted_model import FittedModel

PAIRED_INPUTS = 10
_MOST_ROWS = 2048
_MOST_POINTS = 10_000
_MOST_DRAWS = 1000
# A ranking visits many pairs, so each gets a coarse grid, and few rows and draws.
_RANKING_POINTS, _RANKING_ROWS, _RANKING_DRAWS = 8, 256, 200


def effect_table(
    fitted: FittedModel, input: Any, other: Any = None, level: float = 0.9, points: int = 20
) -> pd.DataFrame:
    """The accumulated local effect of an input, or what a pair adds to its inputs' own effects."""
    level, points = checks.level(level), checks.whole("points", points, 2)
    block, positions = _find(fitted, input, other)
    if others := [
        x for k in positions for x in fitted.description.left_out_of_effect(block.inputs[k])
    ]:
        text = f"This is the net's effect alone, without that of {listing(others)}."
        warnings.warn(f"{text} For the whole, use contrast or slope.", stacklevel=3)
    X = block_inputs(fitted, block, fitted.rows)
    if _single_values_matter(fitted, block, X, positions):
        text = "This curve leaves out what single values add, which is not small in this fit."
        warnings.warn(f"{text} To compare two values, use contrast.", stacklevel=3)
    grids = [input_grid(fitted, block, X, position, points) for position in positions]
    if reason := _obstacle(grids):
        raise NotApplicable(reason)
    draws = _draws(fitted, _MOST_DRAWS)
    predict, outputs = _prediction(fitted, block, draws, positions)
    axes = [grid.axis for grid in grids]
    effect = accumulated(predict, X, axes, _MOST_ROWS, fitted.has_posterior)

    shown = np.ravel_multi_index(np.ix_(*(g.order for g in grids)), effect.shape[1:-1]).ravel()
    effect = effect.reshape(len(effect), -1, len(outputs))[:, shown]
    labels = [grid.labels for grid in grids]
    index = pd.MultiIndex.from_product(labels) if len(grids) == 2 else labels[0]
    require_finite([effect.swapaxes(0, 1)], index)
    summary = {"mean": effect.mean(axis=0), **_band(fitted, effect, level)}
    columns = {
        name + suffix: values[:, k]
        for k, suffix in enumerate(outputs)
        for name, values in summary.items()
    }
    return pd.DataFrame(columns, index=index)[observed(axes).ravel()[shown]]


def interaction_table(fitted: FittedModel, level: float = 0.9) -> pd.DataFrame:
    """One row for each pair of the most important inputs, the strongest interaction first."""
    return by_block(fitted, partial(_pairs, fitted, level=checks.level(level)))


def input_name(fitted: FittedModel, block: Layout, name: str) -> str:
    """What `effect_table` calls a block's input: "f.age" if several blocks take an "age"."""
    shared = any(name in other.inputs for other in fitted.blocks if other != block)
    return f"{block.name}.{name}" if shared else name


def _pairs(fitted: FittedModel, block: Layout, level: float) -> pd.DataFrame:
    X = block_inputs(fitted, block, fitted.rows)
    importance = importance_table(fitted, block)
    varied = {block.inputs[i] for i in np.array(block.owner)[np.ptp(X, axis=0) > 0]}
    top = [name for name in importance.index if name in varied][:PAIRED_INPUTS]
    grids = [
        input_grid(fitted, block, X, position, _RANKING_POINTS)
        for position in sorted(map(block.inputs.index, top))
    ]
    draws = _draws(fitted, _RANKING_DRAWS)

    # On the block's own scale, since a link makes even a linear model's inputs seem to interact.
    predict = partial(_output, fitted, block, draws)
    pairs = list(itertools.combinations(grids, 2))
    found = np.full((count_rows(draws), len(pairs)), np.nan)
    for k, pair in enumerate(pairs):
        if _obstacle(pair) is None:
            axes = [grid.axis for grid in pair]
            found[:, k] = interaction_strength(
                predict, X, axes, _RANKING_ROWS, fitted.has_posterior
            )
    names = [[pair[side].labels.name for pair in pairs] for side in (0, 1)]
    table = pd.DataFrame(
        {"strength": np.median(found, axis=0), **_band(fitted, found, level)},
        index=pd.MultiIndex.from_arrays(names, names=["input", "other"]),
    )
    return table.sort_values("strength", ascending=False, kind="stable")


def _find(fitted: FittedModel, input: Any, other: Any) -> tuple[Layout, list[int]]:
    """The block that takes the named inputs, and their positions in it."""
    names = list(input) if isinstance(input, tuple | list) else [input]
    names += [] if other is None else [other]
    if len(names) not in (1, 2):
        raise ValueError(f"input must name one input or a pair, not {len(names)} inputs.")
    require_blocks(fitted)
    known = {
        input_name(fitted, block, name): (block, position)
        for block in fitted.blocks
        for position, name in enumerate(block.inputs)
    }
    names = [_input_of_column(fitted, name, known) for name in names]
    for argument, name in zip(("input", "other"), names, strict=False):
        if str(name) not in known:
            raise ValueError(
                f"{argument}={name!r} is not an input of a net for the mean. Use one of: "
                f"{listing(list(known), 30)}; or for any other column, contrast or slope."
            )
    blocks, positions = zip(*(known[str(name)] for name in names), strict=True)
    if len(set(blocks)) > 1:
        raise ValueError(f"{listing(names)} enter different blocks. Name two inputs of one block.")
    if len(set(positions)) < len(positions):
        raise ValueError(f"input and other are both {names[0]!r}. Leave other out.")
    return blocks[0], list(positions)


def _input_of_column(fitted: FittedModel, name: Any, inputs: Collection[str]) -> Any:
    """A column that only cyclic(column, period) reads stands for that input."""
    own = [x for x in inputs if fitted.changes.sources(x) == [name]]
    return own[0] if len(own) == 1 and own[0].startswith(f"{CYCLIC}(") else name


def _single_values_matter(
    fitted: FittedModel, block: Layout, X: np.ndarray, positions: list[int]
) -> bool:
    by_value = block.embedded.by_value if block.embedded and fitted.has_posterior else ()
    if not any(block.owner[column] in positions for column, _ in by_value):
        return False
    draws = take(fitted.draws, evenly(count_rows(fitted.draws), _RANKING_DRAWS))
    whole, smooth = (
        _output(fitted, block, own, X[evenly(len(X), _RANKING_ROWS)], None)
        for own in (draws, smoothed(fitted.description, draws))
    )
    return (whole - smooth).mean(axis=0).std() > default_threshold(fitted, block)


def _obstacle(grids: Sequence[Grid]) -> str | None:
    names = listing([grid.labels.name for grid in grids])
    if (size := math.prod(grid.axis.size for grid in grids)) > _MOST_POINTS:
        return (
            f"The grid of {names} has {size:,} points, and the limit is {_MOST_POINTS:,}. "
            "Ask for fewer points, or pool rare levels."
        )
    if np.isnan([grid.axis.position for grid in grids]).any(axis=0).all():
        return f"No training row has a value for both of {names}. Ask for each one's own effect."
    return None


def _draws(fitted: FittedModel, most: int) -> Rows:
    """For the average group under `groups=`, and without the effects of single values."""
    draws = take(fitted.best_values, evenly(count_rows(fitted.best_values), most))
    own = {name: x for name, x in draws.items() if name not in fitted.description.nuisance_sites}
    return jax.device_put(smoothed(fitted.description, own))


def _band(fitted: FittedModel, draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    if not fitted.has_posterior:
        return {}
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"lower": lower, "upper": upper}


def _prediction(
    fitted: FittedModel, block: Layout, draws: Rows, moved: list[int]
) -> tuple[Predict, list[str]]:
    """What an effect is an effect on, and the suffix of each output's columns."""
    if (entry := fitted.description.inputs_entry) is None:
        own = [f"[{k}]" for k in range(block.outputs)] if block.outputs > 1 else [""]
        return partial(_output, fitted, block, draws), own

    target = fitted.target
    mean = evaluate.rough_mean if fitted.program.live_sites else evaluate.mean
    at_chunk = partial(evaluate.on_grid, mean, fitted.program, draws)
    changes, names = fitted.changes, [block.inputs[k] for k in moved]
    given, frame = fitted.training_cases(names)
    given |= changes.as_exact(given, names)

    def means(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # A row keeps its key as it moves, so that latent noise cancels in the differences.
        keys = np.stack([rows, np.zeros_like(rows)], axis=1).astype(np.uint32)
        own = take(given, rows)
        own[entry][:, fitted.description.columns(block)] = X
        own = changes.following(Cases(own, frame.iloc[rows].reset_index(drop=True)), names)
        return evaluate.over_chunks(at_chunk, fitted.description.completed(own), keys, axis=1)

    def predict(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = in_units(means(X, rows), target)
        if values.ndim == 3:
            return values
        return values[..., None] if target.classes is None else both_classes(values)

    one = means(block_inputs(fitted, block, take(given, slice(1))), np.zeros(1, int))[0]
    return predict, suffixes(interval_frame(Interval(one, one, one, one), target, pd.RangeIndex(1)))


def _output(fitted: FittedModel, block: Layout, draws: Rows, X: np.ndarray, _: Any) -> np.ndarray:
    return in_importance_units(fitted, block_output(fitted, block, draws, X, beside=True))
