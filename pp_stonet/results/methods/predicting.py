"""What a fit says of new rows."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.encoding.outputs import interval_frame, require_finite
from pp_stonet.intervals.conformal import likeliest
from pp_stonet.results import predictions
from pp_stonet.results.conformal import CONFORMAL_GROUP, Conformal
from pp_stonet.results.quantiles import quantile_table
from pp_stonet.results.survival import survival_table
from pp_stonet.spec.fitted_model import FittedModel


class Predicting:
    _fitted: FittedModel

    def predict(
        self,
        new: Any,
        level: float = 0.9,
        of: str = "observation",
        method: str = "posterior",
        *,
        fixed: Mapping[str, Any] | None = None,
        group_effects: str | None = None,
        **given: Any,
    ) -> pd.DataFrame:
        """Predictions with intervals, on `new`'s index and in the target's units.

        Args:
            new: A table or its path, or for a model of your own a dict of arrays.
            level: The probability that an interval should cover.
            of: "observation" for a new response, "mean" for E[y | x], "link" for the linear
                predictor, a parameter of the family such as "sigma", or in a model of your own the
                name of a site that has a row axis.
            method: "posterior"; "eve" for the paper's Eve's-law formula; or "conformal", on the
                fit that `conformalize` returns.
            fixed: For a model of your own, changes to its fixed arguments. A larger count of
                groups draws the new groups from the population.
            group_effects: In place of each row's own groups, "zero" takes the typical group, whose
                effects are 0, and "average" the whole population of groups.
            **given: `offset=` or `exposure=`, if the fit has one that is not a column of `new`,
                and `base=` for a fit from `ps.post_stonet`. `na_values=` adds to the fit's codes
                for a missing cell.

        Returns:
            The columns mean, median, lower and upper, or mean[t] and so on for each target t. For
            classes, unless `of` is "link", label, and mean[c], lower[c] and upper[c] for the
            probability of each class c. Under a log link, a new group has no posterior mean, so
            its mean is the posterior median of the population's mean.

        Examples:
            >>> list(fit.predict(test, level=0.8))
            ['mean', 'median', 'lower', 'upper']
        """
        level, target = checks.level(level), predictions.quantity_of(self._fitted, of).units
        checks.one_of("method", method, ("posterior", "eve", "conformal"))
        if method != "posterior" and (fixed or group_effects):
            raise ValueError(f'{"fixed" if fixed else "group_effects"}= needs method="posterior".')
        fitted, averaged = self._fitted.with_fixed(fixed), group_effects == "average"
        rows, index = predictions.new_rows(fitted, new, group_effects, given)
        if method == "conformal":
            return interval_frame(self._conformal.interval(rows, level, of), target, index)
        table = predictions.interval_table(fitted, rows, index, level, of, method, averaged)
        if method == "eve" and (of != "observation" or target.classes):
            warnings.warn(
                "Eve's law under-covers the mean (and so class probabilities), often by half: it "
                "treats each neuron's inputs and the network's structure as known. "
                'Use method="posterior".',
                stacklevel=2,
            )
        return table

    def predict_set(
        self, new: Any, level: float = 0.9, method: str | None = None, **given: Any
    ) -> pd.Series:
        """Labels among which the true one is, with probability `level`.

        By "posterior" they are the fewest classes with that much probability. By "conformal", the
        default on a conformalized fit, they carry the finite-sample guarantee.

        Returns:
            A set of labels for each row.

        Examples:
            >>> high = ps.fit(train[["bmi", "bp"]], train["target"] > 140, hidden=())
            >>> sorted(high.predict_set(test, level=0.999).iloc[0])
            [False, True]
        """
        fitted, level, target = self._fitted, checks.level(level), self._fitted.target
        if target.classes is None:
            raise ValueError(f"{target.name!r} has no classes. For intervals, use predict.")
        if method is None:
            method = "conformal" if CONFORMAL_GROUP in fitted.tree.children else "posterior"
        checks.one_of("method", method, ("posterior", "conformal"))
        choose = self._conformal.members if method == "conformal" else likeliest
        rows, index = fitted.encode(new, **given)
        probabilities = predictions.probabilities(fitted, rows)
        require_finite([probabilities], index)
        sets = [set(compress(target.classes, row)) for row in choose(probabilities, level)]
        return pd.Series(sets, index, object, target.name)

    def predict_draws(
        self,
        new: Any,
        of: str = "observation",
        *,
        fixed: Mapping[str, Any] | None = None,
        group_effects: str | None = None,
        **given: Any,
    ) -> xr.DataArray:
        """Posterior draws, joint across rows. The arguments are `predict`'s.

        Returns:
            An array (chain, draw, row). For classes, "observation" gives labels, and "mean"
            probabilities along a further axis "class".

        Examples:
            >>> fit.predict_draws(test, of="mean").dims
            ('chain', 'draw', 'row')
        """
        fitted = self._fitted.with_fixed(fixed)
        rows, index = predictions.new_rows(fitted, new, group_effects, given)
        return predictions.draws(fitted, rows, index, of, group_effects == "average")

    def log_likelihood(
        self, new: Any, y: Any = None, *, fixed: Mapping[str, Any] | None = None, **given: Any
    ) -> xr.DataArray:
        """log p(y | x) at each draw. `new` holds the target, unless it is given as `y`.

        Returns:
            An array (chain, draw, row) of log densities in the target's units. Row latents are
            integrated out, and the attribute "monte_carlo_error" then gives an entry's error.

        Examples:
            >>> fit.log_likelihood(test).sum("row").dims
            ('chain', 'draw')
        """
        fitted = self._fitted.with_fixed(fixed)
        return predictions.log_likelihood(fitted, *fitted.encode(new, True, y, **given))

    def quantiles(
        self,
        new: Any,
        quantiles: Any,
        level: float = 0.9,
        *,
        group_effects: str | None = None,
        **given: Any,
    ) -> pd.DataFrame:
        """Quantiles of the response with their intervals, as for a centile chart.

        Each posterior draw has its own quantiles, whereas `predict` gives those of all draws
        together. `quantiles` lie between 0 and 1, and the other arguments are `predict`'s.

        Returns:
            The columns mean, lower and upper, by row and quantile.

        Examples:
            >>> fit.quantiles(test[:2], [0.03, 0.5, 0.97]).shape
            (6, 3)
        """
        fitted, level = self._fitted, checks.level(level)
        rows, index = predictions.new_rows(fitted, new, group_effects, given)
        return quantile_table(fitted, rows, index, quantiles, level)

    def survival(
        self,
        new: Any,
        times: Any,
        level: float = 0.9,
        *,
        group_effects: str | None = None,
        **given: Any,
    ) -> pd.DataFrame:
        """The probability that a continuous response, such as a time to an event, exceeds `times`.

        The other arguments are `predict`'s. A time beyond the follow-up gets a warning.

        Returns:
            The columns mean, lower and upper, by row and time.

        Examples:
            >>> fit.survival(test[:3], times=[100, 200]).shape
            (6, 3)
        """
        fitted, level = self._fitted, checks.level(level)
        rows, index = predictions.new_rows(fitted, new, group_effects, given)
        return survival_table(fitted, rows, index, times, level, group_effects == "average")

    @cached_property
    def _conformal(self) -> Conformal:
        return Conformal(self._fitted)
