"""What a fit says of its nets: importances, effects and weights."""

from typing import Any

import pandas as pd

from pp_stonet import checks
from pp_stonet.explain.blocks import by_block
from pp_stonet.explain.edges import edge_table
from pp_stonet.explain.effects import effect_table, interaction_table
from pp_stonet.explain.formula import Formula, formula
from pp_stonet.explain.importance import importance_table, selected_names
from pp_stonet.spec.fitted_model import FittedModel


class Explaining:
    _fitted: FittedModel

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
