"""The conditional moment test (Newey, 1985; Tauchen, 1985), with a posterior for the estimate.

Under the model, T = sum of z[i] r[i] has mean 0 and a known variance V, for residuals r and any
features z of the inputs. The statistic is T's posterior mean. By the law of total variance, its

    variance = V - the posterior variance of T.

So the test allows for all that was fitted, be it coefficients, a net or group effects, and needs no
leave-one-out weights. On rows that the posterior never saw, the two variances add.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.linalg import orth

from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.residuals import Residuals

# A check fails if its p-value, times the number of tests that it made, is below LEVEL; and if the
# departure's root mean square is LEAST_SIZE standard deviations, as many rows show any flaw.
LEVEL, LEAST_SIZE = 0.01, 0.1
_LEAST_NEW = 0.1  # of a feature's norm, beside the columns that are known
# A posterior variance has a Monte Carlo error. This share of it is therefore not subtracted, and a
# direction in which the fit leaves less than _LEAST_LEFT of V is not tested.
_DOUBT, _LEAST_LEFT = 0.1, 0.15
MOST_NAMED = 5


class Score(NamedTuple):
    key: Any  # what was tested
    p_value: float
    size: float
    residuals: Any = None  # those that were tested

    @property
    def fails(self) -> bool:
        return self.p_value < LEVEL and self.size > LEAST_SIZE


def strongest(
    evidence: Evidence,
    sets: Sequence[Residuals],
    features: Mapping[Any, np.ndarray],
    known: np.ndarray,
    further_tests: int = 0,
) -> list[Score]:
    """The blocks of `features` that fail, or else the nearest to it; beside the columns `known`.

    Each is tested beside those that failed before it, so an input that only follows one is cleared.
    """
    waiting, failed = dict(features), list[Score]()
    tests = len(sets) * len(features) + further_tests
    while waiting and len(failed) < MOST_NAMED:
        found = [x for residuals in sets for x in scores(evidence, residuals, waiting, known)]
        adjusted = [(x._replace(p_value=min(tests * x.p_value, 1.0)), x) for x in found]
        adjusted.sort(key=lambda pair: (not pair[0].fails, pair[1].p_value, -pair[1].size))
        if not (adjusted and adjusted[0][0].fails):
            return failed or [pair[0] for pair in adjusted[:1]]
        failed.append(adjusted[0][0])
        known = np.column_stack([known, waiting.pop(failed[-1].key)])
    return failed


def scores(
    evidence: Evidence, residuals: Residuals, features: Mapping[Any, np.ndarray], known: np.ndarray
) -> list[Score]:
    """A test of each block (row, feature) that the fit has not already taken up."""
    root = np.sqrt(residuals.variance + 1e-9 * residuals.variance.mean())[:, None]
    basis = orth(known * root, 1e-6) if known.size else known
    blocks = {key: _new_directions(x * root, basis) / root for key, x in features.items()}
    totals = residuals.values @ np.column_stack(list(blocks.values())).astype("f")
    squares = np.einsum("dr,dr->r", residuals.values, residuals.values) / len(totals)
    found, start = [], 0
    for key, block in blocks.items():
        own, start = totals[:, start : start + block.shape[1]].astype(float), start + block.shape[1]
        seen = block.T @ (block * (squares * evidence.repeats)[:, None])
        statistic, count = _statistic(own, seen, held_out=evidence.held_out)
        if count:
            size = np.sqrt(
                max(statistic - count, 0) * evidence.repeats.mean() / residuals.information
            )
            found.append(
                Score(key, float(scipy.stats.chi2.sf(statistic, count)), float(size), residuals)
            )
    return found


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal columns for what a block adds to an orthonormal basis."""
    block = block / np.maximum(np.linalg.norm(block, axis=0), 1e-30)
    block = block - basis @ (basis.T @ block)
    squares, axes = np.linalg.eigh(block.T @ block)
    new = squares > _LEAST_NEW**2
    return block @ axes[:, new] / np.sqrt(squares[new])


def _statistic(totals: np.ndarray, seen: np.ndarray, *, held_out: bool) -> tuple[float, int]:
    """The chi-square and its degrees of freedom, for draws of T whose V is the identity.

    `seen` is V from the squared residuals (White, 1980). In each direction the larger of the two
    counts, so that neither a rare event nor noise that the model gets wrong can raise an alarm.
    """
    mean = totals.mean(axis=0)
    taken = (totals - mean).T @ (totals - mean) / len(totals) * (-1 if held_out else 1)
    left, axes = np.linalg.eigh(np.eye(len(mean)) - taken)
    tested = left > _LEAST_LEFT
    whitening = axes[:, tested] / np.sqrt(left[tested] + _DOUBT * (1 - left[tested]).clip(0))
    ratios, turned = np.linalg.eigh(whitening.T @ (seen - taken) @ whitening)
    return float(((mean @ whitening @ turned) ** 2 / np.maximum(ratios, 1)).sum()), int(
        tested.sum()
    )
