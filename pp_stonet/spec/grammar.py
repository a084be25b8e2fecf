"""Formulas as terms. The library formulae parses each, and expands its operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError
from formulae.resolver import Resolver, ResolverError
from formulae.scanner import ScanError
from formulae.terms import Term, Variable

from pp_stonet.encoding.expressions import (
    Expression,
    Node,
    Product,
    callee,
    column_name,
    text_of,
    tree_of,
)
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.summand import MEAN
from pp_stonet.terms.base import term_classes
from pp_stonet.terms.side import Bar, Call, RightSide

_LONGEST = 20_000
_EXAMPLE = "'y ~ x + net(a, b) + (1 | group)'"
_HINTS = {
    "^": "Write a power as I(x**2).",
    "||": "Write effects that are not correlated as (1 | g) + (0 + x | g).",
}
# What may stand around the response, and the roles of its arguments by their number.
_RESPONSES: dict[str, dict[int, tuple[str, ...]]] = {
    "Surv": {2: ("response", "event")},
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


def parse(text: str) -> tuple[LeftSide, RightSide]:
    try:
        if len(text) > _LONGEST:
            raise ParseError("it is too long")
        tree = tree_of(text)
        if not isinstance(tree, expr.Binary) or tree.operator.kind != "TILDE":
            raise ParseError("it needs a response, then ~, then the terms")
        right = _right(tree.right)
        return _left(tree.left), right
    except (ParseError, ScanError, ResolverError) as error:
        reason = str(error).rstrip(".")
    except (TypeError, ValueError, IndexError, AttributeError, RecursionError, NameError):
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


def _right(node: Node) -> RightSide:
    resolver = _Resolver(node)
    products, bars = resolver.terms(node), tuple(resolver.bars)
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
        products=tuple(sorted((x for x in products if not calls.get(x)), key=len)),
        bars=bars,
        calls=tuple(filter(None, calls.values())),
        excluded=tuple(product[0].text for product in resolver.absent),
    )
    for product in resolver.absent:
        if not side.has_dot or len(product) > 1 or product[0].computed:
            text = ":".join(part.text for part in product)
            raise ParseError(f"it takes away {text}, which it does not hold")
    return side


def _as_call(part: Expression) -> Call | None:
    """The call, if the part is one of a term such as net(...)."""
    function = callee(part.node)
    for kind in (kind for kind in term_classes() if function and kind.call == function):
        call = Call(kind.call, part.text, tuple(map(Expression.of, part.node.args)))
        try:
            kind.check_call(call)
        except ValueError as error:
            raise ParseError(str(error)) from error
        return call
    return None


class _Resolver(Resolver):
    """Leaves calls as they are. It adds and subtracts by itself, so that nothing is passed over."""

    def __init__(self, tree: Node) -> None:
        super().__init__(tree)
        self.calls: dict[str, Expression] = {}
        self.bars: list[Bar] = []
        self.absent: list[Product] = []  # taken away, though not there

    def terms(self, node: Node) -> list[Product]:
        """Those of a sum, which starts with an intercept. Its bars go to `bars`."""
        found: dict[frozenset[Expression], Product] = {frozenset(): ()}
        for adds, summand in _summands(node, adds=True):
            inner = summand.expression if isinstance(summand, expr.Grouping) else None
            if adds and isinstance(inner, expr.Binary) and inner.operator.kind == "PIPE":
                effects = tuple(sorted(self.terms(inner.left), key=len))
                if not effects:
                    raise ParseError(f"nothing varies in {text_of(summand)}")
                self.bars += [Bar(effects, factor) for factor in self._products(inner.right)]
            elif isinstance(summand, expr.Literal) and summand.value in (0, 1):
                found.pop(frozenset(), None)
                found = {frozenset(): (), **found} if adds == summand.value else found
            elif adds:
                for product in self._products(summand):
                    found.setdefault(frozenset(product), product)
            else:
                removed = self._products(summand)
                self.absent += [x for x in removed if not found.pop(frozenset(x), None)]
        return list(found.values())

    def _products(self, node: Node) -> list[Product]:
        resolved = node.accept(self)
        terms = getattr(resolved, "common_terms", [resolved])
        names = [[part.name for part in getattr(term, "components", ())] for term in terms]
        if not all(own and all(isinstance(name, str) for name in own) for own in names):
            raise ParseError(f"{text_of(node)} holds a number where a column should be")
        return [tuple(self.calls.get(name, Expression(name)) for name in own) for own in names]

    def visitCallExpr(self, node: Node) -> Term:
        self.calls[text_of(node)] = Expression.of(node)
        return Term(Variable(text_of(node)))

    def visitVariableExpr(self, node: Node) -> Term:
        return Term(Variable(column_name(node)))

    def visitBinaryExpr(self, node: Node) -> Any:
        kind = node.operator.kind
        if kind == "STAR_STAR" and not isinstance(node.left, expr.Grouping):
            raise ParseError(f"a power must stand in I(), as I({text_of(node)})")
        if kind == "PIPE":
            raise ParseError(f"({text_of(node)}) must be added as a term by itself")
        return super().visitBinaryExpr(node)


def _summands(node: Node, *, adds: bool) -> list[tuple[bool, Node]]:
    sign = node.operator.kind if isinstance(node, expr.Binary | expr.Unary) else None
    if sign not in ("PLUS", "MINUS"):
        return [(adds, node)]
    before = _summands(node.left, adds=adds) if isinstance(node, expr.Binary) else []
    return before + _summands(node.right, adds=adds == (sign == "PLUS"))
