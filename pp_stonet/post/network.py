"""A trained network as a function of batches, and that network joined to its post-StoNet."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.post.arrays import as_array
from pp_stonet.post.description import post_description


class Extracted(NamedTuple):
    """What `ps.post_stonet` takes. Either may be None, if the network does not give it."""

    features: np.ndarray | None  # (row, feature)
    base: np.ndarray | None  # (row,) or (row, class)


class RowList(list):
    """Some rows of a list of inputs, as against a loader's list [inputs, labels]."""


@dataclass(frozen=True)
class Network:
    """A trained network. `from_torch`, `from_huggingface` and `from_function` make one."""

    function: Callable[[Any], Any]
    batch_size: int
    classes: tuple[str, ...] | None = None  # the names of its outputs, where it has any

    def __post_init__(self) -> None:
        checks.whole("batch_size", self.batch_size, 1)

    def extract(self, inputs: Any) -> Extracted:
        """The features and the outputs for raw `inputs`, computed in batches.

        `inputs` has the row as its first axis: an array, a tensor, a frame or a list, or a dict of
        those. Any other iterable, such as a `DataLoader`, is taken to yield the batches itself.
        """
        parts = [self._one(batch, count) for batch, count in _batches(inputs, self.batch_size)]
        if not parts:
            raise ValueError("inputs has no rows. Pass at least one.")
        joined = []
        for name, pieces in zip(Extracted._fields, zip(*parts, strict=True), strict=True):
            shapes = {None if piece is None else piece.shape[1:] for piece in pieces}
            if len(shapes) > 1:
                raise ValueError(
                    f"A row's {name} change shape between batches ({shapes}). "
                    "Use a layer that comes after any pooling."
                )
            joined.append(None if pieces[0] is None else np.concatenate(pieces))
        return Extracted(*joined)

    def wrap(self, fit: Any) -> "Calibrated":
        """Join `fit`, from `ps.post_stonet` or `ps.load`, to this network, to take raw inputs."""
        read = post_description(fit)
        return Calibrated(self, fit, read.width > 0, read.base is not None)

    def _one(self, batch: Any, count: int | None) -> Extracted:
        result = self.function(batch)
        pair = result if isinstance(result, tuple) else (result, None)
        if len(pair) != 2 or all(part is None for part in pair):
            raise ValueError("function must return the features, or a pair (features, outputs).")
        # Copies, since a network may reuse its buffers for the next batch.
        features, base = (None if part is None else as_array(part).copy() for part in pair)
        for name, array in (("features", features), ("outputs", base)):
            if array is not None and (array.ndim == 0 or count not in (None, len(array))):
                raise ValueError(
                    f"The network's {name} have shape {array.shape} for a batch of {count} rows. "
                    "Their first axis must be the row."
                )
        return Extracted(None if features is None else features.reshape(len(features), -1), base)


@dataclass(frozen=True)
class Calibrated:
    """A network and its post-StoNet. The methods are the `Fit`'s, on raw inputs."""

    network: Network
    fit: Any
    uses_features: bool
    uses_base: bool

    def predict(self, inputs: Any, *args: Any, **options: Any) -> pd.DataFrame:
        return self._call("predict", inputs, args, options)

    def predict_draws(self, inputs: Any, *args: Any, **options: Any) -> Any:
        return self._call("predict_draws", inputs, args, options)

    def predict_set(self, inputs: Any, *args: Any, **options: Any) -> Any:
        return self._call("predict_set", inputs, args, options)

    def conformalize(self, inputs: Any, y: Any) -> "Calibrated":
        """The same, with conformal intervals from rows that neither stage was fitted to."""
        return self.network.wrap(self._call("conformalize", inputs, (y,), {}))

    def _call(self, method: str, inputs: Any, args: tuple[Any, ...], options: Any) -> Any:
        features, base = self.network.extract(inputs)
        new: Any = features if self.uses_features else None
        given: Any = base if self.uses_base else None
        if isinstance(inputs, pd.Series | pd.DataFrame):  # so that the result keeps the index
            new, given = (x if x is None else pd.DataFrame(x, inputs.index) for x in (new, given))
            if given is not None:  # numbered columns would be taken for the labels of classes
                given = given.add_prefix("output ")
        return getattr(self.fit, method)(new, *args, base=given, **options)


def from_function(function: Callable[[Any], Any], *, batch_size: int = 256) -> Network:
    """Any network, as a `function` from a batch to its features, or to (features, outputs).

    Returns:
        A `Network`.

    Examples:
        >>> network = ps.pretrained.from_function(lambda rows: (rows[["bp"]], 6 * rows["bmi"]))
        >>> network.extract(test).features.shape
        (100, 1)
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not a {type(function).__name__}.")
    return Network(function, batch_size)


def _batches(inputs: Any, size: int) -> Iterator[tuple[Any, int | None]]:
    """Each batch, and its number of rows where that is known."""
    if isinstance(inputs, str | bytes) or not hasattr(inputs, "__iter__"):
        raise TypeError(
            f"inputs must hold several rows, not one {type(inputs).__name__}. "
            "Put one case in a list, and a data set in a DataLoader."
        )
    arrays = list(inputs.values()) if isinstance(inputs, Mapping) else [inputs]
    if not all(hasattr(x, "__len__") and hasattr(x, "__getitem__") for x in arrays):
        yield from ((batch, None) for batch in inputs)
        return
    lengths = set(map(len, arrays))
    if len(lengths) != 1:
        raise ValueError(f"The arrays in inputs differ in length: {lengths}. Pass the same rows.")
    count = lengths.pop()
    for start in range(0, count, size):
        parts = [getattr(x, "iloc", x)[start : start + size] for x in arrays]
        parts = [RowList(x) if isinstance(x, list | tuple) else x for x in parts]
        batch = dict(zip(inputs, parts, strict=True)) if isinstance(inputs, Mapping) else parts[0]
        yield batch, min(size, count - start)
