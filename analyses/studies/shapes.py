"""Monotone nets and curves by group, beside free nets and pyGAM.

The made-up tables have 200 rows, uniform inputs and noise of 0.4. The priors were chosen on seeds
of 100 and up.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import arviz_stats as azs
import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness

ROWS, NEW_ROWS, NOISE, LEVEL = 200, 300, 0.4, 0.95
TRUTHS = {
    "line": lambda x: 2 * x,
    "step": lambda x: 2.0 * (x > 0.6),
    "plateau": lambda x: 2 * np.minimum(x / 0.3, 1),
    "product": lambda x, z: 3 * x * z,
}
METHODS = "monotone", "free", "pygam"
CHICKS = {
    "by": {"formula": "weight ~ net(Time, by=C(Diet)) + (1 + Time | Chick)"},
    "treatment": {
        "formula": "weight ~ net(Time, C(Diet)) + (1 + Time | Chick)",
        "treatment": "Diet",
    },
    "plain": {"formula": "weight ~ net(Time, C(Diet)) + (1 + Time | Chick)"},
    "splines": {"formula": "weight ~ C(Diet) * bs(Time, df=5) + (1 + Time | Chick)"},
}
CENTILES = 0.05, 0.5, 0.95


def _fit(table: pd.DataFrame, **options: Any) -> tuple[ps.Fit, dict[str, Any]]:
    record: dict[str, Any] = {}
    with harness.timed(record, "fit"):
        fit = ps.fit(table, progress=False, **options)
    figures = fit.diagnostics
    return fit, record | {
        "converged": 1.0 * figures["converged"],
        "alarm": 1.0 * any(figures["misfits"]),
    }


def _by_pygam(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame) -> pd.DataFrame:
    import pygam

    rising = "monotonic_inc"
    both = pygam.te(0, 1, constraints=[rising] * 2)
    gam = pygam.LinearGAM(both if X.shape[1] > 1 else pygam.s(0, constraints=rising))
    gam.gridsearch(X.to_numpy(), y.to_numpy(), progress=False)
    lower, upper = gam.confidence_intervals(new.to_numpy(), LEVEL).T
    return pd.DataFrame({"mean": gam.predict(new.to_numpy()), "lower": lower, "upper": upper})


def monotone(truth: str, method: str, seed: int, **options: Any) -> dict[str, Any]:
    rng, names = np.random.default_rng(seed), ["x", "z"][: 1 + (truth == "product")]
    X = pd.DataFrame(rng.uniform(size=(ROWS + NEW_ROWS, len(names))), columns=names)
    mean = TRUTHS[truth](*X.T.to_numpy())
    table, record = X.assign(y=rng.normal(mean, NOISE))[:ROWS], dict[str, Any]()
    if method == "pygam":
        band = _by_pygam(table[names], table["y"], X[ROWS:])
    else:
        inputs = ", ".join(f"increasing({x})" if method == "monotone" else x for x in names)
        fit, record = _fit(table, formula=f"y ~ net({inputs})", seed=seed, **options)
        band = fit.predict(X[ROWS:], LEVEL, of="mean")
    errors = {
        "rmse": harness.rmse(band, mean[ROWS:]),
        "covered": harness.coverage(band, mean[ROWS:]),
    }
    return dict.fromkeys(("fit_wall", "fit_cpu", "converged", "alarm")) | record | errors


def no_difference(seed: int, **options: Any) -> dict[str, Any]:
    """Three groups with one curve: how often a band for a difference covers 0."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.integers(21, size=ROWS) / 20, "g": rng.choice([*"abc"], ROWS)})
    table["y"] = rng.normal(np.sin(5 * table["x"]), NOISE)
    fit, record = _fit(table, formula="y ~ net(x, by=g)", seed=seed, **options)
    band = fit.contrast("g", pairs="all", by="x", level=LEVEL)
    return record | {"covered": harness.coverage(band, 0.0)}


def chickweight(model: str, data: Path) -> dict[str, Any]:
    fit, record = _fit(pd.read_csv(data / "chickweight.csv.gz"), **CHICKS[model])
    last = fit.contrast("Diet", pairs="first", by="Time").xs(21, level="Time")["mean"]
    return record | {f"diet_{second}": x for (_, second), x in last.items()}


def gagurine(inputs: str, data: Path) -> dict[str, Any]:
    """With the greatest rise in any draw, up to ages far beyond the data."""
    fit, record = _fit(pd.read_csv(data / "gagurine.csv.gz"), formula=f"GAG ~ net({inputs})")
    draws = fit.predict_draws(pd.DataFrame({"Age": np.linspace(-10, 60, 300)}), of="mean")
    loo = azs.loo(fit.to_arviz())
    return record | {"elpd": loo.elpd, "se": loo.se, "rise": float(draws.diff("row").max())}


def centiles(fold: int, data: Path) -> pd.DataFrame:
    """Of a fifth of gagurine's rows, in each third of age: how many lie below each curve."""
    table = pd.read_csv(data / "gagurine.csv.gz")
    held = np.random.default_rng(0).permutation(len(table)) % 5 == fold
    fit, _ = _fit(table[~held], formula="GAG ~ net(Age)")
    curves = fit.quantiles(table[held], CENTILES)["mean"].unstack()
    below = curves.gt(table["GAG"][held], axis=0).rename(columns="below_{:.0%}".format)
    thirds = pd.qcut(table["Age"], 3, labels=False)[held].rename("third")
    return below.assign(rows=1).groupby(thirds).sum().reset_index()


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of chickweight and gagurine")
    parser.add_argument("--data-sets", type=int, default=10, help="for each truth; twice with none")
    arguments = parser.parse_args(argv)
    folder, seeds = harness.out_folder(arguments) / "shapes", range(arguments.data_sets)
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    if arguments.quick:
        print(monotone("line", "monotone", 0, **harness.QUICK_FIT))
        return
    real = {chickweight: ("model", CHICKS), centiles: ("fold", range(5))}
    real[gagurine] = "inputs", ("decreasing(Age)", "Age")
    for run, (name, values) in real.items() if arguments.data else ():
        cases = [{name: value} for value in values]
        file = folder / f"{run.__name__}.csv"
        print(harness.run_cases(file, cases, partial(run, data=arguments.data)).to_string())

    cases = [{"truth": x, "method": m, "seed": k} for m in METHODS for x in TRUTHS for k in seeds]
    found = harness.run_cases(folder / "monotone.csv", cases, monotone)
    for by in (["truth", "method"], ["method"]):
        print(harness.mean_and_se(found, by, ["rmse", "covered", "converged", "alarm", "fit_cpu"]))
    cases = [{"seed": k} for k in range(2 * len(seeds))]
    print(harness.run_cases(folder / "no_difference.csv", cases, no_difference).mean())


if __name__ == "__main__":
    main()
