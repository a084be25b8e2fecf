"""What a fit says of other values of its inputs: curves, contrasts and slopes."""

from typing import Any

from pp_stonet.results import contrasts, curves
from pp_stonet.results.plans import Request
from pp_stonet.spec.fitted_model import FittedModel


class Comparing:
    _fitted: FittedModel

    def curves(
        self,
        input: Any,
        other: str | None = None,
        *,
        by: Any = None,
        values: Any = None,
        points: int = curves.POINTS,
        of: str | None = None,
        time: float | None = None,
        group_effects: str | None = None,
        rows: Any = None,
        level: float = 0.9,
        draws: bool = False,
        **given: Any,
    ) -> Any:
        """The mean response when an input is set to each of some values, averaged over the rows.

        Args:
            input: A column of the table, or a list of two. The time of a `Surv` response gives
                survival curves.
            other: A second input to set. By default to each level, or to its 10%, 50% and 90%
                quantiles if it is a number with more than five values.
            by: Average within the groups of a column, of a list of columns, or of one label a row.
            values: The input's values, or a dict of each input's.
            points: Without `values`, the most of a number's training values to take.
            of: "mean", "link", a parameter such as "sigma", "survival" or "restricted_mean"; or in
                a model of your own a site that has a row axis. The default is the mean, and for a
                `Surv` response the restricted mean.
            time: The time of "survival", or the end of "restricted_mean", which by default is the
                last event. The result's `attrs` hold it.
            group_effects: "average", the default, is over the population of groups, and "zero"
                takes the typical group. A group that `by` or an input names keeps its own effects.
            rows: The rows to average over, as `predict` takes them. By default the training rows.
            level: The probability that an interval should cover, at each value separately.
            draws: Return the posterior draws, for ArviZ, in place of their summary.
            **given: What goes with `rows`, as in `predict`, and their `weights`.

        Returns:
            The columns mean, lower and upper, by group, `other` and `input`; for two classes, of
            the second's probability. With more classes or targets, mean[c] and so on. With `draws`,
            an array (chain, draw, ...). Under a log link, over a population of groups, mean is the
            posterior median.

        Examples:
            >>> by_sex = ps.fit(train, formula="target ~ bmi * C(sex)", progress=False)
            >>> by_sex.curves("bmi", by="sex", values=[22, 30]).index.tolist()
            [(1.0, 22), (1.0, 30), (2.0, 22), (2.0, 30)]
        """
        request = Request(by, rows, True, level, draws, group_effects, given)
        along = curves.Along(input, other, values, points, of, time)
        return curves.curves(self._fitted, request, along)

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
        pairs: str | None = None,
        between: bool = False,
        rope: Any = None,
        of: str | None = None,
        time: float | None = None,
        group_effects: str | None = None,
        draws: bool = False,
        **given: Any,
    ) -> Any:
        """How the mean response differs when an input is set to `second` in place of `first`.

        The arguments that are not listed are those of `curves`.

        Args:
            input: A column of the table.
            first, second: Two of its values or levels. If it has only two, they may be left out.
            scale: "difference", "ratio", "odds_ratio", or "link" for the difference in the linear
                predictor. The means are averaged over the rows first, and then compared.
            average: False gives each row's own contrast, by default in its own groups.
            pairs: In place of two values, "all" pairs of them, or each against the "first".
            between: Compare the contrasts of each two groups of `by`: by their difference, or by
                their ratio if they are ratios.
            rope: A region of practical equivalence (lower, upper), on the contrast's scale. One
                number, such as 0, gives the probability of each direction.

        Returns:
            As from `curves`, with a line for each group and pair. `rope` adds the columns
            prob_below, prob_inside and prob_above.

        Examples:
            >>> by_sex.contrast("bmi", 22, 30, by="sex").shape
            (2, 3)
            >>> by_sex.contrast("bmi", 22, 30, rope=0)["prob_above"].item()
            1.0
        """
        request = Request(by, rows, average, level, draws, group_effects, given)
        question = contrasts.Question(scale, of, time, between, rope)
        return contrasts.contrast(self._fitted, request, question, input, (first, second), pairs)

    def slope(
        self,
        input: str,
        by: Any = None,
        rows: Any = None,
        average: bool = True,
        level: float = 0.9,
        *,
        scale: str = "difference",
        between: bool = False,
        rope: Any = None,
        of: str | None = None,
        time: float | None = None,
        group_effects: str | None = None,
        draws: bool = False,
        **given: Any,
    ) -> Any:
        """The derivative of the mean response in a numeric input.

        The arguments are `contrast`'s, but `scale` is "difference" or "link".

        Returns:
            As from `contrast`, for one unit of the input. A row that lacks the input has no slope.

        Examples:
            >>> by_sex.slope("bmi", draws=True).dims
            ('chain', 'draw')
            >>> by_sex.slope("bmi", by="sex", between=True).index.tolist()
            [(1.0, 2.0)]
        """
        request = Request(by, rows, average, level, draws, group_effects, given)
        question = contrasts.Question(scale, of, time, between, rope)
        return contrasts.slope(self._fitted, request, question, input)
