"""The matrix of the nets' inputs, in training and ever after."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.encodings import Encoding
from pp_stonet.encoding.expressions import Expression
from pp_stonet.io.cells import Column, counted, listing
from pp_stonet.io.frames import as_frame, find_columns, is_bare
from pp_stonet.io.limits import check_size
from pp_stonet.saved import saved


@saved
@dataclass(frozen=True, repr=False)
class InputEncoder:
    """The encoding of each input in use.

    `layout` names the training table's columns but for the target and the groups, those set
    aside included. A bare array is matched against it by position.
    """

    encodings: tuple[Encoding, ...]
    layout: tuple[str, ...]
    computed: tuple[Expression, ...] = ()  # the inputs, such as log(x), that are no column

    def __repr__(self) -> str:
        return f"InputEncoder({listing(self.names)})"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The user's inputs in use."""
        return tuple(encoding.name for encoding in self.encodings)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """A label for each encoded column, such as `island[Dream]` or `bill[missing]`."""
        return tuple(label for e in self.encodings for label, _ in e.columns())

    @cached_property
    def owner(self) -> tuple[int, ...]:
        """For each encoded column, its input's position in `names`."""
        return tuple(i for i, e in enumerate(self.encodings) for _ in e.columns())

    @cached_property
    def per_unit(self) -> tuple[float, ...]:
        """For each encoded column, d(encoded)/d(value): per day for dates, NaN for 0/1 columns."""
        return tuple(slope for e in self.encodings for _, slope in e.columns())

    @cached_property
    def gaps(self) -> tuple[int, ...]:
        """The encoded columns that are positive where a cell is missing."""
        ends = np.cumsum(np.bincount(np.array(self.owner, int))) - 1
        return tuple(int(end) for end, e in zip(ends, self.encodings, strict=True) if e.missing)

    def sources(self, name: str) -> list[str]:
        """The user's columns that an input is made from."""
        return next((x.columns for x in self.computed if x.text == name), [name])

    def named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """An array's frame, with the names that its columns had in training."""
        layouts = [x for x in (self.layout, self.names) if len(x) == frame.shape[1]]
        return frame.set_axis(list(layouts[0]), axis=1) if layouts and is_bare(frame) else frame

    def transform(self, data: Any) -> np.ndarray:
        """Encode a table as float32, row x column. Each row is encoded on its own."""
        return self.encode(data)[0]

    def encode(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """The encoded table, and a mask (row, input) of cells of a kind that training lacked.

        Those are unseen levels, and missing cells where training had none. They warn once.
        """
        frame = as_frame(data)
        sources = self._columns_in(frame)
        check_size(len(frame), len(self.columns), "The encoded table")
        X = np.empty((len(frame), len(self.columns)), dtype=np.float32)
        unknown = np.zeros((len(frame), len(self.names)), bool)
        if not X.size:
            return X, unknown
        edges = np.searchsorted(self.owner, np.arange(len(self.names) + 1))
        remarks = []
        for i, (encoding, source) in enumerate(zip(self.encodings, sources, strict=True)):
            column = Column(encoding.name, frame[source])
            unknown[:, i], own = encoding.write(column, X[:, edges[i] : edges[i + 1]])
            remarks += own
        if remarks:
            more = f"; and {len(remarks) - 8:,} more" if len(remarks) > 8 else ""
            warnings.warn(
                f"{'; '.join(remarks[:8])}{more}. Those cells were given the training average, "
                "and their rows' intervals are wider for it.",
                stacklevel=2,
            )
        return X, unknown

    def _columns_in(self, frame: pd.DataFrame) -> list[str]:
        """The frame's column for each input."""
        if not is_bare(frame) or not self.names:
            return find_columns(frame, self.names, "input")
        for layout in (self.layout, self.names):
            if frame.shape[1] == len(layout):
                source = dict(zip(layout, frame.columns, strict=True))
                return [source[name] for name in self.names]
        raise ValueError(
            f"The array has {counted(frame.shape[1], 'column')}, but training had "
            f"{len(self.layout):,}: {listing(self.layout)}. Pass those in that order (one row "
            "as [[...]]), or a frame with named columns."
        )
