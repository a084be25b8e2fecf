"""Between a trained network's features and outputs, and the post-StoNet's rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pp_stonet.model.post import post_model
from pp_stonet.model.post_logits import are_probabilities, as_logits, confidence
from pp_stonet.results.codecs import Arrays
from pp_stonet.tables import TargetEncoder
from pp_stonet.tables.limits import check_size
from pp_stonet.tables.scaling import standardise

# A few log-odds may all lie in [0, 1] by chance; this many do not.
_TELLING_ROWS = 20
_LARGEST = 1e30  # what single precision can still compute with


@dataclass(frozen=True)
class PostCodec:
    """How the validation rows were read. The StoNet's inputs are the base's, then the features."""

    model: ClassVar[Callable[..., None] | None] = staticmethod(post_model)
    extras: ClassVar[tuple[str, ...]] = ("base",)

    target: TargetEncoder
    width: int  # of the features; 0 without any
    names: tuple[str, ...] | None  # of the features, if they came in a frame
    base: str | None  # "logits", "probabilities" or "predictions"
    temperature: float = 1.0  # divides the logits before they are summarised
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    def encode(
        self, new: Any, *, observed: bool, y: Any = None, base: Any = None
    ) -> tuple[Arrays, pd.Index]:
        """The model's rows and their labels. `new` holds the features, or is None."""
        if not self.width and base is None:
            new, base = None, new  # the base is all that such a fit needs, so it may come first
        if observed and y is None:
            raise ValueError("Features hold no responses. Pass them as y=.")
        columns, rows = self.unscaled(new, base)
        X = np.column_stack(list(columns.values()))
        X = standardise(X, np.array(self.centre), np.array(self.scale))  # type: ignore[arg-type]
        rows = {"X": X.astype(np.float32), **rows}
        if observed:
            rows["y"] = self.target.transform(as_vector(y))
            same_length(y=rows["y"], **{"base" if new is None else "features": X})
        return rows, shared_index(len(X), features=new, base=base, y=y)

    def unscaled(self, features: Any, base: Any) -> tuple[Arrays, Arrays]:
        """The StoNet's inputs by name, before they are standardised, and the model's other rows."""
        for name, value, fitted in (("features", features, self.width), ("base", base, self.base)):
            if fitted and value is None:
                raise ValueError(
                    f"This fit was made with {name}, and needs {name} for the new rows too, "
                    "as in fit.predict(features, base=outputs)."
                )
            if not fitted and value is not None:
                raise ValueError(f"This fit was made without {name}. Pass None, or fit again.")
        columns, rows = ({}, {}) if base is None else self._from_base(base)
        if features is not None:
            matrix = self._features(features)
            same_length(features=matrix, base=next(iter(rows.values()), matrix))
            names = self.names or [f"x{i}" for i in range(self.width)]
            if taken := sorted(columns.keys() & set(names)):
                raise ValueError(f"The name {taken[0]!r} is kept for the base. Rename the feature.")
            columns |= dict(zip(names, matrix.T, strict=True))
        return columns, rows

    def logits(self, base: Any) -> np.ndarray:
        """A classifier's outputs as logits (row, class), once checked against those of the fit."""
        classes = self.target.classes or ()
        scores = as_matrix("base", in_order(base, [str(label) for label in classes]))
        count, columns = scores.shape
        if max(columns, 2) != len(classes):
            raise ValueError(
                f"base has shape {scores.shape}, but the fit has {len(classes)} classes. "
                "Pass one row for each case and one column for each class."
            )
        if self.base == "probabilities" and not are_probabilities(scores):
            raise ValueError("base held probabilities in the fit, and now does not. Pass those.")
        telling = count >= (_TELLING_ROWS if columns == 1 else 1)
        if self.base == "logits" and telling and are_probabilities(scores):
            raise ValueError(
                "base held logits in the fit, and now looks like probabilities. Pass logits; if "
                "these are logits, give a column for each class and subtract each row's largest."
            )
        return as_logits(scores, self.base == "probabilities")

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "kind": "post", "target": self.target.to_dict()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        names = ("width", "names", "base", "temperature", "centre", "scale")
        return cls(TargetEncoder.from_dict(saved["target"]), *(saved[name] for name in names))

    def _from_base(self, base: Any) -> tuple[Arrays, Arrays]:
        if self.target.classes is not None:
            logits = self.logits(base)
            rows = {"logits": logits.astype(np.float32), "choice": logits.argmax(1).astype("i4")}
            return confidence(logits / self.temperature), rows
        values = as_matrix("base", base)
        if values.shape[1] != 1:
            raise ValueError(f"base has shape {values.shape}. Pass one prediction for each row.")
        offset = (values[:, 0] - self.target.centre) / self.target.scale
        return {"base prediction": values[:, 0]}, {"offset": offset.astype(np.float32)}

    def _features(self, features: Any) -> np.ndarray:
        if self.names and isinstance(features, pd.DataFrame):
            if lost := sorted(set(self.names) - set(map(str, features.columns))):
                raise ValueError(f"features lacks {len(lost)} of the fit's columns: {lost[:5]}.")
            features = features.rename(columns=str)[list(self.names)]
        matrix = as_matrix("features", features)
        if matrix.shape[1] != self.width:
            raise ValueError(
                f"features has shape {np.shape(features)}, but the fit had {self.width} features "
                f"in a row. Pass (rows, {self.width}), from the same layer of the same network."
            )
        return matrix


def as_matrix(name: str, values: Any) -> np.ndarray:
    """Finite numbers (row, column) in double precision; a vector is one column."""
    try:
        array = np.asarray(_untensored(values))
        if array.dtype.kind in "USMmc":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers with one row for each case ({error}). "
            "ps.pretrained makes such arrays from raw inputs."
        ) from error
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(
            f"{name} has shape {array.shape}. Pass (rows, columns): pool or flatten other axes."
        )
    array = array[:, None] if array.ndim == 1 else array
    check_size(len(array), array.shape[1], name)
    bad = ~(np.abs(array) < _LARGEST).all(axis=1)
    if bad.any():
        raise ValueError(
            f"{name} is missing, infinite or huge in row {int(np.argmax(bad))}. "
            "Give it finite values, or leave the row out."
        )
    return array


def as_vector(y: Any) -> pd.Series:
    """The responses, one for each row."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0]
    if isinstance(y, pd.Series | pd.Categorical):
        return pd.Series(y)
    array = np.asarray(_untensored(y))
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y has shape {array.shape}. Pass one label or number for each row; "
            "for one-hot rows, y.argmax(axis=1)."
        )
    return pd.Series(array.ravel())


def in_order(base: Any, labels: list[str]) -> Any:
    """A frame whose columns are the classes, in the order of `labels`; anything else as it is."""
    if isinstance(base, pd.DataFrame) and sorted(map(str, base.columns)) == sorted(labels):
        return base.rename(columns=str)[labels]
    return base


def same_length(**arrays: Any) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The numbers of rows differ: {lengths}. Pass the same rows in each.")


def shared_index(count: int, **arrays: Any) -> pd.Index:
    """The rows' labels. Rows are matched by position, so labels in another order are an error."""
    labelled = {k: x.index for k, x in arrays.items() if isinstance(x, pd.DataFrame | pd.Series)}
    first = next(iter(labelled.values()), pd.RangeIndex(count))
    for name, index in labelled.items():
        if not index.equals(first) and index.isin(first).all():
            raise ValueError(
                f"{name} has the rows of {next(iter(labelled))} in another order. Reindex it, "
                "or pass arrays to match rows by position."
            )
    return first


def _untensored(values: Any) -> Any:
    """NumPy cannot read a PyTorch tensor that has gradients, is on a GPU, or is in bfloat16."""
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
