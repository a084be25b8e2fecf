"""A trained network beside its post-StoNet, on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import softmax

from pp_stonet.intervals.scores import class_scores, interval_terms
from pp_stonet.post.arrays import as_matrix, as_vector
from pp_stonet.post.description import post_description
from pp_stonet.report.accuracy import reliability_figure
from pp_stonet.results.conformal import require_unseen
from pp_stonet.results.fit import Fit, model_of


@dataclass(frozen=True, repr=False)
class Comparison:
    """`scores` has the rows "before" (if there is a base) and "after"."""

    scores: pd.DataFrame
    predictions: pd.DataFrame  # the post-StoNet's
    probabilities: dict[str, np.ndarray]  # by row of `scores`; empty for a regression
    codes: np.ndarray

    def __repr__(self) -> str:
        return self.scores.to_string(float_format="{:.4g}".format, na_rep="")

    def plot(self) -> Figure:
        """The reliability diagrams."""
        if not self.probabilities:
            raise ValueError("A reliability diagram needs classes. For numbers, read .scores.")
        return reliability_figure(self.probabilities, self.codes)


def before_after(
    fit: Fit,
    features: Any,
    y: Any,
    base: Any = None,
    *,
    level: float = 0.9,
    method: str = "posterior",
) -> Comparison:
    """Score the network and `fit`, its post-StoNet, on rows that neither was fitted to.

    Returns:
        A `Comparison`. Classes get accuracy, log loss, Brier score, ECE and the ECE's noise floor.
        Numbers get the RMSE, and the coverage, width and score of `fit.predict`'s intervals.

    Examples:
        >>> rmse = ps.before_after(post, test[["bp"]], test["target"], 6 * test["bmi"]).scores.rmse
        >>> print(rmse["after"] < rmse["before"])
        True
    """
    read = post_description(fit)
    if not read.width and base is None:
        features, base = None, features
    rows = read.encode(features, observed=True, y=y, base=base)[0]
    codes = rows["y"]
    if not len(codes):
        raise ValueError("There are no rows to score. Pass at least one.")
    require_unseen(model_of(fit), rows)
    predictions = fit.predict(features, level, method=method, base=base)
    named: dict[str, np.ndarray] = {}
    scores: dict[str, dict[str, float]] = {}
    if classes := read.target.classes:
        if base is not None:
            named["before"] = softmax(read.logits(base), axis=1)
        after = predictions[[f"mean[{label}]" for label in classes]].to_numpy()
        named["after"] = after / after.sum(axis=1, keepdims=True)
        scores = {name: class_scores(values, codes) for name, values in named.items()}
    else:
        truth = as_vector(y).to_numpy(float)
        if base is not None:
            scores["before"] = {
                "rmse": np.mean((as_matrix("base", base)[:, 0] - truth) ** 2) ** 0.5
            }
        terms = interval_terms(predictions, "", truth, level)
        scores["after"] = {"rmse": terms.pop("rmse").mean() ** 0.5}
        scores["after"] |= {name: values.mean() for name, values in terms.items()}
    return Comparison(pd.DataFrame.from_dict(scores, "index"), predictions, named, codes)
