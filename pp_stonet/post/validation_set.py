"""Read a validation set: find the task, match labels to the base's columns, learn the scales."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from pp_stonet.encoding.scaling import is_constant, moments
from pp_stonet.encoding.target import TargetEncoder, learn_target
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.limits import MAX_CLASSES, MIN_ROWS
from pp_stonet.post.arrays import as_matrix, as_vector, same_length
from pp_stonet.post.description import PostDescription
from pp_stonet.post.logits import are_probabilities, rough_temperature
from pp_stonet.runtime.rows import Values

# With this many rows a class, one that has none was left out rather than missed by chance.
_ROWS_A_CLASS = 10
_RULED_OUT = -1e4  # a tempered logit
# Of the target's standard deviation: a smaller error is lost beside the base in single precision.
_LEAST_ERROR = 1e-4


class Validation(NamedTuple):
    description: PostDescription
    rows: Values
    index: pd.Index
    inputs: tuple[str, ...]


def read_validation(
    features: Any, y: Any, base: Any, classes: Any, categorical: bool | None
) -> Validation:
    """Encode the rows. `categorical` says whether `y` holds classes, or is None to find out."""
    if features is None and base is None:
        raise ValueError("Pass the network's features, or its outputs as base=, or both.")
    matrix = None if features is None else as_matrix("features", features)
    scores = None if base is None else as_matrix("base", base)
    responses = as_vector(y)
    same_length(features=matrix, y=responses, base=scores)
    if len(responses) < MIN_ROWS:
        raise ValueError(f"Too few rows: {len(responses)}, and a fit needs {MIN_ROWS}.")
    if classes is not None or (scores is not None and scores.shape[1] > 1):
        if categorical is False:
            raise ValueError(
                'classes, and a base with several columns, need family="categorical". For a '
                "regression, pass one prediction for each row."
            )
        categorical = True
    target, cautions = _target(responses, base, scores, classes, categorical)
    width = 0 if matrix is None else matrix.shape[1]
    read = PostDescription(target=target, width=width, names=_names(features))
    if scores is not None and target.classes is None:
        # In units of the base's error, the priors suit a good network as well as a poor one.
        error = np.sqrt(np.mean(((responses.to_numpy(float) - scores[:, 0]) / target.scale) ** 2))
        if error < _LEAST_ERROR:
            raise ValueError(
                "base equals y, to four digits. Pass rows that the network was not trained on."
            )
        read = replace(read, base="predictions", target=replace(target, scale=error * target.scale))
    elif scores is not None:
        read = replace(read, base="probabilities" if are_probabilities(scores) else "logits")
        guess = rough_temperature(read.logits(base), target.transform(responses))
        read = replace(read, temperature=guess)
    columns = read.unscaled(features, base)[0]
    scales = [(float(x[0]), 1.0) if is_constant(x) else moments(x) for x in columns.values()]
    centre, scale = zip(*scales, strict=True)
    read = replace(read, centre=centre, scales=scale)
    rows, index = read.encode(features, observed=True, y=y, base=base)
    if target.classes is not None:
        cautions += _check_classes(read, rows)
    return Validation(replace(read, notes=cautions), rows, index, tuple(columns))


def _names(features: Any) -> tuple[str, ...] | None:
    if not isinstance(features, pd.DataFrame) or isinstance(features.columns, pd.RangeIndex):
        return None
    names = tuple(map(str, features.columns))
    if len(set(names)) < len(names):
        raise ValueError("features has two columns of one name. Rename them, or pass an array.")
    return names


def _target(
    y: pd.Series, base: Any, scores: np.ndarray | None, classes: Any, categorical: bool | None
) -> tuple[TargetEncoder, list[str]]:
    name = "y" if y.name is None else str(y.name)
    if y.isna().any():
        raise ValueError(f"y is missing in row {int(np.argmax(y.isna()))}. Leave such rows out.")
    if classes is None:
        # A base of many columns may have more classes than rows, which learn_target would refuse.
        if scores is None or scores.shape[1] == 1:
            target, _, notes = learn_target(Column(name, y), categorical, True)
            if scores is None or target.classes is None:
                target.transform(y)  # refuses text that stands for a missing value
                if scores is None and categorical is None and target.classes is None:
                    _refuse_codes(y)
                return target, notes
        classes = _column_labels(y, base, max(scores.shape[1], 2))
    labels = pd.Index(classes)
    if not labels.is_unique or not 2 <= len(labels) <= MAX_CLASSES:
        raise ValueError(f"classes must list from 2 to {MAX_CLASSES:,} labels, each once.")
    return TargetEncoder(name, tuple(labels.tolist())), []


def _refuse_codes(y: pd.Series) -> None:
    """With no base to tell, the integers 0, 1, ... are more often classes than quantities."""
    values = np.unique(y)
    if len(values) <= len(y) / 2 and np.array_equal(values, np.arange(len(values))):
        raise ValueError(
            f"y holds the integers 0 to {len(values) - 1}, which may be classes or quantities. "
            "Say which, with family='categorical' or family='gaussian'."
        )


def _column_labels(y: pd.Series, base: Any, count: int) -> list[Any]:
    """The class that each of the base's columns stands for."""
    seen = y.drop_duplicates().tolist()
    if isinstance(base, pd.DataFrame) and base.shape[1] == count and set(seen) <= set(base.columns):
        return base.columns.tolist()
    if isinstance(y.dtype, pd.CategoricalDtype) and len(y.cat.categories) == count:
        return y.cat.categories.tolist()
    if y.dtype.kind != "b" and set(seen) <= set(range(count)):
        return list(range(count))
    if len(seen) == count and len(set(map(type, seen))) == 1:
        return sorted(seen)
    raise ValueError(
        f"base scores {count} classes, and y has {len(seen)} ({listing(seen)}). Pass classes=, "
        "the label of each of base's columns in order, or number the labels from 0."
    )


def _check_classes(read: PostDescription, rows: Values) -> list[str]:
    """Cautions about the labels. Rules classes that were left out of `rows` out of their logits."""
    labels = read.target.classes or ()
    counts = np.bincount(rows["y"], minlength=len(labels))
    absent = [label for label, count in zip(labels, counts, strict=True) if not count]
    if len(absent) == len(labels) - 1:
        raise ValueError("y holds one class only. Pass validation rows of at least two classes.")
    if read.base is None:
        if absent:
            raise ValueError(
                f"y has no row of the classes {listing(absent)}, so they cannot be learnt. "
                "Pass the network's logits as base=, or add such rows."
            )
        return []
    cautions = []
    right = int((rows["choice"] == rows["y"]).sum())
    by_chance = counts @ np.bincount(rows["choice"], minlength=len(labels)) / counts.sum() ** 2
    if right <= binom.ppf(0.95, counts.sum(), by_chance):
        cautions.append(
            f"base picks the right class in {right / counts.sum():.0%} of the rows, no clearly "
            f"better than chance. Check that its columns stand for {listing(labels)}, in that "
            "order; if not, pass classes=."
        )
    if absent:
        cautions.append(
            f"y has no row of the classes {listing(absent)}. They keep the network's scores, "
            "with the correction learnt on the other classes, and nothing checks the result."
        )
        if counts.sum() >= _ROWS_A_CLASS * len(labels):
            # The likelihood is then that of y given that it is a class that was kept. The plain
            # one would learn that the network is always wrong when it picks an absent class.
            rows["logits"][:, counts == 0] = _RULED_OUT * read.temperature
    return cautions
