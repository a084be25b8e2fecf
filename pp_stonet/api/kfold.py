"""Cross-validation: held-out scores and coverage, by refitting."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pp_stonet import checks
from pp_stonet.api.fit import split_arguments
from pp_stonet.api.model import fit_request, request_for
from pp_stonet.encoding.jacobian import learn_jacobian
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.encoding.preparation import Prepared, as_names
from pp_stonet.encoding.roles import OFFSETS
from pp_stonet.intervals.scores import interval_terms
from pp_stonet.io.cells import listing
from pp_stonet.results.fit import Fit, model_of
from pp_stonet.runtime.folds import independent_units, make_folds, training_pools
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import WEIGHT
from pp_stonet.spec.default_family import Choice, choose_family
from pp_stonet.spec.reading import Reading
from pp_stonet.spec.request import Request

_KFOLD = 7


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `ps.kfold` found.

    Attributes:
        scores: Over all held-out rows. For numbers: coverage, width, interval_score, rmse and
            log_loss (by target where there are several), or with censoring log_loss alone. For
            classes: accuracy, log_loss, brier, and the coverage and size of `predict_set`.
        se: Each score's standard error over rows, or over groups.
        folds: The scores of each fold, its rows, and whether its fit could be trusted.
        predictions: Each row's prediction from the fit that lacked it, and its fold.
    """

    scores: pd.Series
    se: pd.Series
    folds: pd.DataFrame
    predictions: pd.DataFrame

    def __repr__(self) -> str:
        table = pd.DataFrame({"score": self.scores, "se": self.se})
        untrusted = int((~self.folds["trusted"]).sum())
        note = f"\n{untrusted} of the fits cannot be trusted." * bool(untrusted)
        return f"{len(self.folds)} folds\n{table.to_string(float_format='{:.4g}'.format)}{note}"


def kfold(
    data: Any, target: Any = None, k: int = 5, *, level: float = 0.9, seed: int = 0, **options: Any
) -> CrossValidation:
    """Fit `k` times, each without one fold of the rows, and score the rows left out.

    `options` are those of `ps.fit`. Each fold learns its own encoding and penalty. Folds keep
    `groups` whole, and otherwise share out each class evenly.

    Returns:
        A `CrossValidation`.

    Examples:
        >>> ps.kfold(train, formula="target ~ bmi", k=2, progress=False).scores.index.tolist()
        ['coverage', 'width', 'interval_score', 'rmse', 'log_loss']
    """
    checks.whole("k", k, 2)
    checks.whole("seed", seed, 0)
    level = checks.level(level)
    request, fitting = split_arguments({"data": data, "target": target, "seed": seed, **options})
    reading = Reading(request_for(request, fitting))
    choice = choose_family(reading)
    table = choice.table
    rows = {"X": table.X, "y": table.y}
    rows |= {name: table.columns.column(name).distinct[0] for name in reading.beside_inputs}
    rows |= {role: own.distinct[0] for role, own in table.columns.given.items() if role in OFFSETS}
    rows |= {} if table.weights is None else {WEIGHT: table.weights}
    units = independent_units(rows, "y") if table.groups is None else table.groups
    if k > units.max() + 1:
        noun = "rows" if table.groups is None else "groups"
        raise ValueError(f"k={k} is more than the {units.max() + 1} {noun}. Use fewer folds.")
    rng, classes = np.random.default_rng(raw_key(seed, _KFOLD)), bool(table.target.classes)
    folds = [np.sort(f) for f in make_folds(units, k, rng, classes, table.y if classes else None)]
    pools = training_pools(folds, len(units))
    _require_every_class(table, pools)
    frame, left = reading.frame.iloc[table.positions], reading.formulas.left
    responses = _responses(left, table)
    predictions, by_row, trusted = [], [], []
    for number, (fold, pool) in enumerate(zip(folds, pools, strict=True)):
        fit = fit_request(fold_request(reading, choice, pool), fitting)
        y = None if responses is None else responses.iloc[fold]
        found, scores = _score(fit, table.take(fold), frame.iloc[fold], y, level, left.censored)
        predictions.append(found.assign(fold=number))
        by_row.append(pd.DataFrame(scores, fold))
        trusted.append(fit.diagnostics["trusted"])

    weights = np.ones(len(units)) if table.weights is None else table.weights
    each = pd.DataFrame([_average(rows, weights, units)[0] for rows in by_row])
    each = each.assign(rows=list(map(len, folds)), trusted=trusted).rename_axis("fold")
    in_order = pd.concat(predictions).iloc[np.argsort(np.concatenate(folds))]
    return CrossValidation(*_average(pd.concat(by_row), weights, units), each, in_order)


def fold_request(reading: Reading, choice: Choice, pool: np.ndarray) -> Request:
    """The request for some of the rows, which keeps what the whole table settled.

    That is the family, the columns that are set aside or read as levels, and the imputed inputs.
    """
    request, table = reading.request, choice.table.take(pool)
    wanted = {x.text for x in reading.wants.inputs if not x.computed}
    aside = wanted - {*table.inputs.names, *reading.named, *reading.beside_inputs}
    levels = [x.name for x in table.inputs.encodings if x.kind == "levels" and x.name in wanted]
    numeric = [name for name in levels if table.columns.column(name).is_numeric]
    names, target = reading.target_columns, None if request.formula else table.response
    if names and all(names):
        target = names if len(names) > 1 else names[0]
    elif isinstance(target, pd.Series):
        target = target.rename(None)  # a name that was made up for it may be an input's
    roles: dict[str, Any] = {
        role: table.named[role] or x.values for role, x in table.columns.given.items()
    }
    return replace(
        request,
        data=reading.frame.iloc[table.positions],
        target=target,
        drop=[*as_names(request.drop), *aside],
        categorical=[*reading.categorical, *numeric],
        na_values=[],
        family=choice.family,
        family_is_default=choice.by_default,
        modelled=reading.completion.inputs.names if reading.completion else (),
        **roles,
    )


def _require_every_class(table: Prepared, pools: list[np.ndarray]) -> None:
    classes = table.target.classes or ()
    if not classes or isinstance(table.response.dtype, pd.CategoricalDtype):
        return  # declared classes are every fold's
    rare = [c for code, c in enumerate(classes) if any(code not in table.y[p] for p in pools)]
    if rare:
        raise ValueError(
            f"The classes {listing(rare)} are in one fold only, so no fit could predict them. "
            "Pool them with others, leave their rows out, or store the target as categories."
        )


def _responses(left: LeftSide, table: Prepared) -> Any:
    """Those to score, or None for the rows' own. Every fold's log loss is then in one unit."""
    if left.response is None:
        return table.response
    if not left.response.computed:
        return None
    rows = left.observed(table.columns, table.target)
    if learn_jacobian(table.columns, left.response, table.target, rows)[0]:
        return None
    return table.columns.frame[left.response.text]


def _score(
    fit: Fit, table: Prepared, new: pd.DataFrame, y: Any, level: float, censored: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A fold's predictions, and each row's term of each score. `new` holds its rows as given."""
    given = {role: x.values for role, x in table.columns.given.items() if role in OFFSETS}
    method, target = model_of(fit).best_method, table.target
    found = fit.predict(new, level, method=method, **given)
    if target.classes is not None:
        p = found[[f"mean[{label}]" for label in target.classes]].to_numpy()
        truth = np.eye(len(target.classes))[table.y]
        sets = fit.predict_set(new, level, **given)
        return found, {
            "accuracy": 1.0 * (p.argmax(axis=1) == table.y),
            "log_loss": -np.log(np.maximum((p * truth).sum(axis=1), 1e-30)),
            "brier": ((p - truth) ** 2).sum(axis=1),
            "coverage": [
                1.0 * (target.classes[c] in s) for c, s in zip(table.y, sets, strict=True)
            ],
            "size": sets.map(len).to_numpy(float),
        }

    scores: dict[str, Any] = {}
    observed = (target.centres + target.scales * table.y.astype(float)).reshape(len(new), -1)
    # The rows that were not censored are no fair sample, so only the likelihood can score.
    for k, part in enumerate(() if censored else target.each):
        own = f"[{part.name}]" * bool(target.parts)
        terms = interval_terms(found, own, observed[:, k], level)
        scores |= {name + own: x for name, x in terms.items()}
    if method == "posterior":
        draws = fit.log_likelihood(new, y, **given).values.reshape(-1, len(new))
        scores["log_loss"] = np.log(len(draws)) - logsumexp(draws, axis=0)
    return found, scores


def _average(
    rows: pd.DataFrame, weights: np.ndarray, units: np.ndarray
) -> tuple[pd.Series, pd.Series]:
    """The mean of each column and its standard error. `rows` is indexed by row number."""
    share = weights[rows.index] / weights[rows.index].sum()
    mean = rows.mul(share, axis=0).sum()
    se = (((rows - mean).mul(share, axis=0).groupby(units[rows.index]).sum() ** 2).sum()) ** 0.5
    roots = mean.index.str.startswith("rmse")
    mean[roots] **= 0.5
    se[roots] /= 2 * mean[roots]
    return mean, se
