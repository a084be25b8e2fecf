"""Each family's default fit beside maximum likelihood and the truth, across the family's range.

Every table has two normal inputs and two binary ones. The likelihoods are SciPy's, and are
maximised here in double precision; free baseline hazards are compared with Cox's model. A design's
tables have one shape, and so share compiled code. The priors and the sampler are the defaults, and
the chains are short.
"""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, log_softmax, logit, logsumexp, softmax
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.tools.numdiff import approx_hess

import pp_stonet as ps
from analyses import harness

NAMES = ["Intercept", "x1", "x2", "z1", "z2"]
EFFECTS = np.array([0.0, 0.5, -0.2, -0.4, 0.3])  # in units of a design's `effect`
CHAINS: dict[str, Any] = {"chains": 2, "draws": 250}
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


class Sample(NamedTuple):
    """A table's responses, and their log likelihood by row."""

    columns: dict[str, Any]
    log_likelihood: Any  # a function of the predictor and `further`, unless it is Cox's
    further: Any = ()  # the other parameters' true values, unconstrained


class Design(NamedTuple):
    family: str
    draw: Callable[[np.random.Generator, np.ndarray], Sample]
    level: float = 0.0
    effect: float = 1.0
    rows: int = 200
    left: str = "y"
    groups: int = 0  # with intercepts of standard deviation 0.5 `effect`


# By family: SciPy's distribution, given the predictor and the other parameters' logarithms.
LAWS: dict[str, Callable[..., Any]] = {
    "gaussian": lambda eta, s: (stats.norm, eta, np.exp(s)),
    "student": lambda eta, s, df: (stats.t, 2 + np.exp(min(df, 8)), eta, np.exp(s)),
    "lognormal": lambda eta, s: (stats.lognorm, np.exp(s), 0, np.exp(eta)),
    "gamma": lambda eta, a: (stats.gamma, np.exp(a), 0, np.exp(eta - a)),
    "weibull": lambda eta, a: (stats.weibull_min, np.exp(a), 0, np.exp(eta)),
    "beta": lambda eta, k: (stats.beta, np.exp(k) * expit(eta), np.exp(k) * expit(-eta)),
    "poisson": lambda eta: (stats.poisson, np.exp(eta)),
    "negbinomial": lambda eta, d: (stats.nbinom, np.exp(-d), expit(-d - eta)),
    "bernoulli": lambda eta: (stats.bernoulli, expit(eta)),
}


def law(family: str, method: str, at: Any, eta: np.ndarray, further: Any) -> np.ndarray:
    kind, *arguments = LAWS[family](eta, *further)
    if method == "logpdf" and isinstance(kind, stats.rv_discrete):
        method = "logpmf"
    return getattr(kind, method)(at, *arguments)


def _drawn(family: str, further: Any, rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    kind, *arguments = LAWS[family](eta, *further)
    return kind.rvs(*arguments, random_state=rng)


def plain(family: str, *values: float, **settings: Any) -> Design:
    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        y = _drawn(family, np.log(values), rng, eta)
        return Sample({"y": y}, partial(law, family, "logpdf", y), np.log(values))

    return Design(family, draw, **settings)


def censored(family: str, value: float, side: str, limit: float, **settings: Any) -> Design:
    """At a `limit` on one side, or in intervals of that width, of which the first starts at 0."""

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        y = _drawn(family, [np.log(value)], rng, eta)
        low = limit * (y // limit) if side == "interval" else np.full(len(y), limit)
        hidden = {"left": y < limit, "right": y > limit, "interval": y > 0}[side]

        def log_likelihood(*at: np.ndarray) -> np.ndarray:
            if side == "interval":
                return np.log(law(family, "sf", low, *at) - law(family, "sf", low + limit, *at))
            tail = law(family, "logcdf" if side == "left" else "logsf", limit, *at)
            return np.where(hidden, tail, law(family, "logpdf", y, *at))

        columns = {"y": np.where(hidden, low, y), "status": np.where(hidden, side, "none")}
        return Sample(columns | {"upper": low + limit}, log_likelihood, [np.log(value)])

    left = "censored(y, upper, status)" if side == "interval" else "censored(y, status)"
    return Design(family, draw, left=left, **settings)


def binomial(trials: int, **settings: Any) -> Design:
    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        n = rng.integers(trials // 2, trials + 1, len(eta))
        y = rng.binomial(n, expit(eta))
        return Sample({"y": y, "n": n}, lambda eta, _: stats.binom.logpmf(y, n, expit(eta)))

    return Design("binomial", draw, left="p(y, n)", **settings)


def beta_binomial(trials: int, kappa: float, **settings: Any) -> Design:
    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        n = rng.integers(trials // 2, trials + 1, len(eta))
        y = rng.binomial(n, _drawn("beta", [np.log(kappa)], rng, eta))

        def log_likelihood(eta: np.ndarray, further: np.ndarray) -> np.ndarray:
            return stats.betabinom.logpmf(y, n, *LAWS["beta"](eta, *further)[1:])

        return Sample({"y": y, "n": n}, log_likelihood, [np.log(kappa)])

    return Design("beta_binomial", draw, left="p(y, n)", **settings)


def ordered_beta(lower: float, upper: float, kappa: float, **settings: Any) -> Design:
    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        latent = eta + rng.logistic(size=len(eta))
        inside = (lower < latent) & (latent < upper)
        y = np.where(inside, _drawn("beta", [np.log(kappa)], rng, eta), latent > lower)

        def log_likelihood(eta: np.ndarray, further: np.ndarray) -> np.ndarray:
            zero, one = expit(further[1] - eta), expit(eta - further[2])
            between = np.log(1 - zero - one) + law("beta", "logpdf", y, eta, further[:1])
            return np.where(inside, between, np.log(np.where(y == 0, zero, one)))

        return Sample({"y": y}, log_likelihood, [np.log(kappa), lower, upper])

    return Design("ordered_beta", draw, **settings)


def known_errors(**settings: Any) -> Design:
    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        error = rng.uniform(0.2, 0.8, len(eta))
        y = rng.normal(eta, error)
        return Sample({"y": y, "error": error}, lambda eta, _: stats.norm.logpdf(y, eta, error))

    return Design("gaussian", draw, left="se(y, error)", **settings)


def proportional_hazards(
    baseline: Callable[[np.ndarray], np.ndarray], latest_entry: float = 0.0, **settings: Any
) -> Design:
    """The cumulative hazard is `baseline` times exp(-predictor). Follow-up ends by time 1."""
    times = np.linspace(0, 1, 4001) ** 3

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        entry = rng.uniform(0, latest_entry, len(eta))
        end = rng.uniform((1 + entry) / 2, 1)
        y = np.interp(baseline(entry) + rng.exponential(np.exp(eta)), baseline(times), times)
        return Sample({"entry": entry, "y": np.minimum(y, end), "event": y < end}, None)

    left = "Surv(entry, y, event)" if latest_entry else "Surv(y, event)"
    return Design("royston_parmar", draw, left=left, **settings)


def two_part(family: str, psi: float, *values: float, **settings: Any) -> Design:
    rest = family.split("_")[-1]

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        y = _drawn(rest, np.log(values), rng, eta) * (rng.random(len(eta)) < psi)

        def log_likelihood(eta: np.ndarray, further: np.ndarray) -> np.ndarray:
            share, own = expit(further[0]), law(rest, "logpdf", y, eta, further[1:])
            zero = 1 - share + (0 if "hurdle" in family else share * np.exp(own))
            return np.where(y == 0, np.log(zero), np.log(share) + own)

        return Sample({"y": y}, log_likelihood, [logit(psi), *np.log(values)])

    return Design(family, draw, **settings)


def ordinal(cutpoints: np.ndarray, *, declared: bool = False, **settings: Any) -> Design:
    """With `declared`, classes that no row has stay in the model."""

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        y = np.searchsorted(cutpoints, eta + rng.logistic(size=len(eta)))
        seen, codes = np.unique(y, return_inverse=True)
        first = cutpoints[seen[:-1]]

        def log_likelihood(eta: np.ndarray, log_gaps: np.ndarray) -> np.ndarray:
            ends = np.r_[-np.inf, first[0], first[0] + np.cumsum(np.exp(log_gaps)), np.inf]
            return np.log(expit(ends[codes + 1] - eta) - expit(ends[codes] - eta))

        column = pd.Categorical(y, range(len(cutpoints) + 1), ordered=True) if declared else y
        return Sample({"y": column}, log_likelihood, np.log(np.diff(first)))

    return Design("ordinal", draw, **settings)


def ranks(levels: int, **settings: Any) -> Design:
    """An ordinal response that is cut at its own quantiles, so that every class has rows."""

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        state = rng.bit_generator.state
        latent = eta + rng.logistic(size=len(eta))
        rng.bit_generator.state = state
        return ordinal(np.quantile(latent, np.arange(1, levels) / levels)).draw(rng, eta)

    return Design("ordinal", draw, **settings)


def categorical(*levels: float, **settings: Any) -> Design:
    """The predictor is the second class's logit. The inputs do not move those of later classes."""

    def draw(rng: np.random.Generator, eta: np.ndarray) -> Sample:
        logits = np.column_stack([0 * eta, eta, np.tile(levels, (len(eta), 1))])
        y = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
        design = _inputs(len(eta))

        def log_likelihood(eta: np.ndarray, further: np.ndarray) -> np.ndarray:
            logits = np.column_stack([0 * eta, eta, design @ further.reshape(len(NAMES), -1)])
            return log_softmax(logits, axis=1)[np.arange(len(y)), y]

        return Sample({"y": y}, log_likelihood, np.outer(EFFECTS == 0, levels).ravel())

    return Design("categorical", draw, **settings)


DESIGNS = {
    "gaussian, 30 rows": plain("gaussian", 1, rows=30),
    "gaussian, units of 1e9": plain("gaussian", 1e9, level=1e12, effect=1e9),
    "gaussian, 95% left-censored": censored("gaussian", 1, "left", 1.7, rows=600),
    "gaussian, 12 groups": plain("gaussian", 1, rows=60, groups=12),
    "gaussian, 40 known errors": known_errors(rows=40, groups=40),
    "student, 3 degrees of freedom": plain("student", 1, 1),
    "student, nearly normal": plain("student", 1e-6, 50, effect=1e-6),
    "lognormal, sigma 3": plain("lognormal", 3, level=12),
    "lognormal, 90% right-censored": censored("lognormal", 1, "right", 0.2, rows=600),
    "gamma, shape 0.3": plain("gamma", 0.3, level=-9),
    "gamma, shape 100,000": plain("gamma", 1e5, level=4, effect=0.01),
    "weibull, shape 20": plain("weibull", 20, level=6, effect=0.1),
    "weibull, intervals from 0": censored("weibull", 1.5, "interval", 0.5),
    "weibull, 98% right-censored": censored("weibull", 1, "right", 0.015, rows=1500),
    "weibull, 95% right-censored, 20 groups": censored(
        "weibull", 1, "right", 0.04, rows=600, groups=20
    ),
    "royston_parmar, a plateau": proportional_hazards(lambda t: -np.expm1(-10 * t) / 2, rows=400),
    "royston_parmar, a bathtub with delayed entry": proportional_hazards(
        lambda t: t**0.5 + 3 * t**6, 0.5, rows=400
    ),
    "royston_parmar, 95% censored, 20 groups": proportional_hazards(
        lambda t: 0.05 * t, rows=600, groups=20
    ),
    "beta, precision 3": plain("beta", 3),
    "beta, shares of 0.1%": plain("beta", 1e5, level=-7),
    "ordered_beta, both ends": ordered_beta(-1.5, 2, 5),
    "ordered_beta, 50% zeros and few 1s": ordered_beta(-2, 2, 30, level=-2),
    "poisson, mean 0.2": plain("poisson", level=-1.5),
    "poisson, mean 100,000": plain("poisson", level=11.7),
    "poisson, 20 groups": plain("poisson", groups=20),
    "negbinomial, dispersion 5": plain("negbinomial", 5, level=2),
    "negbinomial, dispersion 0.001": plain("negbinomial", 1e-3, level=9),
    "zero_inflated_poisson, 30% added": two_part("zero_inflated_poisson", 0.7, level=1),
    "zero_inflated_poisson, 80% added": two_part("zero_inflated_poisson", 0.2, level=4),
    "zero_inflated_negbinomial, 30% added": two_part(
        "zero_inflated_negbinomial", 0.7, 0.5, level=2
    ),
    "hurdle_gamma, 70% zeros": two_part("hurdle_gamma", 0.3, 2, level=7),
    "hurdle_lognormal, 10% zeros": two_part("hurdle_lognormal", 0.9, 2, level=7),
    "binomial, 8 rows": binomial(1000, level=-3, rows=8),
    "binomial, 10 million trials": binomial(10_000_000, level=-1),
    "binomial, 1 in 100,000": binomial(100_000, level=-11.5),
    "beta_binomial, 10 trials": beta_binomial(10, 3, level=-1),
    "beta_binomial, a million trials": beta_binomial(1_000_000, 5000, level=-5),
    "bernoulli, even": plain("bernoulli"),
    "bernoulli, 2% events": plain("bernoulli", level=-3.9, rows=1500),
    "bernoulli, 20 groups": plain("bernoulli", groups=20),
    "categorical, 4 classes": categorical(0, -1),
    "ordinal, 5 skewed levels": ordinal(np.array([1.0, 1.7, 2.4, 3.2]), declared=True, effect=2),
    "ordinal, 50 levels in 75 rows": ranks(50, rows=75, effect=3),
    "ordinal, 41 levels, some empty": ordinal(
        np.linspace(-6, 6, 40), declared=True, rows=75, effect=3
    ),
}


def _inputs(rows: int) -> np.ndarray:
    """The columns of `NAMES`. They are the same in every table."""
    rng, row = np.random.default_rng(0), np.arange(rows)
    normal = [rng.permutation(stats.norm.ppf((row + 0.5) / rows)) for _ in range(2)]
    return np.column_stack([np.ones(rows), *normal, row % 2, row // 2 % 2])


def _truth(design: Design) -> np.ndarray:
    return design.effect * EFFECTS + design.level * (EFFECTS == 0)


def maximum_likelihood(design: Design, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and their standard errors. Quadrature integrates group effects out."""
    inputs, truth, count = _inputs(design.rows), _truth(design), len(NAMES)

    def loss(point: np.ndarray) -> float:
        eta = inputs @ (truth + design.effect * point[:count])
        further = sample.further + point[count : count + len(sample.further)]
        if not design.groups:
            return -sample.log_likelihood(eta, further).sum()
        effects = design.effect * (0.5 + point[-1]) * _NODES[:, None]
        by_row = sample.log_likelihood(eta + effects, further)
        by_group = by_row.reshape(len(_NODES), design.groups, -1).sum(axis=2)
        return -logsumexp(by_group, axis=0, b=_NODE_WEIGHTS[:, None]).sum()

    start = np.zeros(count + len(sample.further) + bool(design.groups))
    with np.errstate(all="ignore"):
        point = optimize.minimize(loss, start, jac="3-point", options={"gtol": 1e-3}).x
        covariance = np.linalg.pinv(approx_hess(point, loss, 1e-3), hermitian=True)
    return truth + design.effect * point[:count], design.effect * np.diag(covariance)[:count] ** 0.5


def _beside_cox(fit: ps.Fit, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Minus the log hazard ratios: the fit's, Cox's, and Cox's standard errors."""
    draws = -np.log(fit.to_arviz()["posterior"]["hazard_ratio"].values.reshape(-1, len(NAMES) - 1))
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    r_hat = fit.coefficients()["r_hat"].filter(like="hazard_ratio").to_numpy()
    found = {"mean": draws.mean(0), "sd": draws.std(0), "lower": lower, "upper": upper}
    cox = PHReg(table["y"], table[NAMES[1:]], table["event"], table["entry"]).fit()
    lines = pd.DataFrame(found | {"r_hat": r_hat}, NAMES[1:]).reindex(NAMES)
    return lines, np.append(np.nan, -cox.params), np.append(np.nan, cox.bse)


def compared(design: Design, seed: list[int], **options: Any) -> pd.DataFrame:
    """A line for each coefficient of one table. Cutpoints and baselines have no intercept."""
    rng, inputs, truth = np.random.default_rng(seed), _inputs(design.rows), _truth(design)
    table = pd.DataFrame(inputs[:, 1:], columns=NAMES[1:])
    eta, formula = inputs @ truth, f"{design.left} ~ {' + '.join(table)}"
    if design.groups:
        table["group"] = np.arange(design.rows) * design.groups // design.rows
        eta += rng.normal(0, 0.5 * design.effect, design.groups)[table["group"]]
        formula += " + (1 | group)"
    sample = design.draw(rng, eta)
    table = table.assign(**sample.columns)
    fit = ps.fit(table, formula=formula, family=design.family, progress=False, **options)
    suffix = "[1]" * (design.family == "categorical")
    if sample.log_likelihood is None:
        found, estimate, se = _beside_cox(fit, table)
    else:
        found = fit.coefficients(0.95).reindex([name + suffix for name in NAMES]).set_axis(NAMES)
        estimate, se = maximum_likelihood(design, sample)
    lines = pd.DataFrame(
        {
            "covered": found["lower"].le(truth) & found["upper"].ge(truth),
            "ml_covered": np.abs(estimate - truth) <= stats.norm.ppf(0.975) * se,
            "shift": (found["mean"] - estimate) / se,
            "sd_ratio": found["sd"] / se,
            "r_hat": found["r_hat"],
        }
    )
    first = int(design.family in ("ordinal", "royston_parmar"))
    return lines.iloc[first:].round(3).reset_index(names="coefficient")


def summary(results: pd.DataFrame, by: str) -> pd.DataFrame:
    """A shift is a design's mean estimate less maximum likelihood's, in its standard errors.

    The table has the largest of a slope and of an intercept.
    """
    groups = results.groupby(by, sort=False)
    table = groups[["covered", "ml_covered", "sd_ratio", "r_hat"]].mean()
    shifts = results.groupby(["family", "design", "coefficient"])["shift"].mean()
    is_intercept = shifts.index.get_level_values("coefficient") == NAMES[0]
    for name, kept in (("slope_shift", ~is_intercept), ("intercept_shift", is_intercept)):
        table[name] = shifts[kept].groupby(by).agg(lambda x: max(x, key=abs))
    return table.assign(intervals=groups.size())


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--tables", type=int, default=50, help="for each family")
    parser.add_argument("--designs", nargs="+", default=[""], help="the starts of their names")
    arguments = parser.parse_args(argv)
    names = [name for name in DESIGNS if name.startswith(tuple(arguments.designs))]
    tables, options = arguments.tables, CHAINS
    if arguments.quick:
        names, tables, options = names[:1], 1, CHAINS | {"draws": 50}

    def run(design: str, table: int) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore"):
            return compared(DESIGNS[design], [table, *design.encode()], **options)

    designs = Counter(design.family for design in DESIGNS.values())
    cases = (
        {"design": name, "table": k}
        for name in names
        for k in range(math.ceil(tables / designs[DESIGNS[name].family]))
    )
    results = harness.run_cases(harness.out_folder(arguments) / "families.csv", cases, run)
    results["family"] = [DESIGNS[name].family for name in results["design"]]
    for by in ("design", "family"):
        print(summary(results, by).round(3).to_string())


if __name__ == "__main__":
    main()
