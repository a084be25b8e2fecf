"""What a fit says of other values of its inputs: curves, contrasts and slopes."""

from typing import Any

from pp_stonet.results import contrasts
from pp_stonet.spec.fitted_model import FittedModel


class Comparing:
    _fitted: FittedModel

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
