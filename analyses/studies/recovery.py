"""The default fit on models (8) and (9): the inputs that it selects, and its 95% intervals."""

import warnings
from functools import partial

import pp_stonet as ps
from analyses import harness
from analyses.simulated import TRUE_INPUTS, simulate


def run(model: int, seed: int, posterior: bool, quick: bool) -> dict[str, float]:
    table, truth = simulate(model, seed, rows=1500)
    options = {**(harness.QUICK_FIT if quick else {}), **({} if posterior else {"draws": 0})}
    fit = ps.fit(table[:500], "y", progress=False, **options)
    test = table[500:]
    found = {"exact": float(fit.selected == TRUE_INPUTS)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Eve's law under-covers")
        for method in ("eve", "posterior") if posterior else ("eve",):
            for of, values in (("observation", test["y"]), ("mean", truth[500:])):
                intervals = fit.predict(test, 0.95, of=of, method=method)
                found[f"{method}_{of}"] = harness.coverage(intervals, values)
                found[f"{method}_{of}_width"] = harness.width(intervals)
    return found


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, default=20)
    parser.add_argument(
        "--posteriors",
        type=int,
        default=5,
        help="how many of them also run the chains, which the selection and Eve's law do not use",
    )
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    seeds = range(1 if quick else arguments.data_sets)
    cases = [
        {"model": model, "seed": seed, "posterior": seed < arguments.posteriors}
        for seed in seeds
        for model in (8, 9)
    ]
    table = harness.run_cases(folder / "recovery.csv", cases, partial(run, quick=quick))
    print(harness.mean_and_se(table, ["model"], list(table.columns[3:])))


if __name__ == "__main__":
    main()
