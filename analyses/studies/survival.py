"""Survival models and a meta-analysis on real tables, beside lifelines and statsmodels.

Each line is one quantity, with our estimate and the peer's.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import arviz_stats as azs
import lifelines
import numpy as np
import pandas as pd
from lifelines.statistics import proportional_hazard_test
from lifelines.utils import restricted_mean_survival_time
from statsmodels.stats.meta_analysis import combine_effects

import pp_stonet as ps
from analyses import harness

Lines = dict[str, tuple[Any, Any]]


def _beside_weibull(table: pd.DataFrame, formula: str) -> tuple[ps.Fit, Lines]:
    """The default fit, and its figures beside those of our own Weibull."""
    each = []
    for family in ("weibull", None):
        record: dict[str, Any] = {}
        for name in ("first fit", "second fit"):
            with harness.timed(record, name):
                fit = ps.fit(table, formula=formula, family=family, progress=False)
        figures = {name: fit.diagnostics[name] for name in ("converged", "misfits")}
        each.append(record | figures | {"elpd": azs.loo(fit.to_arviz()).elpd})
    return fit, {f"{name}, against the Weibull": (each[1][name], x) for name, x in each[0].items()}


def _hazard_ratio(fit: ps.Fit, name: str) -> float:
    return fit.coefficients().loc[f"hazard_ratio[{name}]", "mean"]


def nwtco(table: pd.DataFrame) -> Lines:
    fit, lines = _beside_weibull(table, "Surv(edrel, rel) ~ C(histol) + C(stage) + age")
    cox = lifelines.CoxPHFitter().fit(table, "edrel", "rel", formula="histol + C(stage) + age")
    lines["hazard ratio"] = _hazard_ratio(fit, "C(histol)[2]"), cox.hazard_ratios_["histol"]
    for level, own in table.groupby("histol"):
        steps = lifelines.KaplanMeierFitter().fit(own["edrel"], own["rel"])
        for time, ours in fit.survival(own, [730, 5475])["mean"].groupby("time").mean().items():
            lines[f"survival at {time:g}, histol {level}"] = ours, steps.predict(time)
        ours = fit.curves("histol", values=[level], rows=own, time=3650)["mean"].item()
        lines[f"restricted mean, histol {level}"] = ours, restricted_mean_survival_time(steps, 3650)
    return lines


def gbsg(table: pd.DataFrame) -> Lines:
    fit, lines = _beside_weibull(table, "Surv(rfstime, status) ~ .")
    cox = lifelines.CoxPHFitter().fit(table, "rfstime", "status")
    return lines | {"hazard ratio": (_hazard_ratio(fit, "hormon"), cox.hazard_ratios_["hormon"])}


def channing(table: pd.DataFrame) -> Lines:
    table = table[table["exit"] > table["entry"]]
    fit, lines = _beside_weibull(table, "Surv(entry, exit, cens) ~ sex")
    coded = table.assign(sex=1 * (table["sex"] == "Male"))
    cox = lifelines.CoxPHFitter().fit(coded, "exit", "cens", entry_col="entry")
    return lines | {"hazard ratio": (_hazard_ratio(fit, "sex[Male]"), cox.hazard_ratios_["sex"])}


def veteran(table: pd.DataFrame) -> Lines:
    fit = ps.fit(table, formula="Surv(time, status) ~ trt + karno + age", progress=False)
    (check,) = (x for x in fit.diagnostics["checks"] if x["title"].startswith("proportional"))
    used = table[["time", "status", "trt", "karno", "age"]]
    test = proportional_hazard_test(lifelines.CoxPHFitter().fit(used, "time", "status"), used)
    mended = ps.fit(table, progress=False, **check["remedy"])
    return {
        f"p-value of {check['title']}": (check["p_value"], test.summary.loc["karno", "p"]),
        "misfits after the remedy": (mended.diagnostics["misfits"], None),
    }


def bcg(table: pd.DataFrame) -> Lines:
    cases = table[["BCGTB", "NoVaccTB"]].to_numpy()
    others = table[["BCGVacc", "NoVacc"]].to_numpy() - cases
    table["log_odds_ratio"] = np.log(cases / others) @ [1, -1]
    table["error"] = np.sqrt((1 / cases + 1 / others).sum(axis=1))
    fit = ps.fit(table, formula="se(log_odds_ratio, error) ~ (1 | Study)", progress=False)
    ours = fit.coefficients()["mean"]
    pooled = combine_effects(table["log_odds_ratio"], table["error"] ** 2, method_re="iterated")
    return {
        "log odds ratio": (ours["Intercept"], pooled.mean_effect_re),
        "spread": (ours["1|Study_sigma"], pooled.tau2**0.5),
        "converged": (fit.diagnostics["converged"], None),
    }


STUDIES = {study.__name__: study for study in (nwtco, gbsg, channing, veteran, bcg)}


def run(table: str, data: Path) -> pd.DataFrame:
    lines = STUDIES[table](pd.read_csv(data / f"{table}.csv.gz"))
    found = pd.DataFrame(lines, ["ours", "peer"]).T.rename_axis("quantity")
    return found.map(lambda x: f"{x:.6g}" if isinstance(x, float) else x).reset_index()


def main(argv: list[str] | None = None) -> None:
    arguments = harness.parser_for(__doc__, data=True).parse_args(argv)
    warnings.simplefilter("ignore")
    file, cases = harness.out_folder(arguments) / "survival.csv", [{"table": x} for x in STUDIES]
    print(harness.run_cases(file, cases, partial(run, data=arguments.data)).to_string())


if __name__ == "__main__":
    main()
