"""The result of fitting, as users see it. Other modules do the work, on its `FittedModel`."""

import copy
import math
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.results import storage
from pp_stonet.results.coefficients import coefficient_table
from pp_stonet.results.conformal import with_held_out
from pp_stonet.results.imputed import imputed_table
from pp_stonet.results.methods.comparing import Comparing
from pp_stonet.results.methods.explaining import Explaining
from pp_stonet.results.methods.predicting import Predicting
from pp_stonet.results.posterior import extended
from pp_stonet.results.priors import prior_groups, prior_table
from pp_stonet.results.summary import as_html, as_text, summary_lines
from pp_stonet.results.verdict import verdict, warn_if_untrusted
from pp_stonet.runtime.files import check_writable
from pp_stonet.spec.fitted_model import FittedModel


class Fit(Predicting, Comparing, Explaining):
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
