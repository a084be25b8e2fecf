"""Formulas with a net and group effects, where the truth is known.

`coverage` fits many small data sets, in which a treatment depends on a nonlinear confounder and has
a slope for each group. `large` fits one of 50,000 rows in 500 groups, and compares its spreads with
those of NumPyro's NUTS on a model that is given the true curve.
"""

import resource
import warnings
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS

import pp_stonet as ps
from analyses import harness

FORMULA = "y ~ dose + net(u, v) + (1 + dose | group)"
TRUTH = {"dose": 0.5, "1|group_sigma": 0.8, "dose|group_sigma": 0.4}
_CORRELATION = 0.3


def curve(table: pd.DataFrame) -> np.ndarray:
    return np.asarray(1.5 * np.sin(2 * table["u"]) + 0.5 * table["v"] ** 2)


def simulate(seed: int, rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["u", "v"])
    table["group"] = rng.integers(groups, size=rows)
    table["dose"] = 0.6 * curve(table) + rng.normal(size=rows)
    slope, *spreads = TRUTH.values()
    covariance = np.outer(spreads, spreads) * np.where(np.eye(2), 1, _CORRELATION)
    own = rng.multivariate_normal([0, 0], covariance, groups)[table["group"]]
    mean = curve(table) + own[:, 0] + (slope + own[:, 1]) * table["dose"]
    return table.assign(y=mean + rng.normal(size=rows))


def covered(seed: int, **options: Any) -> dict[str, Any]:
    fit = ps.fit(simulate(seed, 400, 25), formula=FORMULA, progress=False, **options)
    found = fit.coefficients(0.95).loc[list(TRUTH)]
    inside = pd.Series(TRUTH).between(found["lower"], found["upper"])
    return {**inside, "dose_mean": found.loc["dose", "mean"], "rhat": found["r_hat"].max()}


def by_nuts(table: pd.DataFrame, groups: int, draws: int) -> pd.DataFrame:
    """The effects are centred, which suits many rows a group."""
    rest, dose, group = (
        np.asarray(x) for x in (table["y"] - curve(table), table["dose"], table["group"])
    )

    def model() -> None:
        mean = numpyro.sample("mean", dist.Normal(0, 5).expand([2]))
        spread = numpyro.sample("spread", dist.HalfNormal(5).expand([2]))
        root = spread[:, None] * numpyro.sample("root", dist.LKJCholesky(2))
        own = numpyro.sample("own", dist.MultivariateNormal(mean, scale_tril=root).expand([groups]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(2))
        numpyro.sample("y", dist.Normal(own[group, 0] + own[group, 1] * dose, sigma), obs=rest)

    chains = MCMC(
        NUTS(model),
        num_warmup=300,
        num_samples=draws,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    chains.run(jax.random.key(0))
    found = chains.get_samples(group_by_chain=True)
    entries = np.array([found["mean"][..., 1], *np.moveaxis(found["spread"], 2, 0)], float)
    figures = {"mean": entries.mean(axis=(1, 2)), "sd": entries.std(axis=(1, 2))}
    return pd.DataFrame(figures | {"ess": array_stats.ess(entries)}, list(TRUTH))


def large(rows: int, groups: int, **options: Any) -> pd.DataFrame:
    table, seconds = simulate(0, rows, groups), dict[str, float]()
    with harness.timed(seconds, "fit"):
        fit = ps.fit(table, formula=FORMULA, progress=False, **options)
    cost = {
        "seconds": seconds["fit_wall"],
        "gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    ours, nuts = (
        fit.coefficients().loc[list(TRUTH)],
        by_nuts(table, groups, options.get("draws", 500)),
    )
    both = ours[["mean", "sd", "ess", "r_hat"]].join(nuts.add_prefix("nuts_"))
    error = np.sqrt(both["sd"] ** 2 / both["ess"] + both["nuts_sd"] ** 2 / both["nuts_ess"])
    return both.assign(mcse=error, **cost).reset_index()


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument(
        "--studies", nargs="+", choices=["coverage", "large"], default=["large", "coverage"]
    )
    parser.add_argument("--data-sets", type=int, default=100, help="for coverage")
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    options = harness.QUICK_FIT if quick else {}
    warnings.simplefilter("ignore", UserWarning)
    if "large" in arguments.studies:
        size = {"rows": 400, "groups": 25} if quick else {"rows": 50_000, "groups": 500}
        found = harness.run_cases(
            folder / "mixed_large.csv", [size], lambda **x: large(**x, **options)
        )
        print(found.to_string(float_format="{:.4g}".format))
    if "coverage" in arguments.studies:
        cases = [{"seed": seed} for seed in range(1 if quick else arguments.data_sets)]
        found = harness.run_cases(
            folder / "mixed.csv", cases, lambda seed: covered(seed, **options)
        )
        print(found.drop(columns="seed").astype(float).describe().round(3))


if __name__ == "__main__":
    main()
