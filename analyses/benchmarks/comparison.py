"""Keep each test row's scores, and compare methods on the rows and splits that they share."""

from pathlib import Path

import numpy as np
import pandas as pd

from analyses.benchmarks.contestants import US


def save_rows(folder: Path, case: tuple[str, int, str], rows: pd.Index, scores: dict) -> None:
    """Keep the scores of a (table, split, method). `rows` are places in the whole table."""
    file = _rows_file(folder, *case)
    file.parent.mkdir(exist_ok=True)
    singles = {name: np.asarray(values, np.float32) for name, values in scores.items()}
    np.savez_compressed(file, row=rows.to_numpy(np.int32), **singles)


def gather(folder: Path, pattern: str, cases: list[tuple[str, int]]) -> pd.DataFrame:
    """The results of every method that has been run on these (table, split), ours first."""
    files = sorted(folder.glob(pattern), key=lambda file: (US not in file.name, file.name))
    if not files:
        return pd.DataFrame()
    wanted = pd.DataFrame(cases, columns=["table", "split"])
    return wanted.merge(pd.concat(map(pd.read_csv, files)), on=["table", "split"])


def paired(differences: pd.Series) -> dict[str, float]:
    """The mean of differences indexed by (split, row), and two standard errors.

    `se_rows` takes the fits as given, and counts a row that several splits test as one cluster.
    `se_splits` also sees how fits vary, but rests on few splits, and those overlap.
    """
    mean = differences.mean(skipna=False)
    sums = (differences - mean).groupby("row").sum(skipna=False)
    return {
        "difference": mean,
        "se_rows": sums.std() * np.sqrt(len(sums)) / len(differences),
        "se_splits": differences.groupby("split").mean().sem(),
    }


def against_us(folder: Path, results: pd.DataFrame) -> str:
    """Each peer's scores less ours, with paired standard errors."""
    ours = results.loc[results["method"] == US, ["table", "split"]]
    shared = results[results["method"] != US].merge(ours)
    # The rows' scores are not committed, so only cases that were run in this folder have them.
    shared = shared.loc[
        [
            all(_rows_file(folder, run.table, run.split, m).exists() for m in (run.method, US))
            for run in shared.itertuples()
        ]
    ]
    lines = {}
    for (table, method), runs in shared.groupby(["table", "method"], sort=False):
        theirs, own = (_load_rows(folder, table, runs["split"], name) for name in (method, US))
        cell = "{difference:+.3g} ({se_rows:.2g}; {se_splits:.2g})"
        lines[table, method] = {"splits": len(runs)} | {
            score: cell.format(**paired(theirs[score] - own[score])).replace("nan", "-")
            for score in theirs.columns
        }
    if not lines:
        return "No peer has been run in this folder on the same splits as ours."
    return (
        "A peer's score less ours, so positive favours us "
        "(standard error paired over test rows; over splits)\n"
        + pd.DataFrame.from_dict(lines, orient="index").to_string(na_rep="")
    )


def published_ratios(results: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """For each table, our mean interval score over the best peer's, on the splits both ran."""
    ours = results.loc[results["method"] == US, ["table", "split", "interval_score"]]
    both = published.merge(ours.rename(columns={"interval_score": "ours"}), on=["table", "split"])
    means = both.groupby(["table", "method"], as_index=False).agg(
        splits=("split", "size"), theirs=("interval_score", "mean"), ours=("ours", "mean")
    )
    means["ratio"] = means["ours"] / means["theirs"]
    return means.sort_values("ratio").groupby("table").tail(1).set_index("table")


def against_published(results: pd.DataFrame, file: Path) -> str:
    ratios = published_ratios(results, pd.read_csv(file))
    if ratios.empty:
        return f"{file} has none of the tables and splits that {US} has been run on."
    return (
        f"Our interval score over the best peer's in {file.name}\n"
        f"{ratios.to_string(float_format='{:.4g}'.format)}\n"
        f"Geometric mean over {len(ratios)} tables: {np.exp(np.log(ratios['ratio']).mean()):.3f}"
    )


def _rows_file(folder: Path, table: str, split: int, method: str) -> Path:
    return folder / "rows" / f"{method}-{table}-{split}.npz"


def _load_rows(folder: Path, table: str, splits: pd.Series, method: str) -> pd.DataFrame:
    parts = {}
    for split in splits:
        with np.load(_rows_file(folder, table, split, method)) as arrays:
            parts[split] = pd.DataFrame(dict(arrays)).set_index("row").astype(float)
    return pd.concat(parts, names=["split"])
