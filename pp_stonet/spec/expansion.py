"""A formula's operators, expanded as R does (Wilkinson and Rogers, 1973).

    a * b = a + b + a:b,    a / b = a + a:b,    (a + b + c)**2 = (a + b + c) * (a + b + c).

The terms are counted as they come, since a short formula can stand for millions.
"""

from collections.abc import Iterable, Mapping, Sequence

from formulae import expr
from formulae.parser import ParseError

from pp_stonet.encoding.expressions import (
    DOT,
    Expression,
    Node,
    Product,
    column_name,
    depth_of,
    text_of,
)
from pp_stonet.io.limits import MAX_COEFFICIENTS
from pp_stonet.terms.side import Bar

_Terms = dict[frozenset[Expression], Product]  # a:b and b:a are one term
_INTERCEPT: _Terms = {frozenset(): ()}
_MOST_TERMS = 2 * MAX_COEFFICIENTS  # some may yet be taken away
_DEEPEST = 200  # of a computation's tree, which is evaluated by recursion
TOO_DEEP = f"it chains over {_DEEPEST} operations; add their result to the table as a column"


class Expansion:
    """The terms of a right side. `meanings` gives the columns that a name, such as the dot, is."""

    def __init__(self, node: Node, meanings: Mapping[str, Sequence[str]]) -> None:
        self.bars: list[Bar] = []
        self.absent: list[Product] = []  # taken away, though not there
        self._meanings = meanings
        self.products = self._with_intercept(node)

    def _with_intercept(self, node: Node) -> tuple[Product, ...]:
        """The simplest first."""
        terms, intercept = self._sum(node, adds=True)
        return tuple(
            sorted((terms if intercept is False else _INTERCEPT | terms).values(), key=len)
        )

    def _sum(self, node: Node, *, adds: bool) -> tuple[_Terms, bool | None]:
        """Its terms, and whether it asks for an intercept, if it says. Bars go to `bars`."""
        found, intercept = _Terms(), None
        for sign, summand in summands(node):
            own, said = _Terms(), None
            if isinstance(summand, expr.Literal) and summand.value in (0, 1):
                said = bool(summand.value)
            elif not isinstance(summand, expr.Grouping):
                own = self._operand(summand)
            elif _operator(summand.expression) == "PIPE" and sign and adds:
                self._add_bars(summand.expression)
            else:
                own, said = self._sum(summand.expression, adds=adds and sign)
            intercept = intercept if said is None else said == sign
            if sign:
                found = _joined(own.values(), found)
            else:
                self.absent += [x for key, x in own.items() if not found.pop(key, None)]
        return found, intercept

    def _add_bars(self, node: Node) -> None:
        if not (effects := self._with_intercept(node.left)):
            raise ParseError(f"nothing varies in ({text_of(node)})")
        self.bars += [Bar(effects, factor) for factor in self._operand(node.right).values()]

    def _operand(self, node: Node) -> _Terms:
        if (name := column_name(node)) is not None:
            return _joined((Expression(x),) for x in self._meanings.get(name, [name]))
        if isinstance(node, expr.Call):
            return _joined([(Expression.of(shallow(node)),)])
        kind = _operator(node)
        if isinstance(node, expr.Grouping) or kind in ("PLUS", "MINUS"):
            terms, intercept = self._sum(getattr(node, "expression", node), adds=False)
            if intercept is None:
                return terms
        elif kind == "PIPE":
            raise ParseError(f"({text_of(node)}) must be added as a term by itself")
        elif kind == "STAR_STAR":
            return self._power(node)
        elif kind in ("COLON", "STAR", "SLASH"):
            return _combined(kind, self._operand(node.left), self._operand(node.right))
        elif kind:
            raise ParseError(f"a comparison must stand in I(), as I({text_of(node)})")
        raise ParseError(f"{text_of(node)} holds a number where a column should be")

    def _power(self, node: Node) -> _Terms:
        if not (isinstance(node.left, expr.Grouping) or column_name(node.left) == DOT):
            raise ParseError(f"a power must stand in I(), as I({text_of(node)})")
        order = node.right.value if isinstance(node.right, expr.Literal) else None
        if not isinstance(order, int) or order < 1:
            raise ParseError(f"the power in {text_of(node)} must be a whole number from 1")
        found = base = self._operand(node.left)
        for _ in range(min(order, len(base)) - 1):
            found = _combined("STAR", found, base)
        return found


def shallow(node: Node) -> Node:
    """The node, unless it is too deep to compute."""
    if depth_of(node) > _DEEPEST:
        raise ParseError(TOO_DEEP)
    return node


def _combined(kind: str, left: _Terms, right: _Terms) -> _Terms:
    outer: Iterable[Product] = left.values()
    if kind == "SLASH":
        outer = [tuple(part for product in outer for part in product)]
    main = {"COLON": {}, "SLASH": left, "STAR": _joined(right.values(), left)}[kind]
    return _joined((tuple(dict.fromkeys(a + b)) for a in outer for b in right.values()), main)


def _joined(products: Iterable[Product], earlier: _Terms | None = None) -> _Terms:
    found = dict(earlier or {})
    for product in products:
        found.setdefault(frozenset(product), product)
        if len(found) > _MOST_TERMS:
            raise ParseError(f"it has over {MAX_COEFFICIENTS} terms; put columns in net(...)")
    return found


def _operator(node: Node) -> str | None:
    return node.operator.kind if isinstance(node, expr.Binary | expr.Unary) else None


def summands(node: Node) -> list[tuple[bool, Node]]:
    """Each with whether it is added. A long sum is a deep tree, so this does not recurse."""
    found, waiting = [], [(True, node)]
    while waiting:
        adds, node = waiting.pop()
        if (sign := _operator(node)) not in ("PLUS", "MINUS"):
            found.append((adds, node))
            continue
        waiting.append((adds == (sign == "PLUS"), node.right))
        waiting += [(adds, node.left)] if isinstance(node, expr.Binary) else []
    return found
