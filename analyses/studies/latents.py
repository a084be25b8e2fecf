"""Missing cells, measurement error and latent layers, against known truths and other methods.

slope: a regression on an input of reliability 0.6. sine: a curve in such an input.
missing: a regression on correlated inputs, of which 30% are missing, the more often the larger y.
groups: a slope in an input that is measured once for each group, and that 30% of the groups lack.
real: real tables with cells removed in that way, or by chance.
nuts: the alternating chains beside NUTS; run it on one core.
cost: time and memory, with compiling, beside the indicator's; run it on an idle machine.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks.processes import measured
from analyses.simulated import simulate

# The data sets of each.
STUDIES = {"slope": 100, "sine": 3, "missing": 100, "groups": 40, "real": 3, "nuts": 1, "cost": 1}
_ERROR, _SHARE = (1 / 0.6 - 1) ** 0.5, 0.3
# For the studies of many data sets. Measurement error mixes more slowly than gaps do.
_SHORT, _LONGER = ({"chains": 2, "draws": draws} for draws in (150, 500))
_SLOPES = np.array([1.0, -0.5, 0.5, 0.0])


def with_gaps(table: pd.DataFrame, rng: np.random.Generator, strength: float = 1) -> pd.DataFrame:
    """The log-odds of a gap rise by `strength` for a standard deviation of the last column."""
    y = table.iloc[:, -1].to_numpy(float)
    z = strength * (y - y.mean()) / y.std()
    chance = expit(z + brentq(lambda level: expit(z + level).mean() - _SHARE, -9, 9))
    gaps = rng.random(table.shape) < chance[:, None]
    gaps[:, -1] = False
    return table.astype(float).mask(gaps)


def slope(options: dict[str, Any], seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    x, error, noise = rng.standard_normal((3, 400))
    table = pd.DataFrame({"dose": x + _ERROR * error, "y": 1 + x + noise})
    fit = ps.fit(table, formula="y ~ dose", measured={"dose": _ERROR}, **_LONGER | options)
    found = fit.coefficients(0.95).loc["dose"]
    return found[["mean", "sd", "r_hat", "ess"]].to_dict() | {
        "covered": found["lower"] < 1 < found["upper"],
        "least_squares": np.polyfit(table["dose"], table["y"], 1)[0],
    }


def sine(options: dict[str, Any], seed: int) -> dict[str, Any]:
    """The curves' root mean square errors, but for a constant, over 90% of the true values."""
    rng, found = np.random.default_rng(seed), dict[str, Any]()
    x, error, noise = rng.standard_normal((3, 1000))
    table = pd.DataFrame({"dose": x + _ERROR * error, "y": np.sin(2 * x) + 0.3 * noise})
    for name, errors in (("ignored", None), ("modelled", {"dose": _ERROR})):
        fit = ps.fit(table, "y", measured=errors, **options)
        curve = fit.effect("dose", points=40).loc[-1.645:1.645, "mean"]
        found[name] = np.std(curve - np.sin(2 * curve.index.to_numpy()))
    return found | {"rhat": fit.diagnostics["rhat_predictions"]}


def missing(options: dict[str, Any], seed: int) -> dict[str, Any]:
    rng, names = np.random.default_rng(seed), ["a", "b", "c", "d"]
    X = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 400)
    whole = pd.DataFrame(X, columns=names).assign(y=X @ _SLOPES + rng.standard_normal(len(X)))
    table = with_gaps(whole, rng)
    fit = ps.fit(table, formula="y ~ a + b + c + d", missing="model", **_SHORT | options)
    found, cells, rest = fit.coefficients(0.95).loc[names], fit.imputed(), table.dropna()
    covered = (found["lower"] < _SLOPES) & (found["upper"] > _SLOPES)
    return covered.add_prefix("covered_").to_dict() | {
        "mean": found.loc["a", "mean"],
        "r_hat": found["r_hat"].max(),
        "complete_rows": np.linalg.lstsq(rest.assign(y=1.0), rest["y"])[0][0],
        "cells_covered": harness.coverage(cells, whole.stack()[cells.index]),
    }


def groups(options: dict[str, Any], seed: int) -> dict[str, Any]:
    rng, school = np.random.default_rng(seed), np.repeat(np.arange(150), 4)
    x, error, effect = rng.standard_normal((3, 150))
    funding = np.where(rng.random(150) < _SHARE, np.nan, x + _ERROR * error)
    y = (x + 0.7 * effect)[school] + 0.5 * rng.standard_normal(len(school))
    table = pd.DataFrame({"funding": funding[school], "school": school, "y": y})
    model = {"formula": "y ~ funding + (1 | school)", "measured": {"funding": _ERROR}}
    found = (
        ps.fit(table, **model | _SHORT | {"draws": 250} | options).coefficients(0.95).loc["funding"]
    )
    rest = table.dropna()
    return found[["mean", "sd", "r_hat", "ess"]].to_dict() | {
        "covered": found["lower"] < 1 < found["upper"],
        "least_squares": np.polyfit(rest["funding"], rest["y"], 1)[0],
    }


def real(
    options: dict[str, Any], data: Path, table: str, strength: int, method: str, seed: int
) -> dict[str, Any]:
    """New rows lack no cells, lack them by chance alone, or lack them by their response.

    "counted" is the model, with each row's number of gaps as a further input.
    """
    whole, test = harness.split(pd.read_csv(data / f"{table}.csv.gz").drop_duplicates(), seed)
    rng, target, found = np.random.default_rng(seed), whole.columns[-1], dict[str, Any]()
    train = with_gaps(whole, rng, strength)
    new = {"whole": test, "by_chance": with_gaps(test, rng, 0), "by_response": with_gaps(test, rng)}
    if method == "iterative":
        inputs = whole.columns[:-1]
        imputer = IterativeImputer(random_state=0).set_output(transform="pandas").fit(train[inputs])
        train = imputer.transform(train[inputs]).assign(**{target: train[target]})
        new = {name: imputer.transform(rows[inputs]) for name, rows in new.items()}
    if method == "counted":
        train = train.assign(gaps=train.isna().sum(axis=1))
        new = {name: rows.assign(gaps=rows.isna().sum(axis=1)) for name, rows in new.items()}
    missing = "model" if method in ("model", "counted") else "indicator"
    with harness.timed(found, "fit"):
        fit = ps.fit(train, target, missing=missing, **options)
    for name, rows in new.items():
        ends = fit.predict(rows)
        found[f"score_{name}"] = harness.interval_score(ends, test[target], 0.9)
        found[f"coverage_{name}"] = harness.coverage(ends, test[target])
    if method == "model":
        cells = fit.imputed()
        found["cells_covered"] = harness.coverage(cells, whole.stack()[cells.index])
        found["integration_error"] = fit.diagnostics["log_likelihood_error"]
    return found | {"rhat_predictions": fit.diagnostics["rhat_predictions"]}


def nuts(options: dict[str, Any], model: str, sampler: str, seed: int) -> dict[str, Any]:
    """Effective draws of the median prediction, over the whole fit's time but for compiling.

    The default network has missing "cells" or noisy "layers"; "layer" is 8 noisy units.
    """
    rng, found = np.random.default_rng(seed), dict[str, Any]()
    X = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), 2000)
    hidden = np.tanh(X[:, :2] + X[:, 2:3] + 0.3 * rng.standard_normal((len(X), 2)))
    table = pd.DataFrame(X).assign(y=hidden @ [2, -1] + 0.5 * rng.standard_normal(len(X)))
    own: dict[str, Any] = {"missing": "model"} if model == "cells" else {"noise": 0.3}
    own |= {"hidden": (8,)} if model == "layer" else {}
    own |= {"family": "gaussian", "penalty": 0.002, "chains": 2, "draws": 300, "sampler": sampler}
    compiling = harness.compiler_seconds()
    with harness.timed(found, "fit"):
        fit = ps.fit(with_gaps(table, rng) if model == "cells" else table, "y", **own | options)
    found |= {name: fit.diagnostics[name] for name in ("rhat_predictions", "ess_predictions")}
    seconds = found["fit_cpu"] * (1 - sum(compiling) / found["fit_wall"])
    return found | {"seconds": seconds, "ess_a_second": found["ess_predictions"] / seconds}


def cost(options: dict[str, Any], rows: int, missing: str, seed: int) -> dict[str, float]:
    table = with_gaps(simulate(8, seed, rows, 8)[0], np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "table.csv"), index=False)
        call = f"ps.fit({str(file)!r}, 'y', missing={missing!r}, **{options})"
        return measured(["-W", "ignore", "-c", f"import pp_stonet as ps; {call}"])


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of concrete and wine_red")
    parser.add_argument("--studies", nargs="+", choices=list(STUDIES))
    parser.add_argument("--data-sets", type=int, help=f"default: {STUDIES}")
    parser.add_argument("--first", type=int, default=0, help="the first seed, or split")
    arguments = parser.parse_args(argv)
    quick, usual = arguments.quick, [x for x in STUDIES if arguments.data or x != "real"]
    names = arguments.studies or (["slope"] if quick else usual)
    if "real" in names and not arguments.data:
        parser.error("real needs real tables. Pass --data.")
    (folder := harness.out_folder(arguments) / "latents").mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    options = {"progress": False} | ({"chains": 1, "draws": 20} if quick else {})
    runs = {run.__name__: run for run in (slope, sine, missing, groups, nuts, cost)}
    kinds = {
        "real": {
            "table": ("concrete", "wine_red"),
            "strength": (1, 0),
            "method": ("model", "counted", "indicator", "iterative"),
        },
        "nuts": {"model": ("layer", "layers", "cells"), "sampler": ("hmc", "nuts")},
        "cost": {"rows": (1000, 5000, 20_000), "missing": ("indicator", "model")},
    }
    for name in names:
        count = 1 if quick else arguments.data_sets or STUDIES[name]
        axes = {"seed": range(arguments.first, arguments.first + count), **kinds.get(name, {})}
        cases = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame().to_dict("records")
        cases = [x for x in cases if x.get("method") != "counted" or x["strength"]]
        run = (
            partial(runs[name], options) if name in runs else partial(real, options, arguments.data)
        )
        found = harness.run_cases(folder / f"{name}.csv", cases, run).assign(study=name)
        by = ["study", *kinds.get(name, ())]
        print(harness.mean_and_se(found, by, list(found.columns.drop([*by, "seed"]))))


if __name__ == "__main__":
    main()
