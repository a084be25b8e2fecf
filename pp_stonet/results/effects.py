"""The tables of effects and of interactions that a fit shows."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model import evaluate
from pp_stonet.model.evaluate import Draws
from pp_stonet.model.layout import Layout
from pp_stonet.model.rows import count_rows, evenly, take
from pp_stonet.model.values import VALUE_EFFECT
from pp_stonet.results import frames
from pp_stonet.results.blocks import NotApplicable, block_inputs, block_output, contrasts
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.contents import Contents
from pp_stonet.results.grids import Grid, input_grid
from pp_stonet.results.importances import importance_table
from pp_stonet.selection import interactions
from pp_stonet.selection.effects import Predict, accumulated, observed
from pp_stonet.tables.cells import listing

PAIRED_INPUTS = 10
_MOST_ROWS = 2048
_MOST_POINTS = 10_000
_MOST_DRAWS = 1000
_RANKING_DRAWS = 200


def effect_table(
    contents: Contents, input: Any, other: Any = None, level: float = 0.9, points: int = 20
) -> pd.DataFrame:
    """The accumulated local effect of an input, or what a pair adds to its inputs' own effects."""
    level, points = checks.level(level), checks.whole("points", points, 2)
    block, positions = _find(contents, input, other)
    X = block_inputs(contents, block, contents.rows)
    grids = [input_grid(contents.codec, block, X, position, points) for position in positions]
    if reason := _obstacle(grids):
        raise NotApplicable(reason)
    draws = _draws(contents, _MOST_DRAWS)
    predict, suffixes = _prediction(contents, block, draws)
    axes = [grid.axis for grid in grids]
    effect = accumulated(predict, X, axes, _MOST_ROWS, contents.has_posterior)

    shown = np.ravel_multi_index(np.ix_(*(g.order for g in grids)), effect.shape[1:-1]).ravel()
    effect = effect.reshape(len(effect), -1, len(suffixes))[:, shown]
    labels = [grid.labels for grid in grids]
    index = pd.MultiIndex.from_product(labels) if len(grids) == 2 else labels[0]
    frames.require_finite([effect.swapaxes(0, 1)], index)
    summary = {"mean": effect.mean(axis=0), **_band(contents, effect, level)}
    columns = {
        name + suffix: values[:, k]
        for k, suffix in enumerate(suffixes)
        for name, values in summary.items()
    }
    return pd.DataFrame(columns, index=index)[observed(axes).ravel()[shown]]


def interaction_table(contents: Contents, level: float = 0.9) -> pd.DataFrame:
    """One row for each pair of the most important inputs, the strongest interaction first."""
    level = checks.level(level)
    tables = {block.name: _pairs(contents, block, level) for block in contents.program.blocks}
    return pd.concat(tables, names=["block"]) if len(tables) > 1 else tables.popitem()[1]


def input_name(contents: Contents, block: Layout, name: str) -> str:
    """What `effect_table` calls a block's input: "f.age" if several blocks take an "age"."""
    shared = any(name in other.inputs for other in contents.program.blocks if other != block)
    return f"{block.name}.{name}" if shared else name


def _pairs(contents: Contents, block: Layout, level: float) -> pd.DataFrame:
    X = block_inputs(contents, block, contents.rows)
    importance = importance_table(contents.tree, contents.codec, block, None, level)
    varied = {block.inputs[i] for i in np.array(block.owner)[np.ptp(X, axis=0) > 0]}
    top = [name for name in importance.index if name in varied][:PAIRED_INPUTS]
    grids = [
        input_grid(contents.codec, block, X, position, interactions.POINTS)
        for position in sorted(map(block.inputs.index, top))
    ]
    draws = _draws(contents, _RANKING_DRAWS)

    # On the block's own scale, since a link makes even a linear model's inputs seem to interact.
    def predict(moved: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return contrasts(contents, block_output(contents, block, draws, moved))

    pairs = list(itertools.combinations(grids, 2))
    found = np.full((count_rows(draws), len(pairs)), np.nan)
    for k, pair in enumerate(pairs):
        if _obstacle(pair) is None:
            axes = [grid.axis for grid in pair]
            found[:, k] = interactions.strength(predict, X, axes, contents.has_posterior)
    names = [[pair[side].labels.name for pair in pairs] for side in (0, 1)]
    table = pd.DataFrame(
        {"strength": np.median(found, axis=0), **_band(contents, found, level)},
        index=pd.MultiIndex.from_arrays(names, names=["input", "other"]),
    )
    return table.sort_values("strength", ascending=False, kind="stable")


def _find(contents: Contents, input: Any, other: Any) -> tuple[Layout, list[int]]:
    """The block that takes the named inputs, and their positions in it."""
    names = list(input) if isinstance(input, tuple | list) else [input]
    names += [] if other is None else [other]
    if len(names) not in (1, 2):
        raise ValueError(f"input must name one input or a pair, not {len(names)} inputs.")
    known = {
        input_name(contents, block, name): (block, position)
        for block in contents.program.blocks
        for position, name in enumerate(block.inputs)
    }
    for argument, name in zip(("input", "other"), names, strict=False):
        if str(name) not in known:
            raise ValueError(
                f"{argument}={name!r} is not an input of this fit. "
                f"Use one of: {listing(list(known), 30)}."
            )
    blocks, positions = zip(*(known[str(name)] for name in names), strict=True)
    if len(set(blocks)) > 1:
        raise ValueError(f"{listing(names)} enter different blocks. Name two inputs of one block.")
    if len(set(positions)) < len(positions):
        raise ValueError(f"input and other are both {names[0]!r}. Leave other out.")
    return blocks[0], list(positions)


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


def _draws(contents: Contents, most: int) -> Draws:
    draws = contents.best_values
    # The effects of single values would make a curve jump at whichever lie on its grid.
    smooth = {name: value for name, value in draws.items() if name != VALUE_EFFECT}
    return jax.device_put(take(smooth, evenly(count_rows(draws), most)))


def _band(contents: Contents, draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    if not contents.has_posterior:
        return {}
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"lower": lower, "upper": upper}


def _prediction(contents: Contents, block: Layout, draws: Draws) -> tuple[Predict, list[str]]:
    """What an effect is an effect on, and the suffix of each output's columns."""
    if not isinstance(contents.codec, TableCodec):
        suffixes = [f"[{k}]" for k in range(block.outputs)] if block.outputs > 1 else [""]
        return lambda X, _: contrasts(contents, block_output(contents, block, draws, X)), suffixes

    target = contents.codec.target
    at_chunk = partial(evaluate.on_grid, evaluate.mean, contents.program, draws)
    given = {name: x for name, x in contents.rows.items() if name != contents.program.target}

    def means(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # A row keeps its key as it moves, so that latent noise cancels in the differences.
        keys = np.stack([rows, np.zeros_like(rows)], axis=1).astype(np.uint32)
        return evaluate.over_chunks(at_chunk, {**take(given, rows), "X": X}, keys, axis=1)

    def predict(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = frames.in_units(means(X, rows), target)
        if values.ndim == 3:
            return values
        return values[..., None] if target.classes is None else frames.both_classes(values)

    one = means(given["X"][:1], np.zeros(1, int))[0]
    columns = frames.interval_frame(Interval(one, one, one, one), target, pd.RangeIndex(1)).columns
    return predict, [name.removeprefix("mean") for name in columns if name.startswith("mean")]
