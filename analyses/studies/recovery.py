"""The default fit on models (8) and (9) and on noise: what it selects, and its 95% intervals."""

import warnings
from functools import partial

import pp_stonet as ps
from analyses import harness
from analyses.simulated import TRUE_INPUTS, simulate

NOISE = 0  # model (8)'s inputs and noise, without its signal


def run(model: int, seed: int, quick: bool) -> dict[str, float]:
    table, truth = simulate(model or 8, seed, rows=1500)
    if model == NOISE:
        table["y"], truth = table["y"] - truth, 0 * truth
    fit = ps.fit(table[:500], "y", progress=False, **(harness.QUICK_FIT if quick else {}))
    test, true = table[500:], [] if model == NOISE else TRUE_INPUTS
    relevant = fit.importance()["prob_relevant"]
    found = {"exact": float(fit.selected == true), "least_true": relevant[true].min()}
    found["most_false"] = relevant.drop(true).max()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Eve's law under-covers")
        for method in ("eve", "posterior"):
            for of, values in (("observation", test["y"]), ("mean", truth[500:])):
                intervals = fit.predict(test, 0.95, of=of, method=method)
                found[f"{method}_{of}"] = harness.coverage(intervals, values)
                found[f"{method}_{of}_width"] = harness.width(intervals)
    return found


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, default=20)
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    seeds = range(1 if quick else arguments.data_sets)
    cases = [{"model": model, "seed": seed} for seed in seeds for model in (8, 9, NOISE)]
    table = harness.run_cases(folder / "recovery.csv", cases, partial(run, quick=quick))
    print(harness.mean_and_se(table, ["model"], list(table.columns[2:])))


if __name__ == "__main__":
    main()
