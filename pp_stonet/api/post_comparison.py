"""A trained network beside its post-StoNet, on held-out rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pp_stonet.results.fitted import Fit
from pp_stonet.results.held_out import require_unseen
from pp_stonet.results.post_codec import PostCodec, as_matrix, as_vector
from pp_stonet.results.scores import class_scores, interval_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Comparison:
    """`scores` has the rows "before" (if there is a base) and "after"."""

    scores: pd.DataFrame
    predictions: pd.DataFrame  # the post-StoNet's
    probabilities: dict[str, np.ndarray]  # by row of `scores`; empty for a regression
    codes: np.ndarray

    def __repr__(self) -> str:
        return self.scores.to_string(float_format="{:.4g}".format, na_rep="")

    def plot(self) -> "Figure":
        """The reliability diagrams."""
        from pp_stonet.report.reliability import reliability_figure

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

    Classes get accuracy, log loss, Brier score, ECE and the ECE's noise floor. Numbers get the root
    mean square error, and the coverage, width and interval score of `fit.predict`'s intervals.
    """
    codec = post_codec(fit)
    if not codec.width and base is None:
        features, base = None, features
    rows = codec.encode(features, observed=True, y=y, base=base)[0]
    codes = rows["y"]
    if not len(codes):
        raise ValueError("There are no rows to score. Pass at least one.")
    require_unseen(fit._contents, rows)
    predictions = fit.predict(features, level, method=method, base=base)
    named: dict[str, np.ndarray] = {}
    scores: dict[str, dict[str, float]] = {}
    if classes := codec.target.classes:
        if base is not None:
            named["before"] = softmax(codec.logits(base), axis=1)
        after = predictions[[f"mean[{label}]" for label in classes]].to_numpy()
        named["after"] = after / after.sum(axis=1, keepdims=True)
        scores = {name: class_scores(values, codes) for name, values in named.items()}
    else:
        truth = as_vector(y).to_numpy(float)
        mean, lower, upper = predictions[["mean", "lower", "upper"]].to_numpy().T
        if base is not None:
            scores["before"] = {"rmse": _rmse(as_matrix("base", base)[:, 0], truth)}
        scores["after"] = {
            "rmse": _rmse(mean, truth),
            "coverage": float(np.mean((lower <= truth) & (truth <= upper))),
            "width": float(np.mean(upper - lower)),
            "interval_score": float(interval_scores(lower, upper, truth, level).mean()),
        }
    return Comparison(pd.DataFrame.from_dict(scores, "index"), predictions, named, codes)


def post_codec(fit: Fit) -> PostCodec:
    codec = getattr(fit, "_codec", None)
    if not isinstance(codec, PostCodec):
        raise TypeError("This is not a post-StoNet. Pass a fit from post_stonet or calibrate.")
    return codec


def _rmse(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))
