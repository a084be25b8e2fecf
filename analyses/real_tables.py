"""The default fit on real tables: its 90% intervals on a held-out fifth of the rows."""

import pandas as pd

import pp_stonet as ps
from analyses import harness

LEVEL = 0.9


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument(
        "--tables",
        nargs="+",
        default=["wine_red", "concrete"],
        help="NAME for each NAME.csv.gz in --data, whose last column is the target",
    )
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick

    def run(table: str, split: int) -> dict[str, float]:
        train, test = harness.split(pd.read_csv(arguments.data / f"{table}.csv.gz"), split)
        target = train.columns[-1]
        fit = ps.fit(train, target, progress=False, **(harness.QUICK_FIT if quick else {}))
        intervals = fit.predict(test, LEVEL)
        return {
            "coverage": harness.coverage(intervals, test[target]),
            "width": harness.width(intervals),
            "interval_score": harness.interval_score(intervals, test[target], LEVEL),
            "rmse": harness.rmse(intervals, test[target]),
            "rhat": fit.diagnostics["rhat_predictions"],
        }

    cases = [{"table": name, "split": s} for name in arguments.tables for s in arguments.splits]
    table = harness.run_cases(folder / "real_tables.csv", cases[: 1 if quick else None], run)
    print(harness.mean_and_se(table, ["table"], list(table.columns[2:])))


if __name__ == "__main__":
    main()
