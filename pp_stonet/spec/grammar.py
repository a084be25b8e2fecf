"""Formulas as terms. The library formulae parses each, and `expansion.py` expands it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError
from formulae.scanner import ScanError

from pp_stonet.encoding.expressions import (
    DOT,
    Expression,
    Node,
    Product,
    callee,
    comparisons_in,
    is_comparison,
    text_of,
    tree_of,
    without_brackets,
)
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.summand import MEAN
from pp_stonet.spec.expansion import TOO_DEEP, Expansion, shallow
from pp_stonet.terms.base import term_classes
from pp_stonet.terms.constraints import require_in_place
from pp_stonet.terms.net import Net
from pp_stonet.terms.side import Call, RightSide

_LONGEST = 20_000
_EXAMPLE = "'y ~ x + net(a, b) + (1 | group)'"
_HINTS = {
    "^": "Write ** for ^: a power as I(x**2), and interactions as (a + b + c)**2.",
    "%in%": "Write b %in% a as a:b, and a + b %in% a as a / b.",
    "||": "Write effects that are not correlated as (1 | g) + (0 + x | g).",
}
# What may stand around the response, and the roles of its arguments by their number.
_RESPONSES: dict[str, dict[int, tuple[str, ...]]] = {
    "Surv": {2: ("response", "event"), 3: ("entry", "response", "event")},
    "se": {2: ("response", "error")},
    "censored": {2: ("response", "status"), 3: ("response", "upper", "status")},
    **dict.fromkeys(("p", "prop", "proportion"), {2: ("response", "trials")}),
}


class Formulas(NamedTuple):
    """All those of a model."""

    texts: tuple[str, ...]  # as the user wrote them
    left: LeftSide
    sides: dict[str, RightSide]  # by parameter, the mean's first

    @property
    def columns(self) -> list[str]:
        """Those that they name."""
        named = (name for side in self.sides.values() for name in side.columns)
        return list(dict.fromkeys([*self.left.columns, *named]))


def parse_formulas(formula: Any) -> Formulas:
    """One text, or a list whose first names the response. With None, it is y ~ net(.)."""
    if formula is None:
        return Formulas((), LeftSide(), {MEAN: parse("y ~ net(.)")[1]})
    texts = [formula] if isinstance(formula, str) else formula
    if not (isinstance(texts, Sequence) and texts and all(isinstance(x, str) for x in texts)):
        raise TypeError(
            f"formula must be a text, such as {_EXAMPLE}, or a list of them, such as "
            f"['y ~ net(x)', 'sigma ~ x'], not {formula!r:.80}."
        )
    (left, first), *others = map(parse, texts)
    for own, side in [(left, first), *others]:
        _require_plain(side, own)
    sides, written = {MEAN: first}, {MEAN: texts[0]}
    for text, (own, side) in zip(texts[1:], others, strict=True):
        name = own.response.text if own.response else ""
        if own != LeftSide(Expression(name)):
            raise ValueError(
                f"The formula {text!r} must have just a parameter's name on its left, as in "
                "'sigma ~ x'. Only the first formula names the response."
            )
        if own == left and name not in _parameter_names():
            name = MEAN
        if name in sides:
            raise ValueError(
                f"There are two formulas for {'the ' * (name == MEAN)}{name}: {written[name]!r} "
                f"and {text!r}. Join their terms in one."
            )
        sides[name], written[name] = side, text
    return Formulas(tuple(texts), left, sides)


def parse(
    text: str, meanings: Mapping[str, Sequence[str]] | None = None
) -> tuple[LeftSide, RightSide]:
    """`meanings` are as in `Expansion`. Without them, a dot is left as it is."""
    try:
        if len(text) > _LONGEST:
            raise ParseError("it is too long")
        tree = tree_of(text)
        if not isinstance(tree, expr.Binary) or tree.operator.kind != "TILDE":
            raise ParseError("it needs a response, then ~, then the terms")
        right = _right(tree.right, meanings or {})
        return _left(shallow(tree.left)), right
    except (ParseError, ScanError) as error:
        reason = str(error).rstrip(".")
    except RecursionError:
        reason = TOO_DEEP
    except (TypeError, ValueError, IndexError, AttributeError, NameError):
        reason = "its terms or its quotes do not fit together"
    hints = [hint for sign, hint in _HINTS.items() if sign in text]
    usual = f"Write it like {_EXAMPLE}, with backquotes around a name such as `two words`."
    raise ValueError(f"The formula {text[:200]!r} cannot be read: {reason}. {(*hints, usual)[0]}")


def _parameter_names() -> set[str]:
    return {parameter.name for family in FAMILIES.values() for parameter in family.parameters}


def _left(node: Node) -> LeftSide:
    text_of(node)  # which refuses what it cannot name
    if (name := callee(node)) not in _RESPONSES:
        if isinstance(node, expr.Binary):
            raise ParseError("it needs one response; for arithmetic write I(a - b) ~ ...")
        return LeftSide(Expression.of(node))
    forms = _RESPONSES[str(name)]
    if len(node.args) not in forms:
        usage = " or ".join(f"{name}({', '.join(roles)})" for roles in forms.values())
        raise ParseError(f"its left side must be {usage}")
    roles = forms[len(node.args)]
    return LeftSide(**dict(zip(roles, map(Expression.of, node.args), strict=True)))


def _right(node: Node, meanings: Mapping[str, Sequence[str]]) -> RightSide:
    found = Expansion(node, meanings)
    products, bars = found.products, tuple(found.bars)
    effects = [(set(effect), set(bar.factor)) for bar in bars for effect in bar.effects]
    if any(own in effects[:k] for k, own in enumerate(effects)):
        raise ParseError("an effect varies by one factor twice; (0 + x | g) has no intercept")

    within_bars = [product for bar in bars for product in (*bar.effects, bar.factor)]
    for product in (*within_bars, *(product for product in products if len(product) > 1)):
        for call in filter(None, map(_as_call, product)):
            raise ParseError(f"{call.function}(...) must be a term by itself")
    calls: dict[Product, Call | None] = {
        product: _as_call(product[0]) for product in products if len(product) == 1
    }
    side = RightSide(
        products=tuple(x for x in products if not calls.get(x)),
        bars=bars,
        calls=tuple(filter(None, calls.values())),
        excluded=tuple(x[0].text for x in found.absent if len(x) == 1 and not x[0].computed),
    )
    if any(part.text == DOT for product in within_bars for part in product):
        raise ParseError("the effects of a group cannot hold a dot; name their columns")
    for product in () if side.has_plain_dot else found.absent:
        if not (side.has_dot or meanings) or len(product) > 1 or product[0].computed:
            text = ":".join(part.text for part in product)
            raise ParseError(f"it takes away {text}, which it does not hold")
    return side.with_means_by_level()


def _as_call(part: Expression) -> Call | None:
    """The call, if the part is one of a term such as net(...)."""
    function = callee(part.node)
    for kind in (kind for kind in term_classes() if function and kind.call == function):
        call = Call(kind.call, part.text, tuple(map(Expression.of, part.node.args)))
        try:
            return kind.read_call(call)
        except ValueError as error:
            raise ParseError(str(error)) from error
    return None


def _require_plain(side: RightSide, left: LeftSide) -> None:
    """Refuse what R would not read as we compute it. Only old saved fits may hold these."""
    for call in (call for call in side.calls if call.function == Net.call):
        arguments = (without_brackets(x.node) for x in call.arguments)
        for node in (x for x in arguments if isinstance(x, expr.Binary)):
            raise ValueError(
                f"{call.text} is ambiguous. Separate its columns by commas, or for one computed "
                f"input write I({text_of(node)})."
            )
    outside = side._replace(calls=tuple(x for x in side.calls if x.function != Net.call)).parts
    outside += filter(None, left)
    for part in (*side.parts, *filter(None, left)):
        require_in_place(part, is_input=part not in outside)
        for node in (x for x in comparisons_in(part.node) if is_comparison(x.left)):
            second = f"{text_of(node.left.right, False)} {node.operator.lexeme}"
            raise ValueError(
                f"{text_of(node)} compares the result of a comparison. For a range, write "
                f"{text_of(node.left)} & {second} {text_of(node.right, False)}."
            )
