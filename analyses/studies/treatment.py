"""The partially linear model of models/: how often its 95% interval covers the true effect."""

from functools import partial

import numpy as np

from analyses import harness
from models import partially_linear

# Lambda only sets where the chains start, so the search for it is skipped.
OPTIONS = {"penalty": 0.005, "chains": 2, "progress": False}


def run(seed: int, quick: bool) -> dict[str, float]:
    rows, truth = partially_linear.simulate(np.random.default_rng([7, seed]))
    fit = partially_linear.fit(rows, **OPTIONS, draws=50 if quick else 250)
    lower, median, upper = np.quantile(fit.to_arviz()["posterior"]["effect"], [0.025, 0.5, 0.975])
    design = np.column_stack([rows["t"], rows["X"], np.ones(len(rows["t"]))])
    return {
        "covered": float(lower < truth < upper),
        "error": median - truth,
        "width": upper - lower,
        "least_squares_error": np.linalg.lstsq(design, rows["y"])[0][0] - truth,
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    arguments = parser.parse_args(argv)
    cases = [{"seed": seed} for seed in range(1 if arguments.quick else arguments.data_sets)]
    file = harness.out_folder(arguments) / "treatment.csv"
    table = harness.run_cases(file, cases, partial(run, quick=arguments.quick))
    print(harness.mean_and_se(table.assign(all=""), ["all"], list(table.columns[1:])))


if __name__ == "__main__":
    main()
