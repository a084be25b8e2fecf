"""The default fit beside LightGBM and logistic regression on tables of classes.

mice_protein is split by mouse, in the test and in every method's tuning. Its standard errors
over rows count a mouse as one cluster.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks import comparison, contestants
from analyses.benchmarks.contestants import US
from analyses.peers import classifiers
from analyses.peers.encoding import fit_encoder
from pp_stonet.intervals.scores import class_scores

TABLES = ["adult", "covertype_50k", "mice_protein"]
METHODS = [US, "lightgbm", "logistic"]
_ROWS_IN_GROUP = {"mice_protein": 15}

# Inputs to probabilities, with a column for each label.
Predict = Callable[[pd.DataFrame], pd.DataFrame]


def split_groups(
    table: pd.DataFrame, groups: np.ndarray, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows: a fifth of the groups is the test, with its share of each class."""
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
    train, test = next(folds.split(table, table.iloc[:, -1], groups))
    return table.iloc[train], table.iloc[test]


def fit_ours(train: pd.DataFrame, groups: np.ndarray | None, quick: bool) -> tuple[Predict, dict]:
    target = train.columns[-1]
    options = {**(harness.QUICK_FIT if quick else {}), "family": None}
    if groups is not None:
        options["groups"] = groups
    if train[target].nunique() > 2:
        options["family"] = "categorical"  # or classes written as numbers would be a regression
    fit = ps.fit(train, target, progress=False, **options)

    def predict(inputs: pd.DataFrame) -> pd.DataFrame:
        found = fit.predict(inputs)
        return pd.DataFrame({label: found[f"mean[{label}]"] for label in train[target].unique()})

    return predict, contestants.verdict(fit.diagnostics)


def fit_peer(method: str, train: pd.DataFrame, groups: np.ndarray | None) -> tuple[Predict, dict]:
    encoder = fit_encoder(train.iloc[:, :-1])
    X, y = encoder.transform(train.iloc[:, :-1]), train.iloc[:, -1].to_numpy()
    # Four folds, so that each holds a mouse of every class.
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = list(kind(4, shuffle=True, random_state=0).split(X, y, groups))
    model = getattr(classifiers, method)(X, y, folds)

    def predict(inputs: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(model.predict_proba(encoder.transform(inputs)), columns=model.classes_)

    return predict, {}


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__, data=True)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=[US, "logistic"])
    parser.add_argument("--splits", nargs="+", type=int, default=[0])
    arguments = parser.parse_args(argv)
    folder = harness.out_folder(arguments) / "classes"
    folder.mkdir(exist_ok=True)

    def run(table: str, split: int, method: str) -> dict[str, Any]:
        frame, size = contestants.read(arguments.data, table, method), _ROWS_IN_GROUP.get(table)
        if size:
            train, test = split_groups(frame, frame.index.to_numpy() // size, split)
        else:
            train, test = harness.split(frame, split)
        groups = train.index.to_numpy() // size if size else None
        seconds: dict[str, float] = {}
        with harness.timed(seconds, "fit"):
            if method == US:
                predict, notes = fit_ours(train, groups, arguments.quick)
            else:
                predict, notes = fit_peer(method, train, groups)
        with harness.timed(seconds, "predict"):
            found = predict(test.iloc[:, :-1])
        found = found.reindex(columns=frame.iloc[:, -1].unique(), fill_value=0.0)
        probabilities, codes = found.to_numpy(float), found.columns.get_indexer(test.iloc[:, -1])
        own = probabilities[np.arange(len(test)), codes]
        scores = pd.DataFrame(
            {
                "log_loss": -np.log(np.maximum(own, 1e-30)),
                "error_rate": probabilities.argmax(axis=1) != codes,
            }
        )
        by_unit = scores.groupby(test.index.to_numpy() // (size or 1)).mean()
        comparison.save_rows(folder, (table, split, method), by_unit.index, dict(by_unit))
        return class_scores(probabilities, codes) | seconds | notes

    tables = arguments.tables or (["covertype_50k"] if arguments.quick else TABLES)
    cases = [(table, split) for table in tables for split in arguments.splits]
    for method in arguments.methods:
        own = [{"table": table, "split": split, "method": method} for table, split in cases]
        harness.run_cases(folder / f"scores_{method}.csv", own, run)
    results = comparison.gather(folder, "scores_*.csv", cases)
    if results.empty:
        raise SystemExit("There are no results for these tables and splits. Name some --methods.")
    print(results.to_string(index=False, float_format="{:.4g}".format, na_rep=""), end="\n\n")
    print(comparison.against_us(folder, results))


if __name__ == "__main__":
    main()
