"""Figure 3 of the StoNet paper: accuracy and input gradients along lambda, on CoverType.

The paper's size is `--table covertype.csv.gz --epochs 2000`, with the full UCI table saved under
a header row whose last column is the cover type.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pp_stonet as ps
from analyses import harness
from pp_stonet.report.path import draw_path

PENALTIES = (5e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)  # the paper's range
BATCH = 500
NAMED = 8


def plot(table: pd.DataFrame, importance: pd.DataFrame, file: Path) -> None:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    left.plot(-np.log(table["penalty"]), table["accuracy"], "o-")
    left.set(xlabel="$-\\log\\lambda$", ylabel="test accuracy")
    draw_path(right, importance, list(importance.iloc[len(table) // 2].nlargest(NAMED).index))
    right.set(xlabel="$-\\log\\lambda$", ylabel="root mean square gradient of the logits")
    figure.savefig(file, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument("--table", default="covertype_50k.csv.gz", help="a file in --data")
    parser.add_argument("--epochs", type=int, default=15, help="the paper has 2000")
    arguments = parser.parse_args(argv)
    folder, quick = harness.out_folder(arguments), arguments.quick
    whole = pd.read_csv(arguments.data / arguments.table, nrows=500 if quick else None)
    train, test = harness.split(whole, 0)
    target = whole.columns[-1]
    test = test[test[target].isin(train[target])]

    def run(rows: int, epochs: int, penalty: float) -> pd.DataFrame:
        steps = math.ceil(epochs * len(train) / BATCH)
        path = ps.path(
            train,
            target,
            test=test,
            penalties=[penalty],
            family="categorical",
            hidden=(8, 4) if quick else (1000, 500),
            trainer=ps.trainers.Lasso(steps=steps, batch=BATCH, rate=0.003),
            progress=False,
        )
        return path.held_out.join(path.importance.add_prefix("importance:")).reset_index(drop=True)

    cases = [
        {"rows": len(whole), "epochs": 1 if quick else arguments.epochs, "penalty": penalty}
        for penalty in PENALTIES[: 2 if quick else None]
    ]
    table = harness.run_cases(folder / "covertype.csv", cases, run)
    importance = table.set_index("penalty").filter(like="importance:")
    importance = importance.rename(columns=lambda name: name.removeprefix("importance:"))
    shown = table[["penalty", "accuracy", "weights_left"]].assign(
        inputs=(importance > 0).sum(axis=1).to_numpy(), first=importance.idxmax(axis=1).to_numpy()
    )
    print(shown.to_string(index=False))
    plot(table, importance, folder / "covertype.png")


if __name__ == "__main__":
    main()
