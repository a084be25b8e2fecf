"""Algorithm 1 at its defaults: the squared distance of its predictions from the true mean."""

from functools import partial

import pp_stonet as ps
from analyses import harness
from analyses.simulated import simulate


def run(model: int, seed: int, quick: bool) -> dict[str, float]:
    table, truth = simulate(model, seed, rows=1500)
    options = {"trainer": ps.trainers.IRO(iterations=10), "penalty": 0.1} if quick else {}
    fit = ps.fit(table[:500], "y", draws=0, progress=False, **{"trainer": "iro", **options})
    found = fit.predict(table[500:], 0.95, method="eve")
    return {
        "excess": harness.rmse(found, truth[500:]) ** 2,
        "coverage": harness.coverage(found, table["y"][500:]),
    }


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data-sets", type=int, default=10)
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    cases = [{"model": 8, "seed": seed} for seed in range(1 if quick else arguments.data_sets)]
    table = harness.run_cases(folder / "iro.csv", cases, partial(run, quick=quick))
    print(harness.mean_and_se(table, ["model"], ["excess", "coverage"]))


if __name__ == "__main__":
    main()
