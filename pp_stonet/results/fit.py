"""The result of fitting, as users see it. Other modules do the work, on its `FittedModel`."""

import copy
import math
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any

import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.encoding.outputs import interval_frame, require_finite
from pp_stonet.explain.blocks import by_block
from pp_stonet.explain.edges import edge_table
from pp_stonet.explain.effects import effect_table, interaction_table
from pp_stonet.explain.formula import Formula, formula
from pp_stonet.explain.importance import importance_table, selected_names
from pp_stonet.intervals.conformal import likeliest
from pp_stonet.results import contrasts, predictions, storage
from pp_stonet.results.coefficients import coefficient_table
from pp_stonet.results.conformal import CONFORMAL_GROUP, Conformal, with_held_out
from pp_stonet.results.imputed import imputed_table
from pp_stonet.results.posterior import extended
from pp_stonet.results.priors import prior_groups, prior_table
from pp_stonet.results.summary import as_html, as_text, summary_lines
from pp_stonet.results.survival import survival_table
from pp_stonet.results.verdict import verdict, warn_if_untrusted
from pp_stonet.runtime.files import check_writable
from pp_stonet.spec.fitted_model import FittedModel


class Fit:
    """A fitted model, from `ps.fit`, `Model.fit`, `ps.fit_model`, `ps.post_stonet` or `ps.load`."""

    def __init__(self, fitted: FittedModel, model_behind: Callable[[FittedModel], Any]) -> None:
        self._fitted, self._model_behind = fitted, model_behind

    def __repr__(self) -> str:
        return f"<Fit of {self._fitted.target.name!r}. {verdict(self.diagnostics)}>"

    def _repr_html_(self) -> str:
        importance = self.importance() if self._fitted.blocks else None
        return as_html(summary_lines(self._fitted), importance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (replace(self._fitted), self._model_behind)  # without what it has cached

    def predict(
        self,
        new: Any,
        level: float = 0.9,
        of: str = "observation",
        method: str = "posterior",
        *,
        fixed: Mapping[str, Any] | None = None,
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
            **given: `offset=` or `exposure=`, if the fit has one that is not a column of `new`,
                and `base=` for a fit from `ps.post_stonet`.

        Returns:
            The columns mean, median, lower and upper, or mean[t] and so on for each target t. For
            classes, unless `of` is "link", label, and mean[c], lower[c] and upper[c] for the
            probability of each class c.

        Examples:
            >>> list(fit.predict(test, level=0.8))
            ['mean', 'median', 'lower', 'upper']
        """
        level, target = checks.level(level), predictions.quantity_of(self._fitted, of).units
        if (
            checks.one_of("method", method, ("posterior", "eve", "conformal")) != "posterior"
            and fixed
        ):
            raise ValueError('fixed= needs method="posterior".')
        fitted = self._fitted.with_fixed(fixed)
        rows, index = fitted.encode(new, **given)
        if method == "conformal":
            return interval_frame(self._conformal.interval(rows, level, of), target, index)
        table = predictions.interval_table(fitted, rows, index, level, of, method)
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

    def conformalize(
        self, held_out: Any, y: Any = None, *, groups: Any = None, weights: Any = None, **given: Any
    ) -> "Fit":
        """Adjust intervals and sets on rows that were kept out of this fit.

        If those and a new row are exchangeable, its interval or set covers with probability at
        least `level`, on average over rows. A level needs level / (1 - level) rows, or groups.
        `held_out` holds the target, unless it is given as `y`; and likewise the `groups` and
        `weights` of a fit that has them.

        Returns:
            A new fit, which also predicts with `method="conformal"`.

        Examples:
            >>> fit.conformalize(test[:60]).predict(test[60:], method="conformal").shape
            (40, 4)
        """
        return Fit(
            with_held_out(self._fitted, held_out, y, groups, weights, given), self._model_behind
        )

    def extend(self, draws: int = 1000, *, progress: bool = True) -> "Fit":
        """Run each chain for `draws` more, from where it stopped. It also works after `ps.load`.

        Returns:
            A new fit, with the old draws and the new, and a new verdict.

        Examples:
            >>> longer = fit.extend(draws=50, progress=False)
            >>> longer.diagnostics["draws"] - fit.diagnostics["draws"]
            50
        """
        with checks.diverged():
            fitted = extended(self._fitted, checks.whole("draws", draws, 1), progress)
        warn_if_untrusted(fitted.record.diagnostics)
        return Fit(fitted, self._model_behind)

    def predict_draws(
        self,
        new: Any,
        of: str = "observation",
        *,
        fixed: Mapping[str, Any] | None = None,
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
        return predictions.draws(fitted, *fitted.encode(new, **given), of)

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

    def survival(self, new: Any, times: Any, level: float = 0.9, **given: Any) -> pd.DataFrame:
        """The probability that a continuous response, such as a time to an event, exceeds `times`.

        Returns:
            The columns mean, lower and upper, by row and time.

        Examples:
            >>> fit.survival(test[:3], times=[100, 200]).shape
            (6, 3)
        """
        fitted, level = self._fitted, checks.level(level)
        return survival_table(fitted, *fitted.encode(new, **given), times, level)

    def coefficients(self, level: float = 0.9) -> pd.DataFrame:
        """Coefficients, the family's parameters, spreads and group effects, in the table's units.

        For a model of your own, they are its own sites.

        Returns:
            The columns mean, sd, lower, upper, r_hat and (bulk) ess, by name.

        Examples:
            >>> lines = ps.fit(train, formula="target ~ bmi * C(sex)", progress=False)
            >>> list(lines.coefficients().index)
            ['Intercept', 'bmi', 'C(sex)[2]', 'bmi:C(sex)[2]', 'sigma']
        """
        return coefficient_table(self._fitted, checks.level(level))

    def imputed(self, level: float = 0.9) -> pd.DataFrame:
        """The training table's missing cells, from a fit with `missing="model"`.

        Returns:
            The columns mean, lower and upper, by row and input, with dates in days since 1970. If
            levels were missing, also each cell's likeliest level, and its probability. If the
            table's index repeats a label, the fitted rows are numbered from 0 instead.

        Examples:
            >>> gaps = train.assign(bmi=train["bmi"].mask(train.index < 40))
            >>> line = ps.fit(gaps, formula="target ~ bmi", missing="model", progress=False)
            >>> line.imputed().shape
            (40, 3)
        """
        return imputed_table(self._fitted, checks.level(level))

    def contrast(
        self,
        input: str,
        first: Any = None,
        second: Any = None,
        scale: str = "difference",
        by: Any = None,
        rows: Any = None,
        average: bool = True,
        level: float = 0.9,
        *,
        draws: bool = False,
        **given: Any,
    ) -> Any:
        """How the mean response differs when an input is set to `second` in place of `first`.

        Args:
            input: A column of the table.
            first, second: Two of its values or levels. If it has only two, they may be left out.
            scale: "difference", "ratio" or "odds_ratio". The means are averaged over the rows
                first, and then compared.
            by: Average within the groups of a column, of a list of columns, or of one label a row.
            rows: The rows to compare in, as `predict` takes them. By default the training rows.
            average: False gives each row's own contrast.
            level: The probability that an interval should cover.
            draws: Return the posterior draws, for ArviZ, in place of their summary.
            **given: What goes with `rows`, as in `predict`, and their `weights`.

        Returns:
            The columns mean, lower and upper; for two classes, of the second's probability. With
            more classes or targets, mean[c] and so on. With `draws`, an array (chain, draw, ...).
            Under a log link, over a population of groups, mean is the posterior median.

        Examples:
            >>> by_sex = ps.fit(train, formula="target ~ bmi * C(sex)", progress=False)
            >>> by_sex.contrast("bmi", 22, 30, by="sex").shape
            (2, 3)
        """
        request = contrasts.Request(input, by, rows, average, level, draws, given)
        return contrasts.contrast(self._fitted, request, first, second, scale)

    def slope(
        self,
        input: str,
        by: Any = None,
        rows: Any = None,
        average: bool = True,
        level: float = 0.9,
        *,
        draws: bool = False,
        **given: Any,
    ) -> Any:
        """The derivative of the mean response in a numeric input. The arguments are `contrast`'s.

        Returns:
            As from `contrast`, for one unit of the input. A row that lacks the input has no slope.

        Examples:
            >>> by_sex.slope("bmi", draws=True).dims
            ('chain', 'draw')
        """
        request = contrasts.Request(input, by, rows, average, level, draws, given)
        return contrasts.slope(self._fitted, request)

    @property
    def selected(self) -> list[str]:
        """The inputs whose `prob_relevant` is at least 0.9, in the table's order.

        Without a posterior, those that the sparse estimates need. There is no error guarantee.
        """
        return selected_names(self._fitted)

    def importance(
        self, threshold: float | None = None, *, level: float = 0.9, of: str = "mean"
    ) -> pd.DataFrame:
        """How much each input matters to the mean, or to the parameter `of`, such as "sigma".

        Returns:
            A row for each input (and block, if there are several), the most important first.

            - importance, lower, upper: the standard deviation of the output as the input alone
              varies over its values, in the target's units or on the link's scale.
            - gradient: the paper's average output gradient, for one unit, or from the first of two
              levels to the second; NaN for more. Its interval is gradient_lower, gradient_upper.
            - prob_relevant: the probability that the importance exceeds `threshold`, by default
              5% of the target's standard deviation (0.05 for classes and your own models).
            - selected: whether the input is in `selected`.

        Examples:
            >>> sorted(fit.importance().index[:2])
            ['bmi', 's5']
        """
        if threshold is not None:
            threshold = checks.number("threshold", threshold, zero=True)
        fitted, level = self._fitted, checks.level(level)
        return by_block(
            fitted, lambda block: importance_table(fitted, block, threshold, level, of), of
        )

    def effect(
        self, input: Any, other: str | None = None, *, level: float = 0.9, points: int = 20
    ) -> pd.DataFrame:
        """The accumulated local effect of an input, or the interaction of two, with its band.

        Returns:
            The columns mean, lower and upper, in the target's units or for each class in
            probability, at up to `points` of the input's values, or at its levels.

        Examples:
            >>> fit.effect("bmi", points=5)["mean"].is_monotonic_increasing
            True
        """
        return effect_table(self._fitted, input, other, level, points)

    def interactions(self, *, level: float = 0.9) -> pd.DataFrame:
        """Rank the pairs of the most important inputs by the size of their interaction.

        Returns:
            A row for each pair, with its strength in the units of the importances.

        Examples:
            >>> list(fit.interactions())
            ['strength', 'lower', 'upper']
        """
        return interaction_table(self._fitted, level)

    def formula(self, start: int = 0) -> Formula:
        """One sparse estimate in the user's units, if it is small enough to read.

        Returns:
            The formula's text, with the method `evaluate(new)` and the starts' `agreement`.

        Examples:
            >>> line = ps.fit(train[["bmi", "target"]], "target", hidden=(), draws=0)
            >>> print(line.formula())
            target = ...·bmi − ...
        """
        return formula(self._fitted, start)

    def edges(
        self, start: int = 0, *, c: float | None = None, minimal: bool = False
    ) -> pd.DataFrame:
        """One sparse estimate's weights that are not zero.

        Args:
            start: Which of the sparse estimates, one for each chain.
            c: Keep only weights above Theorem 1's threshold `c sqrt(r_n)`. The result's `attrs`
                then hold "r_n" and "threshold".
            minimal: Reduce a tanh network to its minimal form, which is the same function.

        Returns:
            The weights, which take the encoded inputs to the standardised target or the logits.

        Examples:
            >>> list(fit.edges())
            ['layer', 'source', 'unit', 'weight']
        """
        c = None if c is None else checks.number("c", c, zero=True)
        return edge_table(self._fitted, start, c, minimal)

    def summary(self) -> str:
        """The fit in plain words.

        Returns:
            Text that begins with whether the fit can be trusted.

        Examples:
            >>> fit.summary()
            Verdict    This fit can be ...
        """
        return as_text(summary_lines(self._fitted))

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The verdict (`trusted`, `problems`, `cautions`) and the figures behind it."""
        return copy.deepcopy(self._fitted.record.diagnostics)

    @cached_property
    def model(self) -> Any:
        """The `ps.Model` that was fitted, also after `ps.load`; from `fit_model`, your function."""
        return self._model_behind(self._fitted)

    @property
    def priors(self) -> pd.DataFrame:
        """The prior and the shape of each site, on the scale that the model sees.

        A formula's coefficients, spreads and `sigma` come first, in the table's units. The
        intercept's prior is at the average row.
        """
        return prior_table(self._fitted.description, self._fitted.program, self._fitted.rows)

    def report(self, path: str | os.PathLike[str], test: Any = None, **given: Any) -> None:
        """Write one self-contained HTML page. `test` is a table of held-out rows to score.

        Examples:
            >>> fit.report("diabetes.html", test)
        """
        from pp_stonet.report.page import write_report

        write_report(self._fitted, path, test, **given)

    def to_arviz(self) -> xr.DataTree:
        """Everything that the fit found, for ArviZ.

        Returns:
            A copy, which may be changed freely.

        Examples:
            >>> fit.to_arviz()["posterior"]["importance"].dims
            ('chain', 'draw', 'input')
        """
        figures = self._fitted.record.diagnostics
        if (held := figures.get("diagnosed_rows", math.inf)) < (
            count := round(figures["observations"])
        ):
            warnings.warn(
                f"ArviZ's groups hold {held:,} of the {count:,} observations. So loo's totals are "
                f"{held / count:.3g} of the table's, and psense finds too little sensitivity to "
                "the likelihood.",
                stacklevel=2,
            )
        return self._whole.copy(deep=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `ps.load` and ArviZ open. It holds the training rows.

        Examples:
            >>> fit.save("diabetes.nc")
        """
        check_writable(path)
        storage.write(self._whole, path)

    @cached_property
    def _conformal(self) -> Conformal:
        return Conformal(self._fitted)

    @cached_property
    def _whole(self) -> xr.DataTree:
        """The tree with its metadata and its prior groups, which a fit does not wait for."""
        fitted = self._fitted
        lacking = fitted.has_posterior and "log_prior" not in fitted.tree.children
        return storage.with_metadata(fitted, prior_groups(fitted) if lacking else {})


def model_of(fit: Fit) -> FittedModel:
    """What a user's `Fit` stands for, for the rest of the package."""
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be a Fit, from ps.fit or ps.load, not {type(fit).__name__}.")
    return fit._fitted
