"""Stress studies of the intervals. Each takes one case, and `options` for `ps.fit`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks import contestants
from analyses.simulated import simulate

FOLDS = 5
NOISES = {"student3": stats.t(3), "lognormal": stats.lognorm(1)}
_LEVEL = 0.9
# mcycle's head is still until 14 ms, and thrown about until 40 ms.
_PHASES = {"before": (0, 14), "after": (14, 40), "settling": (40, np.inf)}


def mcycle(data: Path, options: dict[str, Any], seed: int) -> pd.DataFrame:
    """The 90% band's width, and its coverage of the training rows, in each phase."""
    table = contestants.read(data, "mcycle", contestants.US)
    fit = ps.fit(table, table.columns[-1], seed=seed, **options)
    band, time, y = fit.predict(table, _LEVEL), table.iloc[:, 0], table.iloc[:, -1]
    found = []
    for phase, ends in _PHASES.items():
        rows = time.between(*ends, inclusive="left")
        found.append({"phase": phase, "rows": rows.sum(), **_scores(band[rows], y[rows])})
    return pd.DataFrame(found).assign(**contestants.verdict(fit.diagnostics))


def tails(options: dict[str, Any], noise: str, seed: int) -> pd.DataFrame:
    """Model (8)'s mean with other noise, on 1,000 rows.

    The noise's distribution function gives each new row's coverage exactly, as 99% needs.
    """
    table, mean = simulate(8, seed, rows=3000)
    law = NOISES[noise]
    table["y"] = mean + law.rvs(len(mean), random_state=np.random.default_rng(seed))
    fit = ps.fit(table[:1000], "y", **options)
    found = []
    for level in (0.5, 0.9, 0.99):
        band = fit.predict(table[1000:], level)
        lower, upper = (law.cdf(band[end].to_numpy() - mean[1000:]) for end in ("lower", "upper"))
        found.append(
            {
                "level": level,
                "coverage": np.mean(upper - lower),
                "below": lower.mean(),
                "above": 1 - upper.mean(),
                "width_over_true": harness.width(band) / np.ptp(law.interval(level)),
            }
        )
    return pd.DataFrame(found).assign(**contestants.verdict(fit.diagnostics))


def few_rows(options: dict[str, Any], seed: int) -> dict[str, Any]:
    """150 rows, 20 to 60 inputs correlated at 0.7 with their neighbours, and a skewed response."""
    rng, count = np.random.default_rng([29, seed]), (20, 40, 60)[seed % 3]
    correlation = 0.7 ** np.abs(np.subtract.outer(range(count), range(count)))
    X = rng.multivariate_normal(np.zeros(count), correlation, 1150)
    signal = X[:, :10] @ rng.normal(0, 0.15, 10) + 0.4 * np.tanh(X[:, 10] * X[:, 15])
    table = pd.DataFrame(X).add_prefix("x").assign(y=rng.lognormal(signal, 0.4))
    fit = ps.fit(table[:150], "y", **options)
    found = _scores(fit.predict(table[150:], _LEVEL), table["y"][150:])
    return {"inputs": count, **found, **contestants.verdict(fit.diagnostics)}


def riboflavin(data: Path, options: dict[str, Any], fold: int) -> dict[str, Any]:
    """One fold of a table with far more inputs than rows, beside a standardised Lasso."""
    table = contestants.read(data, "riboflavin", contestants.US)
    parts = list(KFold(FOLDS, shuffle=True, random_state=0).split(table))[fold]
    (train, test), target = (table.iloc[part] for part in parts), table.columns[-1]
    fit = ps.fit(train, target, **options)
    lasso = make_pipeline(StandardScaler(), LassoCV(cv=FOLDS, max_iter=5000))
    theirs = lasso.fit(train.iloc[:, :-1], train[target]).predict(test.iloc[:, :-1])
    return {
        "rows": len(test),
        **_scores(fit.predict(test, _LEVEL), test[target]),
        "lasso_rmse": np.sqrt(np.mean((theirs - test[target]) ** 2)),
        "selected": len(fit.selected),
        **contestants.verdict(fit.diagnostics),
    }


def pool_folds(folds: pd.DataFrame) -> str:
    """Riboflavin's figures over all the held-out rows."""
    ours, lasso = np.average(folds[["rmse", "lasso_rmse"]] ** 2, 0, folds["rows"]) ** 0.5
    return (
        f"RMSE {ours:.3f}, LassoCV's {lasso:.3f}, ratio {ours / lasso:.3f}; 90% intervals cover "
        f"{np.average(folds['coverage'], weights=folds['rows']):.1%} of {folds['rows'].sum()} rows"
    )


def pure_noise(options: dict[str, Any], seed: int, posterior: bool) -> dict[str, Any]:
    """A standard normal target that ignores its 20 inputs, on 500 rows.

    The marginal interval is Student's, from the training responses alone.
    """
    table, mean = simulate(8, seed, rows=1500)
    table["y"] -= mean
    fit = ps.fit(table[:500], "y", **options | ({} if posterior else {"draws": 0}))
    found = {"selected": len(fit.selected), "nothing_selected": float(not fit.selected)}
    if not posterior:
        return found
    band, y = fit.predict(table[500:], _LEVEL), table["y"][:500]
    marginal = stats.t.interval(_LEVEL, len(y) - 1, y.mean(), y.std() * np.sqrt(1 + 1 / len(y)))
    return found | {
        "coverage": np.mean(stats.norm.cdf(band["upper"]) - stats.norm.cdf(band["lower"])),
        "width_over_marginal": harness.width(band) / np.ptp(marginal),
        "ends_from_marginal": np.abs(band[["lower", "upper"]].to_numpy() - marginal).mean(),
        **contestants.verdict(fit.diagnostics),
    }


def _scores(band: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    return {
        "coverage": harness.coverage(band, y),
        "width": harness.width(band),
        "rmse": harness.rmse(band, y),
    }
