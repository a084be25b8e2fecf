"""How often the checks of the model ring: on right models, and on each kind of misfit.

A misfit is *cleared* if the check's own remedy, fitted as it is written, no longer shows it. Tables
have 300 rows, two correlated numbers x and z, a factor g and 20 groups.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pp_stonet as ps
from analyses import harness

ROWS = 300
LINE, SURVIVAL = "y ~ x + z + g", "Surv(y, event) ~ x + z + g"


class Design(NamedTuple):
    draw: Callable[[np.random.Generator, Any], Any]  # of the table, whose `eta` is linear
    formula: Any = LINE
    family: str | None = None
    misfit: str | None = None


def _followed(rng: np.random.Generator, times: Any) -> dict[str, Any]:
    end = rng.uniform(1, 4, ROWS)
    return {"y": np.minimum(times, end), "event": times < end}


def _hazard(rng: np.random.Generator, table: Any) -> Any:
    """The cumulative baseline hazard at each row's event."""
    return rng.exponential(np.exp(-table.eta))


DESIGNS = {
    "linear": Design(lambda r, t: r.normal(t.eta)),
    "heavy tails": Design(lambda r, t: t.eta + r.standard_t(3, ROWS), family="student"),
    "varying noise": Design(lambda r, t: r.normal(t.eta, np.exp(t.x / 2)), [LINE, "sigma ~ x"]),
    "logistic": Design(lambda r, t: r.random(ROWS) < expit(t.eta)),
    "counts": Design(lambda r, t: r.poisson(r.gamma(2, np.exp(t.eta))), family="negbinomial"),
    "groups": Design(lambda r, t: r.normal(t.eta + t.u), f"{LINE} + (1 | group)"),
    "weibull": Design(lambda r, t: _followed(r, _hazard(r, t) ** 0.7), SURVIVAL, "weibull"),
    "free baseline": Design(lambda r, t: _followed(r, np.expm1(_hazard(r, t))), SURVIVAL),
    "net": Design(lambda r, t: r.normal(t.eta + np.sin(2 * t.z)), "y ~ x + g + net(z)"),
    "lone net": Design(lambda r, t: r.normal(t.x * t.z, np.exp(t.x / 3)), "y ~ net(x, z)"),
    "noise with an input": Design(lambda r, t: r.normal(t.eta, np.exp(0.3 * t.z)), misfit="noise"),
    "noise with the mean": Design(
        lambda r, t: r.normal(2 * t.eta, np.exp(t.eta / 2)), misfit="noise"
    ),
    "curve": Design(lambda r, t: r.normal(t.eta + 0.3 * t.x**2), misfit="curve"),
    "curve in a logit": Design(
        lambda r, t: r.random(ROWS) < expit(t.eta + 0.8 * (t.x**2 - 1)), misfit="curve"
    ),
    "interaction": Design(
        lambda r, t: r.normal(t.eta + 0.7 * t.x * (t.g == "b")), misfit="interaction"
    ),
    "plateau": Design(
        lambda r, t: _followed(r, -np.log(np.maximum(1 - _hazard(r, t) / 0.7, 1e-30)) / 3),
        SURVIVAL,
        "weibull",
        "baseline",
    ),
    "crossing hazards": Design(
        lambda r, t: _followed(r, _hazard(r, t) ** np.where(t.g == "b", 0.5, 1.2)),
        SURVIVAL,
        misfit="proportional_hazards",
    ),
    "a fall at the end": Design(
        lambda r, t: r.normal(t.x - 2.5 * np.maximum(t.x - 0.7, 0), 0.6),
        "y ~ net(increasing(x))",
        misfit="constraint",
    ),
}
REAL = {
    "mcycle": ("accel ~ net(times)", "gaussian", "noise"),
    "nwtco": ("Surv(edrel, rel) ~ C(histol) + C(stage) + age", "weibull", "baseline"),
    "veteran": ("Surv(time, status) ~ .", None, "proportional_hazards"),
}


def outcome(table: pd.DataFrame, misfit: str | None, **arguments: Any) -> dict[str, Any]:
    figures = ps.fit(table, progress=False, **arguments).diagnostics
    own = next((x for x in figures["checks"] if misfit and x["misfit"] == misfit), None)
    titles = "; ".join(x["title"] for x in figures["checks"] if x["misfit"])
    found = {"any": 1 * bool(titles), "named": 1 * bool(own), "misfits": titles, "cleared": np.nan}
    if own:
        after = ps.fit(table, progress=False, **arguments | own["remedy"]).diagnostics["misfits"]
        found["cleared"] = 1 * (misfit not in after)
    return found


def simulated(design: str, seed: int, **options: Any) -> dict[str, Any]:
    rng, own = np.random.default_rng([seed, *design.encode()]), DESIGNS[design]
    x, other = rng.normal(size=(2, ROWS))
    table = pd.DataFrame({"x": x, "z": 0.5 * x + 0.87 * other, "g": rng.choice([*"ab"], ROWS)})
    table["group"] = np.arange(ROWS) % 20
    eta = 0.5 * x - 0.4 * table["z"] + 0.5 * (table["g"] == "b")
    y = own.draw(rng, table.assign(eta=eta, u=rng.normal(size=20)[table["group"]]))
    table = table.assign(**y if isinstance(y, dict) else {"y": y})
    return outcome(table, own.misfit, formula=own.formula, family=own.family, **options)


def real(table: str, data: Path) -> dict[str, Any]:
    formula, family, misfit = REAL[table]
    return outcome(pd.read_csv(data / f"{table}.csv.gz"), misfit, formula=formula, family=family)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help=f"the folder of {', '.join(REAL)}")
    parser.add_argument("--data-sets", type=int, default=10, help="for each design")
    arguments = parser.parse_args(argv)
    folder = harness.out_folder(arguments)
    warnings.simplefilter("ignore")
    if arguments.quick:
        print(simulated("linear", 0, chains=2, draws=50))
        return
    if arguments.data:
        cases, run = [{"table": name} for name in REAL], partial(real, data=arguments.data)
        print(harness.run_cases(folder / "checks_real.csv", cases, run).to_string())
    cases = [{"design": name, "seed": k} for name in DESIGNS for k in range(arguments.data_sets)]
    found = harness.run_cases(folder / "checks.csv", cases, simulated)
    print(found.groupby("design", sort=False)[["any", "named", "cleared"]].sum().to_string())


if __name__ == "__main__":
    main()
