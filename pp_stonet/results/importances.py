"""The table of importances that a fit shows."""

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.model.layout import Layout
from pp_stonet.results.codecs import Codec, TableCodec
from pp_stonet.results.labels import block_name
from pp_stonet.results.storage import OWN_GROUP

# In the block's own units: 5% of the target's standard deviation, or 0.05 on a link's scale.
DEFAULT_THRESHOLD = 0.05


def selected_inputs(tree: xr.DataTree, codec: Codec, block: Layout) -> list[str]:
    used = tree[OWN_GROUP].dataset[block_name(codec, block, "selected")].values
    return [name for name, keep in zip(block.inputs, used, strict=True) if keep]


def importance_table(
    tree: xr.DataTree, codec: Codec, block: Layout, threshold: float | None, level: float
) -> pd.DataFrame:
    """One row for each input, the most important first."""
    scale = codec.target.output_scale
    sparse = tree[OWN_GROUP].dataset[block_name(codec, block, "sparse_importance")].values
    gradients = _gradients(tree, codec, block)
    if "posterior" in tree.children:
        draws = tree["posterior"].dataset[block_name(codec, block, "importance")].values
        draws = draws.reshape(-1, len(block.inputs))
        lower, median, upper = np.quantile(draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        relevant = draws > (DEFAULT_THRESHOLD * scale if threshold is None else threshold)
        columns = {"importance": median, "lower": lower, "upper": upper, **gradients}
        columns["prob_relevant"] = relevant.mean(axis=0)
    else:
        columns = {"importance": scale * np.median(sparse, axis=0), **gradients}
    table = pd.DataFrame(columns, index=pd.Index(block.inputs, name="input"))
    table["selected"] = table.index.isin(selected_inputs(tree, codec, block))
    return table.sort_values("importance", ascending=False, kind="stable")


def gradient_by_input(gradient: np.ndarray, codec: Codec, block: Layout) -> np.ndarray:
    """Gradients (..., column, output) as (..., input, output), in the user's units.

    An input made of levels has no derivative, and gets NaN.
    """
    owner = np.array(block.owner)
    if isinstance(codec, TableCodec):
        per_unit = np.array(codec.inputs.per_unit)
    else:
        per_unit = np.where(np.bincount(owner)[owner] == 1, 1.0, np.nan)
    numeric = np.isfinite(per_unit)
    result = np.full((*gradient.shape[:-2], len(block.inputs), block.outputs), np.nan)
    result[..., owner[numeric], :] = gradient[..., numeric, :] * per_unit[numeric, None]
    target = codec.target
    return (target.scales if target.parts else target.output_scale) * result


def _gradients(tree: xr.DataTree, codec: Codec, block: Layout) -> dict[str, np.ndarray]:
    stored = tree[OWN_GROUP].dataset[block_name(codec, block, "gradient")].values
    gradient = gradient_by_input(stored, codec, block)
    if block.outputs == 1:
        return {"gradient": gradient[:, 0]}
    classes = codec.target.labels
    labels = classes if len(classes) == block.outputs else range(block.outputs)
    return {f"gradient[{label}]": gradient[:, k] for k, label in enumerate(labels)}
