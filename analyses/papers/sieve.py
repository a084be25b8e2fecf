"""Shen and Lin's Tables 1 and 2 and Figures 1 to 6: the sieve's error falls as the rows grow."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from analyses import harness
from models.sieve import fit_sieve

ROWS = (100, 200, 500, 1000, 2000)
NOISE = 0.7
STARTS = 4  # whose fitted functions are averaged
GRID = np.linspace(-2, 2, 41)
CURVE = [f"at{x:+.1f}" for x in GRID]
# Their errors at n = 2,000.
PUBLISHED = {
    "tanh": {"network": 8.86e-4, "trigonometric": 4.01e-3, "complex": 1.51e-2},
    "relu": {"network": 1.07e-3, "trigonometric": 3.66e-3, "complex": 3.76e-2},
}


def truth(function: str, activation: str, x: np.ndarray) -> np.ndarray:
    """f_0. The paper does not give its two-unit network, so that one is ours."""
    if function == "trigonometric":
        return np.sin(np.pi * x / 3) + np.cos(np.pi * x / 4 + 1) / 3
    if function == "complex":
        return np.sin(x) + np.exp(-4 * x**2)
    psi: Callable = np.tanh if activation == "tanh" else lambda v: np.maximum(v, 0)
    return psi(x + 0.5) - 0.5 * psi(0.5 - x)


def run(activation: str, function: str, rows: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([rows, seed])
    x = rng.uniform(-2, 2, rows)
    mean = truth(function, activation, x)
    y = mean + rng.normal(0, NOISE, rows)
    fit = fit_sieve(x[:, None], y, activation, chains=STARTS, seed=seed, progress=False)
    at = np.concatenate([x, GRID])[:, None]
    fitted, curve = np.split(fit.predict({"X": at}, method="eve")["mean"].to_numpy(), [rows])
    edges = fit.edges(minimal=activation == "tanh")
    return {
        "error": np.mean((fitted - mean) ** 2),
        "least_squares": np.mean((fitted - y) ** 2),
        "units": edges.query("layer == 1")["unit"].nunique(),
        **dict(zip(CURVE, curve.round(3), strict=True)),
    }


def plot(table: pd.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True)
    for (activation, function), part in table.groupby(["activation", "function"]):
        axes = panels[list(PUBLISHED).index(activation), list(PUBLISHED["tanh"]).index(function)]
        for rows, curve in part.groupby("rows")[CURVE].mean().iterrows():
            colour = colormaps["viridis_r"](0.1 + 0.2 * ROWS.index(rows))
            axes.plot(GRID, curve, color=colour, label=f"n = {rows}")
        axes.plot(GRID, truth(function, activation, GRID), "r--", label="truth")
        axes.set_title(f"{activation}: {function}")
    panels[0, 0].legend(frameon=False)
    figure.supxlabel("x (fitted curves are averaged over seeds)")
    figure.savefig(file, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    cases = [
        {"activation": activation, "function": function, "rows": rows, "seed": seed}
        for activation in list(PUBLISHED)[: 1 if quick else None]
        for function in PUBLISHED[activation]
        for rows in ROWS[: 1 if quick else None]
        for seed in range(2 if quick else arguments.seeds)
    ]
    table = harness.run_cases(folder / "sieve.csv", cases, run)
    columns = ["error", "least_squares", "units"]
    print(harness.mean_and_se(table, ["activation", "function", "rows"], columns))
    last = table[table["rows"] == table["rows"].max()]
    for (activation, function), error in last.groupby(["activation", "function"])["error"]:
        ratio = error.mean() / PUBLISHED[activation][function]
        print(f"{activation}, {function}: {ratio:.2f} times the published error at n = 2,000")
    plot(table, folder / "sieve.png")


if __name__ == "__main__":
    main()
