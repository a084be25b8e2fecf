"""The peers in the study of selection. knockpy and lassonet are imported only when used."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

from pp_stonet.encoding.preparation import Prepared, prepare

# LassoNet's own ratio of 1.02 makes a path five times as long, and its search for a first
# penalty can take a minute. It warns if the path does not start with every input.
_PATH = {"lambda_start": 2.0, "path_multiplier": 1.1}
Chosen = dict[float, list[str]]  # the selected inputs at each rate


def lasso(table: pd.DataFrame, rates: Sequence[float], seed: int) -> Chosen:
    """The inputs with a slope at the cross-validated penalty. It takes no rate."""
    data = prepare(table, "y")
    with warnings.catch_warnings(action="ignore"):
        slopes = LassoCV(cv=5).fit(_standard(data.X), data.y).coef_
    return dict.fromkeys(rates, _names(data, slopes != 0))


def knockoffs(table: pd.DataFrame, rates: Sequence[float], seed: int) -> Chosen:
    """Knockoff+ with Gaussian knockoffs and the Lasso statistic; a level's columns are a group."""
    from knockpy import KnockoffFilter

    data = prepare(table, "y")
    owner = np.array(data.inputs.owner)
    grouped = len(owner) > len(data.inputs.names)
    np.random.seed(seed)  # knockpy draws from NumPy's global state
    peer = KnockoffFilter(ksampler="gaussian", fstat="lasso")
    with warnings.catch_warnings(action="ignore"):
        peer.forward(
            X=_standard(data.X),
            y=data.y.astype(float),
            groups=owner + 1 if grouped else None,
            # Its default construction takes minutes on hundreds of columns.
            knockoff_kwargs={"method": "equicorrelated"} if len(owner) > 100 else {},
        )
    return {rate: _names(data, peer.make_selections(peer.W, rate)[owner] > 0) for rate in rates}


def lassonet(table: pd.DataFrame, rates: Sequence[float], seed: int) -> Chosen:
    """The inputs at the point of the path with the least validation loss. It takes no rate."""
    data = prepare(table, "y")
    path = lassonet_for(data, seed).path(_standard(data.X), data.y)
    best = min(path, key=lambda point: point.val_loss)
    return dict.fromkeys(rates, _names(data, best.selected.numpy()))


def lassonet_for(data: Prepared, seed: int) -> Any:
    """LassoNet with its defaults, but for a coarser path."""
    import torch
    from lassonet import LassoNetClassifier, LassoNetRegressor

    torch.set_num_threads(1)
    kind = LassoNetClassifier if data.target.classes else LassoNetRegressor
    return kind(verbose=0, random_state=seed, torch_seed=seed, **_PATH)


PEERS: dict[str, Callable[[pd.DataFrame, Sequence[float], int], Chosen]] = {
    "LassoCV": lasso,
    "knockpy": knockoffs,
    "LassoNet": lassonet,
}


def _standard(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0, dtype=float)) / X.std(axis=0, dtype=float)


def _names(data: Prepared, columns: np.ndarray) -> list[str]:
    return [data.inputs.names[i] for i in np.unique(np.array(data.inputs.owner)[columns])]
