"""The rows that a conformalized fit keeps, and the intervals and sets that they adjust."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet.intervals import conformal
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model.evaluate import response_shape, row_keys
from pp_stonet.model.rows import WEIGHT, count_rows, take, weights_of
from pp_stonet.results import predictions
from pp_stonet.results.codecs import Arrays, TableCodec
from pp_stonet.results.contents import Contents
from pp_stonet.results.labels import as_dataset
from pp_stonet.tables import as_frame
from pp_stonet.tables.cells import Column, listing
from pp_stonet.tables.roles import column_for, group_codes, read_weights

GROUP = "conformal"
# The least arm of an interval that a score divides by: in standard units, and for counts.
_LEAST_ARM, _LEAST_COUNT_ARM = 1e-6, 0.5
_LEAST_LEVEL = 0.5
# The share of held-out rows that may repeat training rows, beyond what chance explains.
_MOST_SEEN = 0.3


def with_held_out(
    contents: Contents, held_out: Any, y: Any, groups: Any, weights: Any, given: dict[str, Any]
) -> xr.DataTree:
    """The fit's tree, with a group that holds the encoded rows and what each counts for."""
    if isinstance(contents.codec, TableCodec) and isinstance(held_out, str | os.PathLike):
        held_out = as_frame(held_out)
    rows, _ = contents.encode(held_out, observed=True, y=y, **given)
    mass = frequencies(contents, held_out, count_rows(rows), weights)
    grouped = contents.about["diagnostics"]["group_correlation"] is not None
    grouping = _column(contents, held_out, len(mass), "groups", groups, grouped)
    rows, kept = take(rows, mass > 0), mass > 0
    if grouping is not None:
        _require_new_groups(contents, grouping)
        units = group_codes(grouping)
        mass = mass / np.maximum(np.bincount(units, mass)[units], 1e-30)
    noun = "rows" if grouping is None else "groups"
    conformal.require_enough(round(mass.sum()), _LEAST_LEVEL, noun)
    require_unseen(contents, rows)
    tree = contents.tree.copy()
    arrays = {"mass": mass[kept], **{f"rows_{name}": value for name, value in rows.items()}}
    tree[GROUP] = as_dataset(arrays, ("held_out_row",)).assign_attrs(noun=noun)
    return tree


def frequencies(contents: Contents, held_out: Any, count: int, weights: Any = None) -> np.ndarray:
    """How many observations each held-out row stands for. A weighted fit needs to be told."""
    column = _column(contents, held_out, count, "weights", weights, WEIGHT in contents.rows)
    return np.ones(count) if column is None else read_weights(column)


def _column(
    contents: Contents, held_out: Any, count: int, role: str, given: Any, needed: bool
) -> Column | None:
    if given is None and not needed:
        return None
    if isinstance(contents.codec, TableCodec):
        return contents.codec.column(as_frame(held_out), role, given)
    if given is None:
        raise ValueError(f"This fit was made with {role}=. Pass it for the held-out rows too.")
    frame = pd.DataFrame(index=range(count))
    return column_for(frame, np.full(count, given) if np.isscalar(given) else given, role, False)[0]


def _require_new_groups(contents: Contents, grouping: Column) -> None:
    """Labels that came as values may be numbered afresh, so only a column's are compared."""
    named = getattr(contents.codec, "named", {}).get("groups") == grouping.name
    if named and (seen := sorted(set(grouping.texts) & set(contents.about["groups"]))):
        raise ValueError(
            f"The held-out groups {listing(seen)} were in training too, so they say nothing of "
            "new groups. Keep whole groups out of the fit."
        )


class Conformal:
    """Adjusts a fit's intervals and sets. Each level's threshold is found once."""

    def __init__(self, contents: Contents) -> None:
        if GROUP not in contents.tree.children:
            raise ValueError(
                'method="conformal" needs rows that were kept out of the fit. '
                "Use the Fit that fit.conformalize(held_out) returns."
            )
        arrays = {str(name): x.values for name, x in contents.tree[GROUP].data_vars.items()}
        self.contents, self.mass = contents, arrays.pop("mass")
        self.noun = contents.tree[GROUP].attrs["noun"]
        self.rows = {name.removeprefix("rows_"): value for name, value in arrays.items()}
        self.y = self.rows.pop(contents.program.target)
        self.thresholds: dict[float, np.ndarray] = {}

    def interval(self, rows: Arrays, level: float, of: str) -> Interval:
        contents = self.contents
        if contents.codec.target.classes is not None:
            raise ValueError(
                "For classes, conformal results are sets. Use predict_set(new), or the flag --sets."
            )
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
            self.thresholds[level] = conformal.threshold(scores, self.mass, level, self.noun)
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
            self.thresholds[level] = conformal.threshold(-own, self.mass, level, self.noun)
        top = probabilities.max(axis=1, keepdims=True)
        return probabilities >= np.minimum(-self.thresholds[level], top)


def require_unseen(contents: Contents, rows: Arrays) -> None:
    """Raise if many more rows repeat training rows than those repeat each other."""

    def digests(rows: Arrays) -> np.ndarray:
        target = contents.program.target
        whole = {name: rows[name] for name in shared} | {"": rows[target]}
        return row_keys(contents.program, whole, 0, distinct=False).view(np.uint64).ravel()

    shared = rows.keys() & contents.rows.keys()
    trained, new = digests(contents.rows), digests(rows)
    weights, kind = weights_of(contents.rows), np.unique(trained, return_inverse=True)[1]
    by_chance = np.average(np.bincount(kind, weights)[kind] > 1, weights=weights)
    seen = np.isin(new, trained).mean()
    if seen > by_chance + max(_MOST_SEEN, 1.5 / len(new) ** 0.5):
        raise ValueError(
            f"{seen:.0%} of the held-out rows are training rows, which would flatter the fit. "
            "Keep some rows out of the fit, and pass only those."
        )
