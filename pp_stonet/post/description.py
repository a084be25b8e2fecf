"""Between a trained network's features and outputs, and the post-StoNet's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.encoding.scaling import standardise
from pp_stonet.model.specification import Specification
from pp_stonet.post.arrays import as_matrix, as_vector, in_order, same_length, shared_index
from pp_stonet.post.logits import are_probabilities, as_logits, confidence
from pp_stonet.results.fit import Fit, model_of
from pp_stonet.runtime.rows import Values
from pp_stonet.saved import saved
from pp_stonet.spec.built_in import BuiltIn

# A few log-odds may all lie in [0, 1] by chance; this many do not.
_TELLING_ROWS = 20
_UNCHOSEN = Specification(family="gaussian", predictors=(), terms=())  # while the rows are read


@saved
@dataclass(frozen=True, kw_only=True, eq=False)
class PostDescription(BuiltIn):
    """How the validation rows were read. The StoNet's inputs are the base's, then the features."""

    kind, extras = "post", ("base",)

    specification: Specification = _UNCHOSEN
    sigma_by_rows: bool = True

    width: int  # of the features; 0 without any
    names: tuple[str, ...] | None  # of the features, if they came in a frame
    base: str | None = None  # "logits", "probabilities" or "predictions"
    temperature: float = 1.0  # divides the logits before they are summarised
    centre: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    def encode(
        self, new: Any, observed: bool, y: Any, fitted: Any = None, base: Any = None
    ) -> tuple[Values, pd.Index]:
        """`new` holds the features, or is None."""
        if not self.width and base is None:
            new, base = None, new  # the base is all that such a fit needs, so it may come first
        if observed and y is None:
            raise ValueError("Features hold no responses. Pass them as y=.")
        columns, rows = self.unscaled(new, base)
        X = np.column_stack(list(columns.values()))
        X = standardise(X, np.array(self.centre), np.array(self.scales))  # type: ignore[arg-type]
        rows = {"X": X.astype(np.float32), **rows}
        if observed:
            rows["y"] = self.target.transform(as_vector(y))
            same_length(y=rows["y"], **{"base" if new is None else "features": X})
        return rows, shared_index(len(X), features=new, base=base, y=y)

    def unscaled(self, features: Any, base: Any) -> tuple[Values, Values]:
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

    def _from_base(self, base: Any) -> tuple[Values, Values]:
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


def post_description(fit: Any) -> PostDescription:
    """The description of a user's argument, which must be a post-StoNet."""
    description = model_of(fit).description if isinstance(fit, Fit) else None
    if not isinstance(description, PostDescription):
        raise TypeError("This is not a post-StoNet. Pass a fit from ps.post_stonet or calibrate.")
    return description
