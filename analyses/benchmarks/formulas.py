"""Formulas on four textbook tables: ours beside maximum likelihood and bambi, and with nets.

Each fit includes its compiling, so give each method a process of its own. Bambi needs an
environment of its own too, and its sampler does not start on gbsg's times.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analyses import harness

_GBSG = "age + meno + size + grade + nodes + pgr + er + hormon"
# By table: the left side, the right, and the family.
MODELS = {
    "sleepstudy": ("Reaction", "Days + (1 + Days | Subject)", "gaussian"),
    "birthwt": ("low", "age + lwt + C(race) + smoke + ptl + ht + ui + ftv", "bernoulli"),
    "biochemists": ("art", "fem + mar + kid5 + phd + ment", "negbinomial"),
    "gbsg": ("Surv(rfstime, status)", _GBSG, "weibull"),
}
_Z = 1.96


def ours(table: pd.DataFrame, left: str, right: str, family: str) -> pd.DataFrame:
    import pp_stonet as ps

    found = ps.fit(table, formula=f"{left} ~ {right}", family=family, progress=False)
    return found.coefficients(0.95)


def bambi(table: pd.DataFrame, left: str, right: str, family: str) -> pd.DataFrame:
    import arviz as az
    import bambi as bmb

    family = family.replace("negbinomial", "negativebinomial")
    draws = bmb.Model(f"{left} ~ {right}", table, family=family).fit(
        chains=4, cores=2, random_seed=0, progressbar=False
    )
    found = az.summary(draws, round_to="none")[["mean", "sd", "r_hat"]].astype(float)
    return found.assign(lower=np.nan, upper=np.nan)


def statsmodels(table: pd.DataFrame, left: str, right: str, family: str) -> pd.DataFrame:
    import statsmodels.formula.api as smf
    from statsmodels.base.model import GenericLikelihoodModel

    if family == "gaussian":
        found = smf.mixedlm("Reaction ~ Days", table, groups="Subject", re_formula="~Days").fit()
        mean, sd = found.fe_params, found.bse_fe
    elif family == "weibull":
        X, t, event = (
            smf.ols(f"rfstime ~ {right}", table).data.orig_exog,
            table["rfstime"],
            table["status"],
        )
        unit = X.abs().max().to_numpy()

        def log_likelihood(p: np.ndarray) -> float:
            z = np.exp(p[-1]) * (np.log(t) - (X / unit) @ p[:-1])
            return (event * (p[-1] + z - np.log(t)) - np.exp(z)).sum()

        start = np.append(7.0, np.zeros(X.shape[1]))
        found = GenericLikelihoodModel(t, loglike=log_likelihood).fit(start, "bfgs", disp=False)
        mean, sd = (pd.Series(x[:-1] / unit, X.columns) for x in (found.params, found.bse))
    else:
        model = smf.logit if family == "bernoulli" else smf.negativebinomial
        found = model(f"{left} ~ {right}", table).fit(disp=False, maxiter=200)
        mean, sd = found.params.drop("alpha", errors="ignore"), found.bse
    figures = pd.DataFrame(
        {"mean": mean, "sd": sd, "lower": mean - _Z * sd, "upper": mean + _Z * sd}
    )
    return figures.dropna().rename(lambda name: name.replace("[T.", "["))


def run(data: Path, method: str, table: str) -> pd.DataFrame:
    rows, start = pd.read_csv(data / f"{table}.csv.gz"), time.perf_counter()
    found = {"ours": ours, "bambi": bambi, "statsmodels": statsmodels}[method](rows, *MODELS[table])
    shown = found.reindex(columns=["mean", "sd", "lower", "upper", "r_hat"]).rename_axis("name")
    return shown.reset_index().assign(seconds=time.perf_counter() - start)


def compared(runs: pd.DataFrame) -> pd.DataFrame:
    """The largest differences from ours, in our posterior standard deviations."""
    own = runs[runs["method"] == "ours"].set_index(["table", "name"])
    lines = {}
    for (table, method), other in runs.groupby(["table", "method"]):
        other = other.set_index(["table", "name"])
        other = other[other.index.isin(own.index) & (other.index.get_level_values(1) != "alpha")]
        ends = ["mean", "sd", "lower", "upper"]
        apart = (other[ends] - own[ends]).div(own["sd"], axis=0).abs().dropna(how="all")
        worst = apart["mean"].idxmax()[1] if len(apart) else ""
        lines[table, method] = {**apart.max(), "worst": worst, **other[["r_hat", "seconds"]].max()}
    return pd.DataFrame(lines).T


def with_nets(data: Path, case: str) -> dict[str, Any]:
    """The average subject's daily effect over nine days, or the hazard ratio."""
    import arviz_stats as azs

    import pp_stonet as ps

    if case == "gbsg":
        table, left = pd.read_csv(data / "gbsg.csv.gz"), MODELS["gbsg"][0]
        fit, line = (
            ps.fit(table, formula=f"{left} ~ {x}", progress=False)
            for x in ("hormon + net(.)", _GBSG)
        )
        own = fit.coefficients(0.95).loc["hazard_ratio[hormon]", ["mean", "lower", "upper"]]
        return {**own, "elpd_gain": azs.loo(fit.to_arviz()).elpd - azs.loo(line.to_arviz()).elpd}
    table = pd.read_csv(data / "sleepstudy.csv.gz")
    how: Any = {"formula": "Reaction ~ net(Days) + (1 + Days | Subject)"}
    fit = ps.fit(
        table,
        **how if case == "net" else {"target": "Reaction", "groups": "Subject"},
        progress=False,
    )
    # The mean of many new subjects is the population's.
    new = pd.DataFrame({"Subject": -np.arange(1, 1001)})
    first, last = (fit.predict_draws(new.assign(Days=day), of="mean") for day in (0, 9))
    daily = ((last - first) / 9).mean("row").values
    return {
        "mean": daily.mean(),
        "lower": np.quantile(daily, 0.025),
        "upper": np.quantile(daily, 0.975),
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument(
        "--methods", nargs="+", choices=["ours", "statsmodels", "bambi", "nets"], required=True
    )
    arguments = parser.parse_args(argv)
    folder, data = harness.out_folder(arguments), arguments.data
    warnings.simplefilter("ignore", UserWarning)
    pairs = [
        (method, table) for method in arguments.methods if method != "nets" for table in MODELS
    ]
    if cases := [{"method": x, "table": t} for x, t in pairs if (x, t) != ("bambi", "gbsg")]:
        harness.run_cases(folder / "formulas.csv", cases, lambda **case: run(data, **case))
        print(
            compared(pd.read_csv(folder / "formulas.csv")).to_string(float_format="{:.3f}".format)
        )
    if "nets" in arguments.methods:
        cases = [{"case": case} for case in ("net", "groups", "gbsg")]
        print(
            harness.run_cases(
                folder / "formula_nets.csv", cases, lambda case: with_nets(data, case)
            )
        )


if __name__ == "__main__":
    main()
