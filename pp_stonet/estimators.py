"""`ps.fit` behind scikit-learn's estimator interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pp_stonet.api.fit import fit as fit_table
from pp_stonet.encoding.outputs import in_units
from pp_stonet.io.frames import as_frame
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.model.families import FAMILIES
from pp_stonet.results import predictions
from pp_stonet.results.fit import model_of
from pp_stonet.train.base import Trainer

_FOR_CLASSES = {name for name, f in FAMILIES.items() if f.support in ("classes", "ordered")}


@dataclass(kw_only=True, eq=False, repr=False)
class _StoNet(BaseEstimator):
    family: str | None = None
    hidden: Sequence[int] | None = None
    activation: str | None = None
    prior: str | Mapping[str, Any] | None = None
    penalty: float | str = "auto"
    trainer: str | Trainer = "hmc"
    chains: int = 4
    draws: int | str = "auto"
    sampler: str = "auto"
    random_state: Any = 0
    progress: bool = False
    na_values: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Frames may hold text and dates, as in `ps.fit`; anything else must be numbers."""
        if nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            least = MIN_ROWS if reset else 1
            X = validate_data(
                self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=least
            )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return as_frame(X).set_axis(list(names), axis="columns")

    def _responses(self, y: Any, dtype: str | None) -> np.ndarray:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        return column_or_1d(y, warn=True)

    def _fit(self, table: pd.DataFrame, y: Any, usual: str | None, **rows: Any) -> Self:
        check_consistent_length(table, y)
        options = self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options["family"] = self.family or usual
        # scikit-learn matches rows by position, whatever their index.
        rows = {role: np.asarray(values) for role, values in rows.items() if values is not None}
        # Its resampling wrappers repeat rows on purpose.
        self.fit_ = fit_table(table, y, seed=seed, copies="keep", **rows, **options)
        importance = self.fit_.importance()["importance"]
        self.feature_importances_ = importance.reindex(table.columns, fill_value=0.0).to_numpy()
        return self

    def _new(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(X, reset=False)


class StoNetRegressor(RegressorMixin, _StoNet):
    """A sparse StoNet for a numeric target. As `ps.fit`, with `random_state` for `seed`.

    Attributes:
        fit_: The `Fit`, with its summary, diagnostics and ArviZ groups.
        feature_importances_: Each column's importance, as in `Fit.importance`; 0 for one that was
            set aside.

    Examples:
        >>> X, y = train[["bmi", "bp"]], train["target"]
        >>> ps.StoNetRegressor(hidden=()).fit(X, y).predict_interval(X).shape
        (342, 2)
    """

    def fit(self, X: Any, y: Any, groups: Any = None, weights: Any = None) -> Self:
        """Fit by position. `groups` and `weights` are as in `ps.fit`, one value a row."""
        table, y = self._table(X, reset=True), self._responses(y, "float64")
        usual = "gaussian" if len(np.unique(y)) == 2 else None  # which would else be classes
        if self.family in _FOR_CLASSES:
            raise ValueError(f"family={self.family!r} is for classes. Use StoNetClassifier.")
        return self._fit(table, y, usual, groups=groups, weights=weights)

    def predict(self, X: Any) -> np.ndarray:
        """Predict E[y | x].

        Returns:
            The posterior mean (row,), or with `draws=0` the sparse estimates' mean. For new groups
            under a log link it is the posterior median of the population's mean.
        """
        table, fitted = self._new(X), model_of(self.fit_)
        mean = predictions.mean(fitted, fitted.encode(table)[0])
        return in_units(mean, fitted.target)

    def predict_interval(self, X: Any, level: float = 0.9, of: str = "observation") -> np.ndarray:
        """Intervals from the posterior, or with `draws=0` from Eve's law.

        Returns:
            The lower and upper ends (row, 2).
        """
        table = self._new(X)
        method = model_of(self.fit_).best_method
        return self.fit_.predict(table, level, of, method)[["lower", "upper"]].to_numpy()


class StoNetClassifier(ClassifierMixin, _StoNet):
    """A sparse StoNet for classes. As `ps.fit`, with `random_state` for `seed`.

    Attributes:
        classes_: The labels, sorted.
        fit_: The `Fit`. Its classes are positions in `classes_`.
        feature_importances_: Each column's importance, as in `Fit.importance`; 0 for one that was
            set aside.

    Examples:
        >>> X, y = train[["bmi", "bp"]], train["target"] > 140
        >>> ps.StoNetClassifier(hidden=()).fit(X, y).predict_proba(X).shape
        (342, 2)
    """

    def fit(self, X: Any, y: Any, groups: Any = None, weights: Any = None) -> Self:
        """Fit by position. `groups` and `weights` are as in `ps.fit`, one value a row."""
        order = getattr(y, "dtype", None)
        table, y = self._table(X, reset=True), self._responses(y, None)
        check_classification_targets(y)
        if self.family in FAMILIES.keys() - _FOR_CLASSES:
            raise ValueError(f"family={self.family!r} is for numbers. Use StoNetRegressor.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        target: Any = codes
        ordered = self.family in FAMILIES and FAMILIES[self.family].support == "ordered"
        if ordered and getattr(order, "ordered", False):
            ranked = pd.Index(self.classes_).get_indexer(getattr(order, "categories", []))
            target = pd.Categorical(codes, ranked[ranked >= 0], ordered=True)
        elif ordered and y.dtype.kind not in "biuf":
            raise ValueError(f"family={self.family!r} needs y as numbers or ordered categories.")
        if len(self.classes_) < 2:
            raise ValueError("y holds one class, so there is nothing to learn. Add other rows.")
        usual = "bernoulli" if len(self.classes_) == 2 else "categorical"
        return self._fit(
            table, pd.Series(target, table.index), usual, groups=groups, weights=weights
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each of `classes_`.

        Returns:
            An array (row, class).
        """
        table, fitted = self._new(X), model_of(self.fit_)
        found = predictions.probabilities(fitted, fitted.encode(table)[0])
        return self._by_class(found / found.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Intervals for each class's probability.

        Returns:
            The lower and upper ends (row, class, 2).
        """
        table = self._new(X)
        found = self.fit_.predict(table, level, method=model_of(self.fit_).best_method)
        ends = [self._by_class(found.filter(like=end).to_numpy()) for end in ("lower", "upper")]
        return np.stack(ends, axis=-1)

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        """A class whose rows all had weight 0 is not among the fit's."""
        result = np.zeros((len(values), len(self.classes_)))
        result[:, list(model_of(self.fit_).target.classes or ())] = values
        return result
