"""The result of fitting, as users see it. The work is done in the modules beside this one."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.intervals.conformal import likeliest
from pp_stonet.model.program import Program
from pp_stonet.model.rows import count_rows, take
from pp_stonet.results import frames, predictions, storage
from pp_stonet.results import held_out as held_out_rows
from pp_stonet.results.contents import Contents
from pp_stonet.results.edges import edge_table
from pp_stonet.results.effects import effect_table, interaction_table
from pp_stonet.results.formula import Formula, formula
from pp_stonet.results.importances import importance_table, selected_inputs
from pp_stonet.results.priors import prior_groups, prior_table
from pp_stonet.results.summary import summarise, verdict

_METHODS = ("posterior", "eve", "conformal")


class Fit:
    """A fitted StoNet. `ps.fit`, `ps.fit_model` and `ps.load` make one."""

    def __init__(self, program: Program, tree: xr.DataTree) -> None:
        self._contents = Contents(program, tree)
        self._program, self._tree = program, tree
        self._about, self._codec = self._contents.about, self._contents.codec

    def __repr__(self) -> str:
        return f"<Fit of {self._codec.target.name!r}. {verdict(self._about['diagnostics'])}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._program, self._tree)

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

        The columns are mean, median, lower and upper, or mean[t] and so on for each target t. For
        classes they are label, then mean[c], lower[c] and upper[c] for the probability of each
        class c, whatever `of` says.

        Parameters
        ----------
        new
            A table or its path, or for a model of your own a dict of arrays.
        level
            The probability that an interval should cover.
        of
            "observation" for a new response, "mean" for E[y | x], or in a model of your own the
            name of a site that has a row axis.
        method
            "posterior"; "eve" for the paper's Eve's-law formula; or "conformal", on the fit that
            `conformalize` returns.
        fixed
            For a model of your own: changes to its fixed arguments. A larger count of groups
            draws the new groups from the population.
        **given
            `offset=` or `exposure=`, if the fit has one that is not a column of `new`, and `base=`
            for a fit from `ps.post_stonet`.
        """
        level, target = checks.level(level), predictions.target_of(self._contents, of)
        if checks.one_of("method", method, _METHODS) != "posterior" and fixed:
            raise ValueError('fixed= needs method="posterior".')
        contents = self._contents.with_fixed(fixed)
        rows, index = contents.encode(new, **given)
        if method == "conformal":
            interval = self._conformal.interval(rows, level, of)
        else:
            of = of if target.classes is None else "mean"
            interval = predictions.interval(contents, rows, level, of, method)
        frames.require_finite(interval, index)
        return frames.interval_frame(interval, target, index)

    def predict_set(
        self, new: Any, level: float = 0.9, method: str | None = None, **given: Any
    ) -> pd.Series:
        """For each row, a set of labels that holds the true one with probability `level`.

        By "posterior", it is the fewest classes with that much probability. By "conformal", the
        default on a conformalized fit, it carries the finite-sample guarantee.
        """
        level, target = checks.level(level), self._codec.target
        if target.classes is None:
            raise ValueError(f"{target.name!r} has no classes. For intervals, use predict.")
        if method is None:
            method = "conformal" if held_out_rows.GROUP in self._tree.children else "posterior"
        checks.one_of("method", method, ("posterior", "conformal"))
        choose = self._conformal.members if method == "conformal" else likeliest
        rows, index = self._contents.encode(new, **given)
        probabilities = predictions.probabilities(self._contents, rows)
        frames.require_finite([probabilities], index)
        sets = [set(compress(target.classes, row)) for row in choose(probabilities, level)]
        return pd.Series(sets, index, object, target.name)

    def conformalize(
        self, held_out: Any, y: Any = None, *, groups: Any = None, weights: Any = None, **given: Any
    ) -> "Fit":
        """A new fit whose `method="conformal"` is adjusted on rows that were kept out of this one.

        If those and a new row are exchangeable, its interval or set covers with probability at
        least `level`, on average over rows. A level needs level / (1 - level) rows, or groups.

        `held_out` holds the target, unless it is given as `y`; and likewise the `groups` and
        `weights` of a fit that has them.
        """
        tree = held_out_rows.with_held_out(self._contents, held_out, y, groups, weights, given)
        return Fit(self._program, tree)

    def predict_draws(
        self,
        new: Any,
        of: str = "observation",
        *,
        fixed: Mapping[str, Any] | None = None,
        **given: Any,
    ) -> xr.DataArray:
        """Posterior draws (chain, draw, row), joint across rows. The arguments are `predict`'s.

        For classes, "observation" gives labels, and "mean" probabilities along an axis "class".
        """
        contents = self._contents.with_fixed(fixed)
        return predictions.draws(contents, *contents.encode(new, **given), of)

    def log_likelihood(
        self, new: Any, y: Any = None, *, fixed: Mapping[str, Any] | None = None, **given: Any
    ) -> xr.DataArray:
        """log p(y | x) at each draw (chain, draw, row), in the target's units.

        `new` holds the target, unless it is given as `y`.
        """
        contents = self._contents.with_fixed(fixed)
        rows, index = contents.encode(new, observed=True, y=y, **given)
        return predictions.log_likelihood(contents, rows, index)

    @property
    def selected(self) -> list[str]:
        """The inputs that the sparse network uses, in the table's order. No error guarantee."""
        blocks = self._program.blocks
        names = (name for b in blocks for name in selected_inputs(self._tree, self._codec, b))
        return list(dict.fromkeys(names))

    def importance(self, threshold: float | None = None, *, level: float = 0.9) -> pd.DataFrame:
        """How much each input matters, the most important first.

        importance, lower, upper
            The root mean square change of the output for a change of one standard deviation in
            the input, in the target's units or on the link's scale, and its posterior interval.
        gradient
            The paper's average output gradient, for one unit of the input. NaN for levels.
        prob_relevant
            The posterior probability that the importance exceeds `threshold`, which by default
            is 5% of the target's standard deviation (0.05 for classes and your own models).
        selected
            Whether the input is in `selected`.

        A model with several blocks gives one row for each block and input.
        """
        if threshold is not None:
            threshold = checks.number("threshold", threshold, zero=True)
        tables = {
            block.name: importance_table(
                self._tree, self._codec, block, threshold, checks.level(level)
            )
            for block in self._program.blocks
        }
        return pd.concat(tables, names=["block"]) if len(tables) > 1 else tables.popitem()[1]

    def effect(
        self, input: Any, other: str | None = None, *, level: float = 0.9, points: int = 20
    ) -> pd.DataFrame:
        """The accumulated local effect of an input, or the interaction of two, with its band.

        The index holds up to `points` of the input's values, or its levels. The columns are mean,
        lower and upper, in the target's units, or for each class in probability.
        """
        return effect_table(self._contents, input, other, level, points)

    def interactions(self, *, level: float = 0.9) -> pd.DataFrame:
        """Pairs of the most important inputs, by the size of their interaction."""
        return interaction_table(self._contents, level)

    def formula(self, start: int = 0) -> Formula:
        """One sparse estimate as a formula in the user's units, if it is small enough to read."""
        return formula(self._contents, start)

    def edges(
        self, start: int = 0, *, c: float | None = None, minimal: bool = False
    ) -> pd.DataFrame:
        """One sparse estimate's weights that are not zero: layer, source, unit and weight.

        The weights act on the encoded inputs, and give the standardised target or the logits.

        Parameters
        ----------
        start
            Which of the sparse estimates, one for each chain.
        c
            Keep only weights above Theorem 1's threshold `c sqrt(r_n)`. The result's `attrs`
            then hold "r_n" and "threshold".
        minimal
            Reduce a tanh network to its minimal form, which is the same function.
        """
        starts = count_rows(self._contents.estimates)
        if checks.whole("start", start, 0) >= starts:
            raise ValueError(f"start must be below {starts}, the number of sparse estimates.")
        return edge_table(
            self._program,
            self._codec,
            take(self._contents.estimates, start),
            self._contents.rows,
            self._about["variances"],
            None if c is None else checks.number("c", c, zero=True),
            minimal,
        )

    def summary(self) -> str:
        """The fit in plain words, beginning with whether it can be trusted."""
        held = self._tree.children.get(held_out_rows.GROUP)
        conformal = held and f"{float(held['mass'].sum()):,.0f} held-out {held.attrs['noun']}"
        name, blocks = self._codec.target.name, self._program.blocks
        return summarise(self._about, name, blocks, self.selected, conformal or None)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The verdict (`trusted`, `problems`, `cautions`) and the figures behind it."""
        return copy.deepcopy(self._about["diagnostics"])

    @property
    def priors(self) -> pd.DataFrame:
        """The prior and the shape of each site, on the scale that the model sees."""
        return prior_table(self._contents)

    def report(self, path: str | os.PathLike[str], test: Any = None, **given: Any) -> None:
        """Write one self-contained HTML page. `test` is a table of held-out rows to score."""
        from pp_stonet.report.page import write_report

        write_report(self, path, test, **given)

    def to_arviz(self) -> xr.DataTree:
        """A copy of everything that the fit found, in ArviZ's layout."""
        return self._whole.copy(deep=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which ArviZ can open. It holds the training rows."""
        storage.check_writable(path)
        storage.write(self._whole, path)

    @cached_property
    def _conformal(self) -> held_out_rows.Conformal:
        return held_out_rows.Conformal(self._contents)

    @cached_property
    def _whole(self) -> xr.DataTree:
        """The tree with its prior groups, which a fit does not wait for."""
        tree = self._tree.copy()
        if self._contents.has_posterior and "log_prior" not in tree.children:
            for title, group in prior_groups(self._contents).items():
                tree[title] = group
        return tree
