"""Whether the family fits: the randomised PIT, the share of zeros, and the dispersion."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import chi2, kstest

from pp_stonet.encoding.outputs import both_classes
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.intervals.scores import cells_of, class_scores
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.posterior.pointwise import Pointwise, randomised_pit
from pp_stonet.runtime.rows import Values

FIGURES = ("pit_distance", "zeros_observed", "zeros_expected", "dispersion_ratio", "loo_ece")
# A check fails if chance would not explain the misfit (p < 0.001), and it is also of this size.
_Z, _P = 3.3, 0.001
_PIT_DISTANCE, _ZEROS, _DISPERSION, _ECE = 0.05, 0.02, 0.2, 0.05
_LEAST_DRAWS = 100  # for importance weights


def family_figures(
    found: Pointwise, y: np.ndarray, target: TargetEncoder, weights: np.ndarray | None, design: Any
) -> Values:
    """`weights` (draw, row) leave each row out. Without them there is no check.

    `design` holds any columns of a formula's coefficients.
    """
    figures: Values = dict.fromkeys(FIGURES) | {"misfits": []}
    if weights is None or len(y) < MIN_ROWS or not np.isfinite(found.mean).all():
        return figures
    if len(weights) < _LEAST_DRAWS and np.ptp(weights) > 0:
        return figures

    def expected(values: np.ndarray) -> np.ndarray:
        return np.einsum("dr,dr...->r...", weights, values)

    misfits = figures["misfits"]
    if target.classes is not None:
        means = found.mean if found.mean.ndim == 3 else both_classes(found.mean)
        scores = class_scores(expected(means), y.astype(int), False, cells_of(means))
        misfits += ["classes"] * bool(scores["ece"] > 2 * scores["ece_floor"] + _ECE)
        return figures | {"loo_ece": scores["ece"]}
    if target.support in ("count", "successes"):
        mean = expected(found.replicate)
        variance = np.maximum(expected((found.replicate - mean) ** 2), 1 / len(weights))
        squares = (y - mean) ** 2 / variance
        ratio = figures["dispersion_ratio"] = float(squares.mean())
        if abs(ratio - 1) > max(_DISPERSION, _Z * squares.std() / np.sqrt(len(y))):
            misfits.append("overdispersed" if ratio > 1 else "underdispersed")
    if target.support in ("count", "successes", "nonnegative"):
        chance = expected(found.replicate == 0)
        figures |= {
            "zeros_observed": float(np.mean(y == 0)),
            "zeros_expected": float(chance.mean()),
        }
        error = np.sqrt(chance @ (1 - chance)) / len(y)
        misfits += ["zeros"] * bool(np.mean(y == 0) - chance.mean() > max(_ZEROS, _Z * error))
        if design is not None and found.gate is not None and _zeros_differ(y == 0, chance, design):
            misfits.append("zeros_by_terms")
    if (pit := randomised_pit(found, y, weights)) is not None:
        tests = [kstest(column, "uniform") for column in pit.reshape(len(y), -1).T]
        worst = max(tests, key=lambda test: test.statistic)
        figures["pit_distance"] = float(worst.statistic)
        misfits += ["shape"] * bool(worst.statistic > _PIT_DISTANCE and worst.pvalue < _P)
    return figures


def _zeros_differ(zero: np.ndarray, chance: np.ndarray, design: np.ndarray) -> bool:
    """A score test of the zeros' residuals on the columns."""
    root = np.sqrt(np.maximum(chance * (1 - chance), _ZEROS**2))
    weighted = design * root[:, None]
    fitted = weighted @ np.linalg.lstsq(weighted, (zero - chance) / root)[0]
    return chi2.sf(fitted @ fitted, design.shape[1]) < _P and np.std(fitted * root) > _ZEROS


def misfit_caution(figures: Mapping[str, Any], advice: Mapping[str, str], check: str) -> str | None:
    if not (misfits := figures.get("misfits")):
        return None
    texts = {
        "overdispersed": "its variance is {dispersion_ratio:.2f} times what the fit expects",
        "zeros": "{zeros_observed:.0%} of it is 0 where the fit expects {zeros_expected:.0%}",
        "zeros_by_terms": "its share of zeros depends on the terms, which do not move psi",
        "shape": "its randomised PIT is {pit_distance:.2f} from uniform",
        "classes": "the classes' probabilities have a calibration error of {loo_ece:.2f}",
    }
    texts["underdispersed"] = texts["overdispersed"]
    found = "; ".join(texts[name].format(**figures) for name in misfits)
    remedy = next((advice[name] for name in misfits if name in advice), check)
    return f"The model does not fit the response of left-out rows: {found}. {remedy}"
