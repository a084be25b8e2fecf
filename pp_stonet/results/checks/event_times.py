"""Residuals of event times that are weighted by a function g of time (Lin and Spiekerman, 1996).

With S a row's survival function, t its time and F = 1 - S, the martingale transform

    r = event g(t) S(t) - integral from 0 to t of g dF

has mean 0, and variance the integral of g² S dF. The weight S is Peto's. With it the integral is an
average over the row's replicates, so it needs no formula for any family, stratum or late entry.
"""

from typing import Self

import numpy as np

from pp_stonet.model.censored import EXACT
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.residuals import Residuals
from pp_stonet.runtime.rows import CENSORING

_PERIODS, _LEAST_EVENTS = 24, 10


class EventTimes:
    """Follow-up in periods with equally many events. A function of time has a value for each."""

    def __init__(self, evidence: Evidence, events: np.ndarray) -> None:
        found, y = evidence.thinned, evidence.y
        assert found.cdf is not None
        shares = np.arange(1, _PERIODS) / _PERIODS
        edges = np.unique(np.quantile(y[events], shares, method="inverted_cdf"))
        self.edges = edges[edges < y[events].max()]  # the end of each period but the last
        self.count, self.events = len(self.edges) + 1, events
        self.period = np.searchsorted(self.edges, y)
        self.observed = events * (1 - found.cdf)
        # The period of each replicate (draw, row), or one more if it comes after the row's time.
        self._drawn = np.where(
            found.replicate <= y, np.searchsorted(self.edges, found.replicate), self.count
        )
        cells = self._drawn + (self.count + 1) * np.arange(len(y))
        counts = np.bincount(cells.ravel(), minlength=len(y) * (self.count + 1))
        self.mass = counts.reshape(len(y), -1)[:, :-1] / len(cells)  # (row, period): dF
        self.variance = self.mass * (1 - self.mass.cumsum(axis=1) + self.mass / 2)  # S dF
        # Each row's cumulative hazard in each period, scaled to the events that the period has.
        whole = -np.log(np.maximum(1 - found.cdf.mean(axis=0), 0.5 / len(cells)))[:, None]
        so_far = -np.log(np.maximum(1 - self.mass.cumsum(axis=1), 0.5 / len(cells)))
        reached = np.arange(self.count) >= self.period[:, None]
        hazards = np.diff(np.where(reached, whole, np.minimum(so_far, whole)), prepend=0)
        self._seen = np.bincount(self.period, events, self.count)
        self._expected = hazards * self._seen / np.maximum(hazards.sum(axis=0), 1e-30)

    @classmethod
    def of(cls, evidence: Evidence) -> Self | None:
        """None unless the response is written as `Surv`, and has events enough."""
        if evidence.outline is None or not evidence.fitted.description.has_event_times:
            return None
        events = evidence.rows[CENSORING] == EXACT
        enough = (1 / evidence.repeats[events]).sum() >= _LEAST_EVENTS
        return cls(evidence, events) if enough and np.ptp(evidence.y[events]) > 0 else None

    def polynomials(self, degree: int) -> np.ndarray:
        """(degree, period): in the periods' ranks, and orthonormal to each other and a constant."""
        share = self.variance.sum(axis=0) + 1e-9
        root = np.sqrt(share / share.sum())[:, None]
        powers = np.vander(np.linspace(-1, 1, self.count), min(degree + 1, self.count), True)
        return (np.linalg.qr(powers * root)[0] / root).T[1:]

    def residuals(self, g: np.ndarray) -> Residuals:
        """Their variance includes that of one replicate, as their posterior variance does."""
        values = self.observed * g[self.period] - np.append(g, 0)[self._drawn]
        variance = (self.variance + self.mass) @ g**2 - (self.mass @ g) ** 2
        return Residuals(values.astype("f"), variance, float(self.events.sum()))

    def excess(self, Z: np.ndarray, g: np.ndarray) -> np.ndarray:
        """The sum of g Z (row, feature) over the events, less what the rows at risk would give."""
        return (self.events * g[self.period] - self._expected @ g) @ Z

    def information(self, Z: np.ndarray, g: np.ndarray) -> np.ndarray:
        """The sum over the events of g times the covariance of Z among the rows at risk."""
        sums = self._expected.T @ Z
        between = sums.T * (g / np.maximum(self._seen, 1)) @ sums
        return Z.T * (self._expected @ g) @ Z - between

    def by_period(self, z: np.ndarray) -> np.ndarray:
        """The sum of z times the weighted events that are seen in each period."""
        return np.bincount(self.period, z * self.observed.mean(axis=0), self.count)
