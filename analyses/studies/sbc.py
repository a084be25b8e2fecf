"""Simulation-based calibration of the whole pipeline: the trainer's start, then the chains.

Parameters are drawn from a model's own prior, data from the parameters, and the data are fitted by
`ps.fit_model`. If the draws are from the posterior, the true value's rank among them is uniform.
Only quantities that survive a swap of hidden units are ranked.

The prior "default" is the whole model that `ps.fit` gives a small table, and the sampler "auto" is
its route. Only the scaling of the target is left out. The other priors are on a 2-3-1 network.
"latents" is "ard" with learnt latent noise, and with an error in each input.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure
from numpyro import handlers
from scipy import stats

import pp_stonet as ps
from analyses import harness
from pp_stonet import registry
from pp_stonet.results.fit import model_of

ROWS = 32
PROBES = np.array([[0.0, 0.0], [1.0, -1.0], [3.0, 3.0]])  # the last is outside the data
QUANTITIES = ["sigma", "mean_at_centre", "mean_at_edge", "mean_outside", "log_likelihood"]
# The draws are thinned to this many, since correlated ones push the ranks to the ends.
KEPT = 19
_BINS = 10
_SIMULATED = 20_000  # draws of the latents, which the true mean and likelihood average over
_DATA_SETS = {"auto": 200, "langevin": 150, "nuts": 30}


@cache
def default_model() -> Callable[..., None]:
    values = np.random.default_rng(0).standard_normal((ROWS, 3))
    return ps.Model(values[:, :2], values[:, 2]).numpyro()[0]


def model(X, prior, y=None):
    if prior == "default":
        default_model()(X=X, y=y)
        return
    latents = prior == "latents"
    noise, prior = ("learn", "ard") if latents else (0.0, prior)
    net = ps.stonet("f", inputs=2, hidden=(3,), noise=noise, prior=prior)
    sigma = numpyro.sample("sigma", dist.LogNormal(-0.5, 0.4))
    with numpyro.plate("row", len(X)):
        if latents:
            X = numpyro.sample("true", dist.Normal(X, 0.3).to_event(1))
        numpyro.sample("y", dist.Normal(net(X), sigma), obs=y)


@partial(jax.jit, static_argnums=0)
def _from_prior(prior: str, key: jax.Array, X: jax.Array) -> tuple[jax.Array, ...]:
    """NumPyro alone runs the model here, so the truth owes nothing to the code under test."""
    trace = handlers.trace(handlers.seed(model, key)).get_trace(X, prior)
    fn, y = trace["y"]["fn"], trace["y"]["value"]
    mean, densities = fn.mean, fn.log_prob(y)
    if prior == "latents":
        shared = {k: x["value"] for k, x in trace.items() if k not in ("y", "true", "f_z1")}

        def again(key: jax.Array) -> tuple[jax.Array, jax.Array]:
            given = handlers.substitute(handlers.seed(model, key), shared)
            fn = handlers.trace(given).get_trace(X, prior)["y"]["fn"]
            return fn.mean, fn.log_prob(y)

        means, each = jax.vmap(again)(jax.random.split(jax.random.fold_in(key, 1), _SIMULATED))
        mean, densities = means.mean(axis=0), jax.nn.logsumexp(each, axis=0) - np.log(_SIMULATED)
    return trace["sigma"]["value"], mean, y, densities


def ranks(sampler: str, prior: str, draws: int, seed: int, **options: Any) -> dict[str, float]:
    """For one simulated data set, how many of the kept draws lie below each true value."""
    X = np.random.default_rng(seed).standard_normal((ROWS, 2))
    default_model()  # made here, where no handler would record its sites
    simulated = _from_prior(prior, jax.random.key(seed), np.vstack([X, PROBES]))
    sigma, mean, y, densities = jax.device_get(simulated)
    rows = {"X": X, "y": y[:ROWS]}
    truth = [np.log(sigma), *mean[ROWS:], densities[:ROWS].sum()]
    settings = {"penalty": 0.01, "chains": 2, "progress": False, **options}
    # Fits with a bad verdict stay in: dropping them would hide what the study is looking for.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fit = ps.fit_model(
            model, rows, {"prior": prior}, sampler=sampler, draws=draws, seed=seed, **settings
        )
        found = np.dstack(
            [
                model_of(fit).tree["unconstrained_posterior"]["sigma"].values,
                fit.predict_draws({"X": PROBES}, of="mean").values,
                fit.log_likelihood(rows).values.sum(axis=-1),
            ]
        ).reshape(-1, len(QUANTITIES))
    kept = found[np.linspace(0, len(found) - 1, KEPT).astype(int)]
    return dict(zip(QUANTITIES, (kept < truth).sum(axis=0), strict=True)) | {
        "rhat": fit.diagnostics["rhat_predictions"],
        "trusted": fit.diagnostics["trusted"],
    }


def ranks_if_finite(**case: Any) -> dict[str, float]:
    """The priors' tails now and then give data on which the fit diverges, and says so."""
    try:
        return ranks(**case)
    except ValueError as error:
        if not isinstance(error.__cause__, FloatingPointError):
            raise
        return dict.fromkeys([*QUANTITIES, "rhat"], np.nan) | {"trusted": False}


def uniformity(found: Any) -> dict[str, float]:
    """Neyman's smooth test that ranks are uniform on 0..KEPT, in its first two components.

    Each is standard normal for uniform ranks. `shift` is positive if the draws are too low, and
    `spread` if they are too narrow. `in_90` is the share of truths inside the draws' range.
    """
    found = np.asarray(found, int)
    centred = np.arange(KEPT + 1) - KEPT / 2
    shift, spread = (
        stats.zscore(centred**power)[found].sum() / np.sqrt(len(found)) for power in (1, 2)
    )
    return {
        "shift": shift,
        "spread": spread,
        "p_value": stats.chi2.sf(shift**2 + spread**2, 2),
        "in_90": np.mean((found > 0) & (found < KEPT)),
    }


def plot(table: pd.DataFrame, file: Path) -> None:
    samplers = table.groupby("sampler", sort=False)
    figure = Figure(figsize=(12, 0.6 + 2.2 * len(samplers)), layout="constrained")
    grid = figure.subplots(len(samplers), len(QUANTITIES), sharex=True, sharey="row", squeeze=False)
    for axes, (sampler, runs) in zip(grid, samplers, strict=True):
        axes[0].set_ylabel(f"{sampler}: data sets")
        for axis, name in zip(axes, QUANTITIES, strict=True):
            axis.axhspan(*stats.binom.interval(0.99, len(runs), 1 / _BINS), color="0.88", zorder=0)
            axis.hist(runs[name], np.linspace(-0.5, KEPT + 0.5, _BINS + 1), rwidth=0.9)
            axis.set_title(f"{name}, p = {uniformity(runs[name])['p_value']:.2g}", size=10)
    figure.supxlabel(f"Rank of the truth among {KEPT} draws (grey: 99% range for one bar)", size=10)
    figure.savefig(file, dpi=110)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, help=f"default: {_DATA_SETS}")
    parser.add_argument("--draws", type=int, default=150)
    parser.add_argument(
        "--prior", choices=["default", "latents", *registry.PRIORS], default="default"
    )
    parser.add_argument("--samplers", nargs="+", choices=list(_DATA_SETS), default=["auto"])
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    prior, samplers = ("laplace", ["langevin"]) if quick else (arguments.prior, arguments.samplers)
    cases = [
        {"sampler": sampler, "prior": prior, "draws": arguments.draws, "seed": seed}
        for sampler in samplers
        for seed in range(arguments.data_sets or (3 if quick else _DATA_SETS[sampler]))
    ]
    table = harness.run_cases(folder / "sbc.csv", cases, ranks_if_finite)
    print(f"{table['sigma'].isna().sum()} of {len(table)} fits diverged, and have no ranks")
    table = table.dropna()
    samplers = table.groupby("sampler", sort=False)
    tests = {(s, name): uniformity(runs[name]) for s, runs in samplers for name in QUANTITIES}
    print(pd.DataFrame.from_dict(tests, orient="index").to_string(float_format="{:.3g}".format))
    print(harness.mean_and_se(table, ["sampler"], ["rhat", "trusted"]))
    plot(table, folder / f"sbc_{prior}.png")


if __name__ == "__main__":
    main()
