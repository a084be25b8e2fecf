"""Random intercepts beside a StoNet: `fit_model` against plain NUTS on the same model.

A difference is given in Monte Carlo standard errors of the two runs together.
"""

import time
from functools import partial

import jax
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_median

from analyses import harness
from models import random_intercepts as example

# Rows, clinics, the true spread, and NUTS's draws in each of its chains, after as many for warm-up.
DESIGNS = {
    "usual": (600, 25, 0.5, 400),
    "few": (600, 8, 0.1, 400),
    "large": (50_000, 500, 0.5, 100),
    "large_direct": (50_000, 500, 0.5, 100),
}


def by_nuts(rows: dict, draws: int, chains: int, direct: bool) -> dict[str, np.ndarray]:
    # Without latent noise, as in our own chains.
    quiet = numpyro.handlers.condition(example.model, {"f_z1": np.zeros((len(rows["y"]), 8))})
    kernel = NUTS(quiet, max_tree_depth=8, init_strategy=init_to_median)
    mcmc = MCMC(
        kernel,
        num_warmup=draws,
        num_samples=draws,
        num_chains=chains,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), **rows, **example.arguments(rows), direct=direct)
    return jax.device_get(mcmc.get_samples(group_by_chain=True))


def moments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, the standard deviation, and the Monte Carlo variance of the mean."""
    effective = np.clip(effective_sample_size(draws), 1, draws.shape[0] * draws.shape[1])
    return draws.mean((0, 1)), draws.std((0, 1)), draws.var((0, 1)) / effective


def run(design: str, quick: bool) -> dict[str, float]:
    count, clinics, spread, draws = (100, 4, 0.5, 10) if quick else DESIGNS[design]
    rows = example.simulate(np.random.default_rng(7), count, clinics, spread)[0]
    start, direct = time.process_time(), design.endswith("direct")
    fit = example.fit(
        rows, direct, progress=False, **({"penalty": 0.01, "draws": 30} if quick else {})
    )
    middle = time.process_time()
    theirs = by_nuts(rows, draws, 1 if count > 10_000 else 2, direct)
    found = {"cpu_seconds": middle - start, "nuts_cpu_seconds": time.process_time() - middle}
    ours = fit.to_arviz()["posterior"]
    for name in ("spread", "effect"):
        (mean, sd, error), (mean_nuts, sd_nuts, error_nuts) = map(
            moments, (ours[name].values, theirs[name])
        )
        found[f"{name}_difference"] = np.sqrt(
            np.mean((mean - mean_nuts) ** 2 / (error + error_nuts))
        )
        found[f"{name}_sd_ratio"] = np.mean(sd / sd_nuts)
    return found | {"spread": ours["spread"].values.mean(), "nuts_spread": theirs["spread"].mean()}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    arguments = parser.parse_args(argv)
    cases = [{"design": name} for name in arguments.designs[: 1 if arguments.quick else None]]
    file = harness.out_folder(arguments) / "intercepts.csv"
    print(harness.run_cases(file, cases, partial(run, quick=arguments.quick)).T.to_string())


if __name__ == "__main__":
    main()
