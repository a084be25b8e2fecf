"""What may stand within net(...) beside columns: increasing, decreasing, cyclic and by=."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from formulae import expr

from pp_stonet.encoding.cyclic import CYCLIC, period_of
from pp_stonet.encoding.encodings import Levels
from pp_stonet.encoding.expressions import DOT, Expression, callee, calls_in, column_name, text_of
from pp_stonet.io.cells import fold
from pp_stonet.terms.context import Context
from pp_stonet.terms.side import Call, columns_of

SIGNS = {"increasing": 1, "decreasing": -1}


def with_constraints(call: Call) -> Call:
    """The call with its plain inputs as arguments, among which its factor is the last."""
    inputs, signs, by = [], dict[Expression, int](), None
    for argument in call.arguments:
        node = argument.node
        if isinstance(node, expr.Assign):
            if by or column_name(node.name) != "by":
                raise ValueError(
                    f"net(...) takes by= once, and no other setting such as {argument.text}"
                )
            by = _factor(Expression.of(node.value))
            continue
        if callee(node) == CYCLIC:
            period_of(node)
        if sign := SIGNS.get(callee(node) or ""):
            if len(node.args) != 1 or column_name(node.args[0]) == DOT:
                raise ValueError(f"{argument.text} must hold one input; repeat it for others")
            if callee(node.args[0]) == CYCLIC:
                raise ValueError(f"{argument.text} cannot both repeat itself and be monotone")
            argument = Expression.of(node.args[0])
            if signs.setdefault(argument, sign) != sign:
                raise ValueError(f"{argument.text} cannot be both increasing and decreasing")
        inputs.append((argument, bool(sign)))
    if not inputs:
        raise ValueError("net() needs its columns, or a dot for all that are not named elsewhere")

    free = [x for x, constrained in inputs if not constrained] + [by] * bool(by)
    for name in sorted({*columns_of(signs)} & {*columns_of(filter(None, free))}):
        raise ValueError(
            f"{call.text} also reads {name} freely, and so would not be monotone in it"
        )
    arguments = tuple(x for x, _ in inputs) + ((by,) if by else ())
    return call._replace(
        arguments=arguments, by=by, signs=tuple((x.name, sign) for x, sign in signs.items())
    )


def require_in_place(part: Expression, *, is_input: bool) -> None:
    """Raise if a part holds a constraint, other than as a whole input of a net."""
    for node in calls_in(part.node)[is_input and callee(part.node) == CYCLIC :]:
        if callee(node) in (CYCLIC, *SIGNS):
            raise ValueError(
                f"{text_of(node)} must be an input of a net, by itself: net({text_of(node)}, ...)."
            )


def signs_of_columns(call: Call, context: Context, positions: Sequence[int]) -> tuple[int, ...]:
    """Of a net's columns at `positions` in X, or none if all are free.

    The indicator of missing cells is free, and all the levels of an ordered factor have its sign.
    """
    encoder, wanted = context.table.inputs, dict(call.signs)
    signs = np.array([wanted.get(encoder.names[i], 0) for i in encoder.owner])
    signs[list(encoder.gaps)] = 0
    for encoding in (x for x in encoder.encodings if x.name in wanted and isinstance(x, Levels)):
        if not (encoding.ordered or _are_numbers(encoding)):
            raise ValueError(
                f"{call.text} cannot be monotone in {encoding.name!r}, whose levels have no order. "
                "Give them as numbers, or as a pandas Categorical with ordered=True."
            )
    if not signs[list(positions)].any():
        return ()
    target, treatment = context.table.target, fold(str(context.treatment))
    if target.support != "ordered" and len(target.classes or ()) > 2 and not context.scale.prefix:
        raise ValueError(
            f"{call.text} cannot be monotone, as the classes of {target.name!r} have no order. If "
            "they have one, pass family='ordinal'."
        )
    if context.treatment and any(fold(name) != treatment for name in wanted):
        raise ValueError(
            f"With treatment=, only the treatment can be monotone in {call.text}, as the other "
            "inputs also enter the propensity. Take their constraints out."
        )
    return tuple(signs[list(positions)].tolist())


def _are_numbers(factor: Levels) -> bool:
    in_order = pd.to_numeric(pd.Series(factor.levels), errors="coerce")
    return in_order.is_monotonic_increasing or factor.levels == ("False", "True")


def _factor(by: Expression) -> Expression:
    if by.text == DOT or (by.computed and not by.as_levels):
        raise ValueError(f"by= takes one column, as g or C(g), and not {text_of(by.node)}")
    return by._replace(as_levels=True)
