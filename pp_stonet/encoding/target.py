"""The encoder of the response: standardised numbers, or codes for classes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.scaling import among, find_outliers, is_constant, moments
from pp_stonet.io import limits
from pp_stonet.io.cells import MISSING_WORDS, PLACEHOLDERS, Column, counted, listing, tidy
from pp_stonet.io.frames import as_frame, as_series, find_columns, is_bare
from pp_stonet.io.kinds import kind_of
from pp_stonet.io.levels import MISSING, UNSEEN, find_levels, match_levels
from pp_stonet.io.numerals import read_numbers
from pp_stonet.saved import saved

# A constant target has no scale of its own. This share of its size hides what the network adds.
_CONSTANT_SCALE = 1e-9
_IF_SHARES = (
    "Divide percentages by 100; for counts out of a total, use formula='p(count, total) ~ ...'."
)
_IF_TOTALS = (
    " A formula with no net may have fewer, if they hold that many trials, frequencies, or counts "
    "of a family that you name."
)


@saved
@dataclass(frozen=True)
class TargetEncoder:
    """The target's labels, or its mean and standard deviation and the unit its text may carry."""

    name: str
    classes: tuple[Any, ...] | None = None
    centre: float = 0.0
    scale: float = 1.0
    unit: str = ""
    support: str = "real"  # or another of those that `Family.support` lists for numbers
    spread: float = 1.0  # under a log link: the predictor's change for one unit of output
    parts: tuple["TargetEncoder", ...] = ()  # of several targets

    def __post_init__(self) -> None:
        if not (np.isfinite(self.centre) and 0 < self.scale < np.inf):
            raise ValueError(
                f"The target {self.name!r} has no usable centre and scale. Rescale it."
            )

    @property
    def each(self) -> tuple["TargetEncoder", ...]:
        """The encoder of each target."""
        return self.parts or (self,)

    @property
    def labels(self) -> tuple[Any, ...]:
        """What the outputs are called, where there are several."""
        return self.classes or tuple(part.name for part in self.parts)

    @property
    def output_scale(self) -> float:
        """One unit of the block's output: in the target's units, or on the link's scale."""
        return self.scale if self.support == "real" else self.spread

    @property
    def centres(self) -> Any:
        """`centre`, as an array where there are several targets."""
        return np.array([part.centre for part in self.parts]) if self.parts else self.centre

    @property
    def scales(self) -> Any:
        """`scale`, as an array where there are several targets."""
        return np.array([part.scale for part in self.parts]) if self.parts else self.scale

    def transform(self, values: Any) -> np.ndarray:
        """Responses as float32 in standard units, or as int32 positions in `classes`."""
        if self.parts:
            frame = as_frame(values)
            if frame.shape[1] != len(self.parts):
                raise ValueError(f"y needs a column for each of {listing(self.labels)}.")
            names = frame.columns if is_bare(frame) else find_columns(frame, self.labels, "target")
            pairs = zip(self.parts, names, strict=True)
            return np.column_stack([part.transform(frame[name]) for part, name in pairs])
        column = Column(self.name, as_series(values, "target"))
        if self.classes is None:
            numbers = read_numbers(column, self.unit)
            require(column, np.isnan(numbers), "Fill in the target, or leave such rows out.")
            check_support(column, numbers, self.support)
            if self.support in ("count", "successes"):
                return numbers.astype(np.int32)
            with np.errstate(over="ignore"):
                y = ((numbers - self.centre) / self.scale).astype(np.float32)
            require(column, np.isinf(y), "That is too far from the training values to be right.")
            return y
        codes = match_levels(column, self.classes)
        require(column, codes == MISSING, "Fill in the target, or leave such rows out.")
        require(column, codes == UNSEEN, f"Use the training classes: {listing(self.classes)}.")
        return codes.astype(np.int32)

    @property
    def offset_unit(self) -> float:
        """One unit of the linear predictor, in the units of an offset."""
        return self.scale if self.support == "real" else 1.0


def check_support(column: Column, numbers: np.ndarray, support: str) -> None:
    """Raise unless the numbers lie in a family's support. Missing ones pass."""
    if support == "positive":
        require(
            column,
            numbers <= 0,
            "This family needs a target above 0. Use another; the hurdle families allow 0.",
        )
    if support == "nonnegative":
        require(column, numbers < 0, "This family needs a target of 0 or more. Use another family.")
    if support == "unit":
        single = numbers.clip(-1, 2).astype(np.float32)
        require(
            column,
            (single <= 0) | (single >= 1),
            "This family needs shares above 0 and below 1; family='ordered_beta' allows both ends. "
            + _IF_SHARES,
        )
    if support == "share":
        remedy = f"This family needs shares from 0 to 1. {_IF_SHARES}"
        require(column, (numbers < 0) | (numbers > 1), remedy)
    if support in ("count", "successes"):
        require(
            column,
            (numbers < 0) | (numbers % 1 > 0),
            "This family needs counts: whole numbers from 0. For a rate, give its count as the "
            "target and its denominator as the exposure.",
        )
    if support == "count":
        require(
            column,
            numbers > limits.MAX_COUNT,
            f"Counts above {limits.MAX_COUNT:,} are lost to rounding. Use family='lognormal'.",
        )
    if support == "successes":
        remedy = f"A row may hold {limits.MAX_TRIALS:,} trials. Split a larger one."
        require(column, numbers > limits.MAX_TRIALS, remedy)


def learn_target(
    column: Column,
    classes: bool | None,
    exact: bool,
    least_classes: int | None = None,
    least_rows: int = limits.MIN_ROWS,
) -> tuple[TargetEncoder, np.ndarray, list[str]]:
    """The target's encoder, the mask of rows that have a target, and notes.

    With `exact` the labels are taken as they are: 'NA' is a class, and so are both 'a' and 'A'.
    Categories that no row has are kept if the rows have `least_classes` or more.
    """
    kind, unit = kind_of(column)
    if kind == "date" and not classes:
        raise ValueError(
            f"The target {column.name!r} holds dates. Convert them to numbers, such as days "
            "since a start."
        )
    if classes is False or (kind == "number" and (classes is None or column.is_numeric)):
        numbers = read_numbers(
            column, unit, "; if the target holds classes, name it in categorical"
        )
        present = ~np.isnan(numbers)
        seen = numbers[present]
        _check_rows(column, present, least_rows)
        if is_constant(seen):
            if classes:
                raise _constant(column, seen[0])
            note = (
                f"The target {column.name!r} is constant, so every prediction is {tidy(seen[0])}."
            )
            scale = _CONSTANT_SCALE * max(abs(seen[0]), _CONSTANT_SCALE)
            return TargetEncoder(column.name, None, float(seen[0]), scale, unit), present, [note]
        count = len(np.unique(seen))
        labels_in_digits = not (column.is_numeric or unit) and count <= min(20, len(seen) / 2)
        if classes is False or (classes is None and count != 2 and not labels_in_digits):
            weights = among(column.weights, present)
            outliers = int(find_outliers(seen, weights).sum())
            note = (
                f"The target {column.name!r} has {counted(outliers, 'extreme outlier')}, which "
                "will weigh heavily on the fit; check them, or transform the target."
            )
            encoder = TargetEncoder(column.name, None, *moments(seen, weights), unit)
            return encoder, present, [note] if outliers else []
    if exact or column.is_categorical:
        encoder, present, notes = _learn_classes(column, (), least_rows, exact=True)
        if column.is_categorical and len(encoder.labels) >= (least_classes or np.inf):
            return _with_declared(encoder, column, present, notes)
        return encoder, present, notes
    missing = PLACEHOLDERS if kind == "number" else MISSING_WORDS | {"."}
    return _learn_classes(column, missing, least_rows, exact=False)


def _with_declared(
    encoder: TargetEncoder, column: Column, present: np.ndarray, notes: list[str]
) -> tuple[TargetEncoder, np.ndarray, list[str]]:
    categories = Column(column.name, pd.Series(column.values.cat.categories))
    pairs = zip(categories.distinct[1], match_levels(categories, encoder.labels), strict=True)
    labels = [
        encoder.labels[code] if code >= 0 else x if isinstance(x, str | int | float) else tidy(x)
        for x, code in pairs
        if code != MISSING
    ]
    unused = [label for label in labels if label not in encoder.labels]
    if not unused or len(labels) > limits.MAX_CLASSES:
        return encoder, present, notes
    note = (
        f"No row has the declared classes {listing(unused)}, so the prior decides their small "
        "probabilities. To leave them out, remove the unused categories."
    )
    return TargetEncoder(column.name, tuple(labels)), present, [*notes, note]


def _learn_classes(
    column: Column, missing: Collection[str], least_rows: int, *, exact: bool
) -> tuple[TargetEncoder, np.ndarray, list[str]]:
    labels, notes = find_levels(column, missing, exact), []
    if len(labels) > limits.MAX_CLASSES:
        raise ValueError(
            f"The target {column.name!r} has {len(labels):,} classes, and the limit is "
            f"{limits.MAX_CLASSES:,}. Pool the rare ones, or check that it is the right column."
        )
    codes = match_levels(column, labels)
    present = codes >= 0
    _check_rows(column, present, least_rows)
    if len(labels) == 1:
        raise _constant(column, labels[0])
    sizes = np.bincount(codes[present], among(column.weights, present))
    if len(labels) == present.sum() and sizes.max() <= 1:
        raise ValueError(
            f"The target {column.name!r} has a different class in every row "
            f"({listing(labels, 3)}). Check that it is the right column."
        )
    labels = [label if isinstance(label, str | int | float) else tidy(label) for label in labels]
    if not present.all() and all(isinstance(x, float) and x.is_integer() for x in labels):
        labels = [int(label) for label in labels]  # a gap makes pandas store integers as floats
    lone = [labels[code] for code in np.flatnonzero(sizes == 1)]
    if lone:
        notes.append(f"Classes with one row, from which little can be learnt: {listing(lone)}.")
    return TargetEncoder(column.name, tuple(labels)), present, notes


def _check_rows(column: Column, present: np.ndarray, least: int) -> None:
    if present.sum() < least:
        raise ValueError(
            f"Too few rows: the target {column.name!r} has a value in "
            f"{counted(int(present.sum()), 'row')}, and a fit needs at least {least}."
            + _IF_TOTALS
            * (least > 1)
        )


def _constant(column: Column, value: Any) -> ValueError:
    return ValueError(
        f"The target {column.name!r} is constant ({tidy(value)} in every row), so there is "
        "nothing to learn. Choose another target, or add rows where it differs."
    )


def require(column: Column, bad: np.ndarray, remedy: str) -> None:
    if bad.any():
        raise ValueError(f"{column.locate(bad)}. {remedy}")
