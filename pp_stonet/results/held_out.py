"""The rows that a conformalized fit keeps, and the intervals and sets that they adjust."""

from typing import Any

import numpy as np
import xarray as xr

from pp_stonet.intervals import conformal
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model.evaluate import response_shape, row_keys
from pp_stonet.model.rows import count_rows, take
from pp_stonet.results import predictions
from pp_stonet.results.codecs import Arrays, TableCodec
from pp_stonet.results.contents import Contents
from pp_stonet.results.labels import as_dataset
from pp_stonet.tables import as_frame
from pp_stonet.tables.cells import Column
from pp_stonet.tables.frames import as_series
from pp_stonet.tables.roles import group_codes

GROUP = "conformal"
# The least arm of an interval that a score divides by: in standard units, and for counts.
_LEAST_ARM, _LEAST_COUNT_ARM = 1e-6, 0.5
_LEAST_LEVEL = 0.5
_MOST_SEEN = 0.9


def with_held_out(
    contents: Contents, held_out: Any, y: Any, groups: Any, given: dict[str, Any]
) -> xr.DataTree:
    """The fit's tree, with a group that holds the encoded rows and each one's unit."""
    codec = contents.codec
    if groups is not None or contents.about["diagnostics"]["group_correlation"] is not None:
        if isinstance(codec, TableCodec):
            column = codec.column(as_frame(held_out), "groups", groups)
        elif groups is None:
            raise ValueError("This fit was made with groups=. Pass it for the held-out rows too.")
        else:
            column = Column("groups", as_series(groups, "groups"))
        groups = group_codes(column)
    rows, _ = contents.encode(held_out, observed=True, y=y, **given)
    units = np.arange(count_rows(rows)) if groups is None else groups
    if len(units) != count_rows(rows):
        raise ValueError(f"groups has {len(units)} values for {count_rows(rows)} held-out rows.")
    conformal.require_enough(len(set(units)), _LEAST_LEVEL, "rows" if groups is None else "groups")
    _require_unseen(contents, rows)
    tree = contents.tree.copy()
    arrays = {"unit": units, **{f"rows_{name}": value for name, value in rows.items()}}
    tree[GROUP] = as_dataset(arrays, ("held_out_row",))
    return tree


class Conformal:
    """Adjusts a fit's intervals and sets. Each level's threshold is found once."""

    def __init__(self, contents: Contents) -> None:
        if GROUP not in contents.tree.children:
            raise ValueError(
                'method="conformal" needs rows that were kept out of the fit. '
                "Use the Fit that fit.conformalize(held_out) returns."
            )
        arrays = {str(name): x.values for name, x in contents.tree[GROUP].data_vars.items()}
        self.contents, self.units = contents, arrays.pop("unit")
        self.rows = {name.removeprefix("rows_"): value for name, value in arrays.items()}
        self.y = self.rows.pop(contents.program.target)
        self.thresholds: dict[float, np.ndarray] = {}

    def interval(self, rows: Arrays, level: float, of: str) -> Interval:
        contents = self.contents
        if contents.codec.target.classes is not None:
            raise ValueError("For classes, conformal results are sets. Use predict_set(new).")
        if of != "observation":
            raise ValueError(
                f'Held-out rows say nothing of of={of!r}. Use method="posterior" for it.'
            )
        support = response_shape(
            contents.program, take(contents.estimates, 0), contents.rows
        ).support
        least = _LEAST_COUNT_ARM if support.is_discrete else _LEAST_ARM

        def plain(rows: Arrays) -> Interval:
            return predictions.interval(
                contents, rows, level, of, predictions.best_method(contents)
            )

        if level not in self.thresholds:
            scores = conformal.stretch_needed(plain(self.rows), self.y, least)
            self.thresholds[level] = conformal.threshold(scores, self.units, level)
        found = conformal.stretched(plain(rows), self.thresholds[level], least)
        # Values that the response cannot take are dropped, which loses no coverage.
        bound = getattr(support, "lower_bound", None)
        lower = np.maximum(found.lower, bound if isinstance(bound, int | float) else -np.inf)
        if support.is_discrete:
            return found._replace(
                lower=np.ceil(lower - 1e-6) + 0.0, upper=np.floor(found.upper + 1e-6)
            )
        return found._replace(lower=lower)

    def members(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """The mask (row, class) of conformal sets. The likeliest class is always in."""
        if level not in self.thresholds:
            held = predictions.probabilities(self.contents, self.rows)
            own = held[np.arange(len(held)), self.y.astype(int)]
            self.thresholds[level] = conformal.threshold(-own, self.units, level)
        top = probabilities.max(axis=1, keepdims=True)
        return probabilities >= np.minimum(-self.thresholds[level], top)


def _require_unseen(contents: Contents, rows: Arrays) -> None:
    """Raise if nearly all the rows are training rows, though few of those repeat each other."""

    def digests(rows: Arrays) -> np.ndarray:
        target = contents.program.target
        whole = {name: rows[name] for name in shared} | {"": rows[target]}
        return row_keys(contents.program, whole, 0, distinct=False).view(np.uint64).ravel()

    shared = rows.keys() & contents.rows.keys()
    trained = digests(contents.rows)
    if np.isin(digests(rows), trained).mean() > _MOST_SEEN and len(set(trained)) > len(trained) / 2:
        raise ValueError(
            "The held-out rows are training rows, on which the guarantee fails. "
            "Keep some rows out of the fit, and pass those."
        )
