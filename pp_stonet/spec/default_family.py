"""The family that a target gets if the user names none, and whether a named one suits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from formulae import expr

from pp_stonet.encoding.expressions import Expression, Node, columns_in, function_of
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.encoding.roles import read_offset
from pp_stonet.io import limits
from pp_stonet.io.cells import Column, listing
from pp_stonet.io.numerals import read_numbers
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import LARGE_TABLE, WEIGHT, observations
from pp_stonet.spec.reading import Reading
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset

_TIED_SHARE, _TIED_SHARE_IF_COARSE, _LEAST_REPEATS = 0.15, 0.05, 4
_MANY_ZEROS = _FEW_ONES = 0.05
_NEAR_ZERO = 2.5  # standard deviations, within which normal noise would often pass it
_LEAST_DISPERSION = 0.7  # a variance over a mean; ratings have much less than counts
_MOST_ROWS = 5000
_MOST_SCORES = 3  # values between 0 and 1, as on a scale of five points
_LARGEST_LOG_EXPOSURE = 50  # nothing is counted among 1e21 of anything
REASONS = {
    "negbinomial": "holds counts near 0",
    "zero_inflated_negbinomial": "holds counts, with many zeros that stand apart from the rest",
    "hurdle_gamma": "holds amounts, of which many are 0",
    "ordered_beta": "holds proportions that reach 0 or 1",
}


class Choice(NamedTuple):
    family: str
    table: Prepared  # encoded for it
    by_default: bool = False  # whether the target's values chose it
    suited: str | None = None  # the family that they call for, if this one has normal noise instead


def choose_family(reading: Reading) -> Choice:
    """The family that is given or implied, or else the default. It has each formula's parameter."""
    request, formulas = reading.request, reading.formulas
    named = _implied(formulas.left, request.family)
    if not named and "sigma" in formulas.sides:
        # Text is read as classes. The fault is then the formula's, and not some cell's.
        as_read = reading.prepared(None).target.classes or ()
        named = None if any(isinstance(label, str) for label in as_read) else "gaussian"
    choice = _choose(reading, named)
    for name in list(formulas.sides)[1:]:
        _require_parameter(name, choice, by_default=request.family is None)
    return choice._replace(by_default=True) if request.family_is_default else choice


def _choose(reading: Reading, family: str | None) -> Choice:
    request, left = reading.request, reading.formulas.left
    offsets = Offset.written_in(reading.formulas.sides[MEAN])
    logged = bool(offsets) and all(_is_logarithm(offset.node) for offset in offsets)
    rates = not family and (logged or request.exposure is not None)
    if rates and _holds_counts(reading.prepared(None, exposure=None)):
        return _by_default(reading, "negbinomial", "holds counts with an exposure")

    table = reading.prepared(family)
    suited = None if left.needed else _for_support(table, is_rate=rates)
    if family:
        return Choice(family, table, suited=suited)
    unlogged = (bool(offsets) or request.offset is not None) and not logged
    either = unlogged and (suited or _holds_counts(table)) and _may_be_logarithm(table, offsets)
    if either or (unlogged and suited and not reading.lone_net):
        raise ValueError(
            f"{table.target.name!r} {REASONS[suited] if suited else 'holds whole numbers'}, so the "
            f"scale of the offset is not clear. Pass family={suited or 'negbinomial'!r} if it is a "
            "logarithm, or family='gaussian' if it is in the response's own units."
        )
    # Eve's law needs normal noise, as do an offset in the target's units and a wide table's prior.
    wide = len(table.inputs.names) > len(table.y)
    normal = request.by_a_papers_method or not request.has_chains or unlogged
    if suited and not (normal or (wide and reading.lone_net)):
        return _by_default(reading, suited, REASONS[suited])
    return Choice(_on_the_whole_line(reading, table, wide=wide), table, suited=suited)


def _is_logarithm(node: Node) -> bool:
    """Whether it is a sum of multiples of natural logarithms of columns, and of constants."""
    if isinstance(node, expr.Grouping):
        return _is_logarithm(node.expression)
    if isinstance(node, expr.Unary):
        return _is_logarithm(node.right)
    if isinstance(node, expr.Binary):
        sign, varying = node.operator.lexeme, [x for x in (node.left, node.right) if columns_in(x)]
        scaled = len(varying) == 1 and (sign == "*" or (sign == "/" and varying[0] is node.left))
        return (sign in ("+", "-") or scaled) and all(map(_is_logarithm, varying))
    if function_of(node) in ("I", "center"):
        return all(map(_is_logarithm, node.args))
    return function_of(node) in ("log", "log1p")


def _may_be_logarithm(table: Prepared, offsets: Sequence[Expression]) -> bool:
    parts: list[Any] = [table.columns.numbers(x) for x in offsets]
    parts = parts or [read_offset(table.columns.given)]
    return bool(np.abs(np.sum(parts, axis=0)).max() < _LARGEST_LOG_EXPOSURE)


def _by_default(reading: Reading, family: str, reason: str) -> Choice:
    table = reading.prepared(family)
    note = f"The family is {family}, as {table.target.name!r} {reason}."
    notes = f"{note} To choose another, use family=.", *table.notes
    return Choice(family, replace(table, notes=notes), by_default=True)


def _implied(left: LeftSide, family: str | None) -> str | None:
    """The family that is given, which must suit the left side; or else any that it implies."""
    if family is None:
        if left.trials or left.event:
            return "binomial" if left.trials else "royston_parmar"
        return "gaussian" if left.status or left.error else None
    if left.error and not FAMILIES[family].takes_errors:
        able = [name for name, own in FAMILIES.items() if own.takes_errors]
        raise ValueError(f"se(y, error) needs one of the families {listing(able)}, not {family!r}.")
    if left.trials and FAMILIES[family].support != "successes":
        raise ValueError(
            f"p(successes, trials) needs family='binomial' or 'beta_binomial', not {family!r}."
        )
    if FAMILIES[family].support == "successes" and not left.trials:
        raise ValueError(
            f"family={family!r} needs the trials: formula='p(successes, trials) ~ ...'. For "
            "single trials use family='bernoulli'."
        )
    if left.censored and not FAMILIES[family].continuous:
        able = [name for name, own in FAMILIES.items() if own.continuous]
        raise ValueError(f"family={family!r} cannot be censored. Use one of {listing(able)}.")
    return family


def _require_parameter(name: str, choice: Choice, *, by_default: bool) -> None:
    family = FAMILIES[choice.family]
    if family.parameter(name):
        return
    names = [parameter.name for parameter in family.parameters]
    having = [other for other, own in FAMILIES.items() if own.parameter(name)]
    remedy = "Only the first formula names a response."
    if having:
        remedy = f"For {name!r}, choose a family that has it: {listing(having)}."
    raise ValueError(
        f"There is a formula for {name!r}, but the {'default ' * by_default}family "
        f"{choice.family!r} has no such parameter to give a formula. Those that "
        f"take one are: {', '.join(['the mean', *map(repr, names)])}. {remedy}"
    )


def _numbers(table: Prepared) -> np.ndarray | None:
    """The target's values, if it is one column that was read as numbers on the whole line."""
    target = table.target
    if target.classes or target.parts or target.support != "real":
        return None
    return read_numbers(Column(target.name, table.response), target.unit)


def _for_support(table: Prepared, *, is_rate: bool) -> str | None:
    """One of `REASONS`, for a target that is bounded by 0."""
    if (y := _numbers(table)) is None:
        return None
    weights = table.weights
    if _holds_shares(y, weights) and not is_rate:
        return "ordered_beta"
    if y.min() != 0 or len(np.unique(y)) < 3:
        return None
    zeros, ones, mean = (np.average(x, weights=weights) for x in (y == 0, y == 1, y))
    if (y % 1 > 0).any() or y.max() > limits.MOST_GUESSED_COUNT:
        return "hurdle_gamma" if zeros >= _MANY_ZEROS else None
    if zeros >= _MANY_ZEROS and ones < _FEW_ONES * (1 - zeros) and zeros > 3 * ones:
        return "zero_inflated_negbinomial"
    near = mean**2 < _NEAR_ZERO**2 * np.average((y - mean) ** 2, weights=weights)
    rows = observations({"y": y} if weights is None else {WEIGHT: weights}, _MOST_ROWS)
    dispersed = near and _unexplained(table.X, y, rows) >= _LEAST_DISPERSION * mean
    return "negbinomial" if dispersed else None


def _holds_shares(y: np.ndarray, weights: np.ndarray | None) -> bool:
    """Scores have few values between the ends, and amounts seldom stop just short of 1.

    A column that was rescaled by its range has one row at each end.
    """
    inside = np.unique(y[(y > 0) & (y < 1)])
    counts = np.ones(len(y)) if weights is None else weights
    reached = max(counts[y == 0].sum(), counts[y == 1].sum()) > 1 or (y.min() == 0) != (
        y.max() == 1
    )
    ended = y.min() == 0 or y.max() == 1
    return bool(
        y.min() >= 0 and 0.5 < y.max() <= 1 and len(inside) > _MOST_SCORES and ended and reached
    )


def _holds_counts(table: Prepared) -> bool:
    y = _numbers(table)
    return y is not None and bool(((y >= 0) & (y % 1 == 0)).all())


def _on_the_whole_line(reading: Reading, table: Prepared, *, wide: bool) -> str:
    """The default for classes, or for numbers whose support needs no link."""
    if table.target.classes:
        return "bernoulli" if len(table.target.classes) == 2 else "categorical"
    request, has_net = reading.request, bool(reading.formulas.sides[MEAN].calls_of(Net.call))
    # The noise reads a net, and only chains learn it. A treatment's effect is on the mean, which
    # normal noise estimates whatever the noise's true shape.
    # Slopes by group already let the variance change with the inputs. Noise that did so too could
    # shrink to nothing wherever the groups' lines are pinned, and each chain would pick its place.
    has_slopes = any(any(bar.effects) for bar in reading.formulas.sides[MEAN].bars)
    learnt = reading.lone_net or (has_net and request.has_chains and not has_slopes)
    tied = any(is_tied(y, table.weights) for y in table.y.reshape(len(table.y), -1).T)
    if not learnt or request.treatment is not None or wide or tied:
        return "gaussian"
    # Chains over effects or uncertain inputs read every row, and under a mixture cost more and mix
    # worse.
    exact = reading.completion or reading.has_monotone_nets
    by_batches = len(table.y) > LARGE_TABLE and reading.lone_net and not exact
    return "mixture" if by_batches else "adaptive"


def is_tied(y: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Whether noise that adapts would collapse onto a value that many rows share, such as 0."""
    counts = np.bincount(np.unique(y, return_inverse=True)[1], weights)
    coarse = len(counts) <= counts.sum() / _LEAST_REPEATS
    return counts.max() > max((_TIED_SHARE_IF_COARSE if coarse else _TIED_SHARE) * counts.sum(), 4)


def _unexplained(X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    """The residual variance of least squares, on as many columns as the rows can bear."""
    design = np.column_stack([np.ones(len(rows)), X[rows, : len(rows) // 4]])
    solved, _, rank, _ = np.linalg.lstsq(design, y[rows])
    return float(((y[rows] - design @ solved) ** 2).sum() / (len(rows) - rank))
