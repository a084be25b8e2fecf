"""mice_protein, whose rows are 15 repeats of each of 72 mice."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import pp_stonet as ps
from analyses.peers.selection import lassonet_for
from pp_stonet.encoding.preparation import prepare

REPEATS = 15
FOLDS = 3
KEPT = 50


def read(data: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The proteins, each row's class, and its mouse."""
    table = pd.read_csv(data / "mice_protein.csv.gz")
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy(), np.arange(len(table)) // REPEATS


def shuffled(data: Path, seed: int, grouped: bool) -> dict[str, float]:
    """What `select` finds once the classes are shuffled between mice, so that nothing matters."""
    inputs, classes, mouse = read(data)
    classes = np.random.default_rng(seed).permutation(classes[::REPEATS])[mouse]
    found = ps.select(inputs, classes, groups=mouse if grouped else None, progress=False)
    return {"found_nothing": float(not found.selected), "discoveries": len(found.discoveries)}


def accuracy(data: Path, method: str, fold: int) -> pd.DataFrame:
    """Keep the method's best 50 inputs, refit on them, and score mice that neither fit saw."""
    inputs, classes, mouse = read(data)
    splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    mice = classes[::REPEATS]
    test = np.isin(mouse, list(splitter.split(mice, mice))[fold][1])
    # Both methods get the same finite numbers.
    X = ((inputs - inputs[~test].mean()) / inputs[~test].std()).fillna(0).to_numpy()
    predict = _ours if method == "pp-stonet" else _lassonet
    labels = predict(X[~test], classes[~test], mouse[~test], X[test])
    scores = [(model, (label == classes[test]).mean()) for model, label in labels.items()]
    return pd.DataFrame(scores, columns=["model", "accuracy"])


def _ours(X: np.ndarray, y: np.ndarray, mouse: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    ranked = ps.fit(X, y, groups=mouse, draws=0, progress=False).importance().index
    kept = [int(name.removeprefix("x")) for name in ranked[:KEPT]]
    refit = ps.fit(X[:, kept], y, groups=mouse, progress=False)
    return {"refit": refit.predict(new[:, kept])["label"].to_numpy()}


def _lassonet(X: np.ndarray, y: np.ndarray, mouse: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    data = prepare(X, y)
    names = np.array(data.target.classes)
    # It stops early on held-out mice, since held-out rows of known mice would mislead it.
    held = np.isin(mouse, np.random.default_rng(0).permutation(np.unique(mouse))[::6])
    sizes = []

    def arguments(columns: Any) -> dict[str, np.ndarray]:
        own = X[:, columns]
        return {"X": own[~held], "y": data.y[~held], "X_val": own[held], "y_val": data.y[held]}

    def stop_at_enough(model: Any, path: list[Any]) -> None:
        sizes.append(model.model.skip.weight.detach().norm(dim=0).numpy())
        if path[-1].selected.sum() <= KEPT:
            raise StopIteration

    sparse = lassonet_for(data, 0)
    with suppress(StopIteration):
        sparse.path(**arguments(slice(None)), callback=stop_at_enough)
    # The last step may drop too many, so the step before it breaks the ties.
    kept = np.lexsort(sizes[-2:])[::-1][:KEPT]
    refit = lassonet_for(data, 0).fit(**arguments(kept), dense_only=True)
    return {"refit": names[refit.predict(new[:, kept])], "path": names[sparse.predict(new)]}
