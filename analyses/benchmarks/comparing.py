"""Curves and contrasts: their agreement with marginaleffects, and the time of each first call.

The peer works on a statsmodels fit of the same formula. Times are of fits to 5,000 rows.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import pp_stonet as ps
from analyses import harness

ROWS, VALUES = 5000, [-1.0, 0.0, 1.5]
PEERS = {"gaussian": sm.families.Gaussian, "bernoulli": sm.families.Binomial}
PEERS["poisson"] = sm.families.Poisson
TIMED = {
    "linear": "gaussian ~ x * g + z",
    "net and groups": "gaussian ~ net(x, z, by=g) + (1 | group)",
    "logistic net and groups": "bernoulli ~ net(x, z, by=g) + (1 | group)",
    "survival": "Surv(time, event) ~ x * g + z",
}


def _table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=ROWS), "g": rng.choice([*"abc"], ROWS)})
    table["z"] = rng.normal(size=ROWS) + (table["g"] == "c")
    link = 0.3 + table["x"] * table["g"].map({"a": 0.2, "b": 0.5, "c": -0.1}) + 0.4 * table["z"]
    time = rng.exponential(np.exp(link))
    return table.assign(
        gaussian=rng.normal(link),
        bernoulli=rng.binomial(1, expit(link)),
        poisson=rng.poisson(np.exp(link)),
        time=np.minimum(time, 3),
        event=time < 3,
        group=rng.integers(50, size=ROWS),
    )


def agreement(family: str) -> dict[str, Any]:
    """The largest difference of an estimate or an interval's end, in standard errors."""
    import marginaleffects as me

    table, formula = _table()[:1500][[family, "x", "g", "z"]], f"{family} ~ x * g + z"
    fit = ps.fit(table, formula=formula, family=family, draws=1000, progress=False)
    table = table.astype({"g": "category"})
    model = smf.glm(formula, table, family=PEERS[family]()).fit()
    at_values = [me.avg_predictions(model, newdata=table.assign(x=x), by="g") for x in VALUES]
    pairs = {
        "curves": (fit.curves("x", by="g", values=VALUES).swaplevel().sort_index(), at_values),
        "pairs": (
            fit.contrast("g", pairs="all"),
            [me.avg_comparisons(model, variables={"g": "pairwise"})],
        ),
        "slopes": (
            fit.slope("x", by="g", between=True),
            [
                me.avg_slopes(model, variables="x", by="g", hypothesis=f"b{b} - b{a} = 0")
                for a, b in ((0, 1), (0, 2), (1, 2))
            ],
        ),
    }
    found = {}
    for name, (ours, theirs) in pairs.items():
        estimate, error = (
            np.concatenate([x[k] for x in theirs]) for k in ("estimate", "std_error")
        )
        expected = estimate + np.outer([0, -1.645, 1.645], error)
        found[name] = (np.abs(ours.to_numpy().T - expected) / error).max()
    return found


def seconds(model: str) -> pd.DataFrame:
    table = _table()
    fit = ps.fit(table, formula=TIMED[model], progress=False)
    calls = {
        "curves": lambda: fit.curves("x", by="g"),
        "curves of two inputs": lambda: fit.curves("x", "z"),
        "the curves' figure": lambda: ps.plots.curves(fit, "x", by="g"),
        "all pairs": lambda: fit.contrast("g", pairs="all", rope=0),
        "on the link's scale": lambda: fit.contrast("x", 0, 1, scale="link"),
        "slopes between groups": lambda: fit.slope("x", by="g", between=True),
        "quantiles of 100 rows": lambda: fit.quantiles(table[:100], [0.05, 0.5, 0.95]),
        "summary": fit.summary,
    }
    if TIMED[model].startswith("bernoulli"):  # classes have no quantiles
        del calls["quantiles of 100 rows"]
    if model == "survival":
        calls["survival curves"] = lambda: ps.plots.survival(fit, by="g")
    lines = []
    for name, call in calls.items():
        lines.append({"call": name})
        with harness.timed(lines[-1], "first"):
            call()
    return pd.DataFrame(lines)


def main(argv: list[str] | None = None) -> None:
    folder = harness.out_folder(harness.parser_for(__doc__).parse_args(argv))
    warnings.simplefilter("ignore")
    for run, name, values in ((agreement, "family", PEERS), (seconds, "model", TIMED)):
        file = folder / f"comparing_{run.__name__}.csv"
        print(harness.run_cases(file, [{name: x} for x in values], run).to_string())


if __name__ == "__main__":
    main()
