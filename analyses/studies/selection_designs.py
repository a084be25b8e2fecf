"""Tables whose true inputs are known, for the study of selection."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from analyses.simulated import TRUE_INPUTS, simulate

ROWS = 500
AMES_ROWS = 1000
Design = tuple[pd.DataFrame, list[str]]  # a table with the target y, and its true inputs


def make(design: str, seed: int, data: Path | None) -> Design:
    """One data set. Those on real inputs read their table from the folder `data`."""
    rng = np.random.default_rng([seed, *design.encode()])
    if design in SIMULATED:
        return SIMULATED[design](rng)
    name, _, null = design.partition("_")
    inputs = _real_inputs(data / f"{name}.csv.gz")
    # Other rows of ames have other levels, and each shape is compiled afresh, so its rows stay.
    rows, sampler = (AMES_ROWS, np.random.default_rng(0)) if name == "ames" else (ROWS, rng)
    rows = min(rows, len(inputs))
    inputs = inputs.iloc[sampler.choice(len(inputs), rows, replace=False)].reset_index(drop=True)
    if null:
        return inputs.assign(y=rng.lognormal(0, 0.7, rows)), []
    return _on_real_inputs(inputs, 8 if name == "ames" else 3, rng)


def _table(X: np.ndarray, y: np.ndarray, true: np.ndarray | range) -> Design:
    names = [f"x{i + 1}" for i in range(X.shape[1])]
    return pd.DataFrame(X, columns=names).assign(y=y), [names[i] for i in true]


def _chain(rng: np.random.Generator, inputs: int) -> np.ndarray:
    """Standard normal inputs with correlation 0.5 ** distance."""
    X = rng.standard_normal((ROWS, inputs))
    for i in range(1, inputs):
        X[:, i] = 0.5 * X[:, i - 1] + 0.75**0.5 * X[:, i]
    return X


def _linear(rng: np.random.Generator) -> Design:
    """Fifteen weak slopes among fifty: enough for knockoffs, and the Lasso's own model."""
    X, true = _chain(rng, 50), rng.choice(50, 15, replace=False)
    return _table(X, X[:, true] @ rng.choice([-0.18, 0.18], 15) + rng.standard_normal(ROWS), true)


def _model8(rng: np.random.Generator, inputs: int = 20) -> Design:
    return simulate(8, int(rng.integers(2**32)), ROWS, inputs)[0], TRUE_INPUTS


def _product(rng: np.random.Generator) -> Design:
    X = _chain(rng, 20)
    return _table(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2 + rng.standard_normal(ROWS), range(3))


def _friedman(rng: np.random.Generator) -> Design:
    X = rng.uniform(size=(ROWS, 20))
    a, b, c, d, e = X[:, :5].T
    mean = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return _table(X, mean + rng.standard_normal(ROWS), range(5))


def _classes(rng: np.random.Generator) -> Design:
    X = _chain(rng, 20)
    odds = X[:, 0] - X[:, 4] + 1.5 * X[:, 8] * X[:, 12] + X[:, 16] ** 2 - 2
    return _table(X, rng.random(ROWS) < expit(odds), range(0, 20, 4))


def _blocks(rng: np.random.Generator) -> Design:
    """Four blocks of five noisy copies of a factor. Two inputs of each of two blocks matter."""
    X = rng.standard_normal((ROWS, 4)).repeat(5, axis=1) + 0.2 * rng.standard_normal((ROWS, 20))
    true = np.array([0, 1, 5, 6])
    return _table(X, 0.2 * X[:, true].sum(axis=1) + rng.standard_normal(ROWS), true)


def _null(rng: np.random.Generator) -> Design:
    return _table(_chain(rng, 20), rng.standard_normal(ROWS), range(0))


def _null_classes(rng: np.random.Generator) -> Design:
    return _table(_chain(rng, 20), rng.random(ROWS) < 0.15, range(0))


SIMULATED: dict[str, Callable[[np.random.Generator], Design]] = {
    "linear": _linear,
    "model8": _model8,
    "product": _product,
    "friedman": _friedman,
    "classes": _classes,
    "blocks": _blocks,
    "nothing": _null,
    "nothing_classes": _null_classes,
    "wide": lambda rng: _model8(rng, 1000),
}


@cache
def _real_inputs(file: Path) -> pd.DataFrame:
    # In ames, NA and None are levels, and two columns only number the rows.
    table = pd.read_csv(file, keep_default_na=False, na_values=[""]).iloc[:, :-1]
    return table.drop(columns=["Order", "PID"], errors="ignore").drop_duplicates()


def _on_real_inputs(inputs: pd.DataFrame, count: int, rng: np.random.Generator) -> Design:
    """A slope, a step and a bump in turn, on `count` inputs; levels get an effect each."""
    varied = [
        name
        for name, column in inputs.items()
        if column.notna().all() and column.value_counts(normalize=True).iloc[0] < 0.9
    ]
    true = [str(name) for name in rng.choice(varied, count, replace=False)]
    shapes = (lambda z: z, lambda z: np.tanh(2 * z), lambda z: np.exp(-(z**2)))
    y = rng.standard_normal(len(inputs))
    for k, name in enumerate(true):
        column = inputs[name]
        if pd.api.types.is_numeric_dtype(column):
            term = shapes[k % 3](((column - column.mean()) / column.std()).to_numpy())
        else:
            codes, levels = pd.factorize(column)
            term = rng.standard_normal(len(levels))[codes]
        y += rng.choice([-0.5, 0.5]) * term / term.std()
    return inputs.assign(y=y), true
