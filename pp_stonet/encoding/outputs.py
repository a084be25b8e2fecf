"""Label array results with the user's names and put them in the user's units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model.censored import EXACT
from pp_stonet.runtime.rows import CENSORING, JACOBIAN, Rows, count_rows


def in_units(values: np.ndarray, target: TargetEncoder) -> np.ndarray:
    """Standardised responses in the target's units, in double precision."""
    return target.centres + target.scales * np.asarray(values, float)


def has_density(rows: Rows, target: TargetEncoder) -> np.ndarray:
    """By row. One that is censored, or a hurdle's 0, has a probability, which no unit changes."""
    if target.support == "nonnegative":
        return rows["y"] > 0
    return rows[CENSORING] == EXACT if CENSORING in rows else np.ones(count_rows(rows), bool)


def log_density_in_units(values: np.ndarray, target: TargetEncoder, rows: Rows) -> np.ndarray:
    """The log density (..., row) of the target's column, from that of the encoded response."""
    jacobian = rows.get(JACOBIAN, 0.0)
    if not (finite := np.isfinite(jacobian)).all():
        raise ValueError(
            f"{target.name} has no finite slope in data row {np.argmin(finite) + 1}, so its column "
            f"has no density there. For that of {target.name} itself, pass its values as y."
        )
    gain = jacobian - np.log(target.scales).sum() * has_density(rows, target)
    return np.asarray(values, float) + gain


def both_classes(probability: np.ndarray) -> np.ndarray:
    """The probabilities of two classes, on a new last axis, from that of the second."""
    return np.stack([1 - probability, probability], axis=-1)


def interval_frame(interval: Interval, target: TargetEncoder, index: pd.Index) -> pd.DataFrame:
    """The table that `Fit.predict` returns."""
    require_finite(interval, index)
    mean, median, lower, upper = (in_units(values, target) for values in interval)
    if target.classes is not None:
        if mean.ndim == 1:
            mean = both_classes(mean)
            lower, upper = np.stack([1 - upper, lower], 1), np.stack([1 - lower, upper], 1)
        labels = pd.Index(target.classes)[mean.argmax(axis=1)].to_numpy()
        columns = _by_label({"mean": mean, "lower": lower, "upper": upper}, target.classes)
        return pd.DataFrame({"label": labels, **columns}, index=index)
    columns = {"mean": mean, "median": median, "lower": lower, "upper": upper}
    if mean.ndim > 1:
        width = int(np.prod(mean.shape[1:]))
        flat = {name: values.reshape(len(index), width) for name, values in columns.items()}
        columns = _by_label(flat, target.labels or range(width))
    return pd.DataFrame(columns, index=index)


def frame_by_row(index: pd.Index, within: pd.Index, **columns: np.ndarray) -> pd.DataFrame:
    """Arrays (row, value) as a table with a line for each row and each value `within` it."""
    lines = pd.MultiIndex.from_product([index.to_flat_index(), within], names=["row", within.name])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, lines)


def require_finite(values: Sequence[np.ndarray], index: pd.Index) -> None:
    """Raise rather than return a NaN. Each array has the row as its first axis."""
    for array in values:
        bad = ~np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        if bad.any():
            raise ValueError(
                f"The model gives no finite result for row {index[np.argmax(bad)]!r}. "
                "Check that its inputs are of the size of the training rows'."
            )


def _by_label(columns: dict[str, np.ndarray], labels: Sequence[object]) -> dict[str, np.ndarray]:
    return {
        f"{name}[{label}]": values[:, k]
        for k, label in enumerate(labels)
        for name, values in columns.items()
    }


def suffixes(table: pd.DataFrame) -> list[str]:
    """What follows "mean" in a table's columns: "", or "[c]" for each class or target."""
    return [name.removeprefix("mean") for name in table.columns if name.startswith("mean")]
