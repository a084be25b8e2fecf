"""A formula's text as terms. The library formulae parses it and expands its operators.

Nothing here or in `formula_values.py` evaluates Python, so a formula from a file is safe to read.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.resolver import Resolver, ResolverError
from formulae.scanner import ScanError, Scanner
from formulae.terms import Term, Variable
from formulae.token import Token

from pp_stonet.io.cells import quoted

REST = "."  # every column that the formula does not name
Node = Any  # of formulae's syntax tree
Product = tuple[str, ...]  # a term, as the texts of its parts; () is the intercept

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


class Bar(NamedTuple):
    """Effects that vary together, by the levels of a factor."""

    effects: tuple[Product, ...]
    factor: Product


@dataclass(frozen=True)
class Syntax:
    text: str
    left: dict[str, Node]  # by role: "response", and any of "event", "status", "upper", "trials"
    terms: tuple[Product, ...]
    bars: tuple[Bar, ...]
    nets: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    calls: dict[str, Node]  # by their text
    excluded: tuple[str, ...]  # the columns that are taken away from the dot

    def node(self, part: str) -> Node:
        return self.calls.get(part) or expr.QuotedName(Token("BQNAME", f"`{part}`"))

    def columns_of(self, parts: Iterable[str]) -> set[str]:
        return {name for part in parts for name in columns_in(self.node(part))}

    def columns_of_role(self, role: str) -> list[str]:
        return columns_in(self.left.get(role))

    @property
    def columns_outside_nets(self) -> set[str]:
        products = (*self.terms, *(x for bar in self.bars for x in (*bar.effects, bar.factor)))
        own = self.columns_of(part for product in products for part in product)
        return own.union(*map(columns_in, (*self.left.values(), *self.offsets)))

    @property
    def all_columns(self) -> list[str]:
        inside = (columns_in(node) for net in self.nets for node in net)
        return sorted(self.columns_outside_nets.union(*inside))


@cache
def _parse(text: str) -> Syntax:
    tokens = Scanner(text).scan(add_intercept=False)
    parser = Parser([Token("IDENTIFIER", REST) if t.kind == "PERIOD" else t for t in tokens])
    tree = parser.parse()
    if not parser.at_end():
        raise ParseError(f"{parser.peek().lexeme!r} is out of place")
    if not isinstance(tree, expr.Binary) or tree.operator.kind != "TILDE":
        raise ParseError("it needs a response, then ~, then the terms")
    resolver = _Resolver(tree.right)
    common, bars = resolver.terms(tree.right), tuple(resolver.bars)
    effects = [(set(effect), set(bar.factor)) for bar in bars for effect in bar.effects]
    if any(own in effects[:k] for k, own in enumerate(effects)):
        raise ParseError("an effect varies by one factor twice; (0 + x | g) has no intercept")
    special: dict[str, list[Node]] = {"net": [], "offset": []}
    for product in (*common, *(x for bar in bars for x in (*bar.effects, bar.factor))):
        for call in (resolver.calls.get(part) for part in product):
            if (name := callee(call)) in special:
                if len(product) > 1 or product not in common or call in special[name]:
                    raise ParseError(f"{name}(...) must be a term by itself")
                special[name].append(call)
    if not all(call.args for call in special["net"]):
        raise ParseError("net() needs its columns, or a dot for all that are not named elsewhere")
    if any(len(call.args) != 1 for call in special["offset"]):
        raise ParseError("offset(...) takes one argument")
    plain = [x for x in common if not x or callee(resolver.calls.get(x[0])) not in special]
    nets, offsets = [tuple(c.args) for c in special["net"]], [c.args[0] for c in special["offset"]]
    terms = tuple(sorted(plain, key=len))
    dotted = (REST,) in terms or any(column_name(x) == REST for net in nets for x in net)
    for product in resolver.absent:
        if not dotted or len(product) > 1 or product[0] in resolver.calls:
            raise ParseError(f"it takes away {':'.join(product)}, which it does not hold")
    more = tuple(nets), tuple(offsets), resolver.calls, tuple(x[0] for x in resolver.absent)
    return Syntax(text, _left(tree.left), terms, bars, *more)


def parse(text: Any) -> Syntax:
    if not isinstance(text, str):
        raise TypeError(f"formula must be a text, such as {_EXAMPLE}, not {type(text).__name__}.")
    try:
        if len(text) > _LONGEST:
            raise ParseError("it is too long")
        return _parse(text)
    except (ParseError, ScanError, ResolverError) as error:
        reason = str(error).rstrip(".")
    except (TypeError, ValueError, IndexError, AttributeError, RecursionError, NameError):
        reason = "its terms or its quotes do not fit together"
    hints = [hint for sign, hint in _HINTS.items() if sign in text]
    usual = f"Write it like {_EXAMPLE}, with backquotes around a name such as `two words`."
    raise ValueError(f"The formula {text[:200]!r} cannot be read: {reason}. {(*hints, usual)[0]}")


def callee(node: Node) -> str | None:
    return column_name(node.callee) if isinstance(node, expr.Call) else None


def column_name(node: Node) -> str | None:
    """The name, if the node is just a name."""
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    if isinstance(node, expr.Variable) and node.level:
        raise ParseError("a level in brackets is not supported; of two classes the second counts")
    return node.name.lexeme if isinstance(node, expr.Variable) else None


def columns_in(node: Node) -> list[str]:
    if (name := column_name(node)) is not None:
        return [name]
    return [name for child in children_of(node) for name in columns_in(child)]


def children_of(node: Node) -> list[Node]:
    inner = [getattr(node, x) for x in ("left", "right", "expression", "value") if hasattr(node, x)]
    return getattr(node, "args", inner)


def text_of(node: Node, outermost: bool = True) -> str:
    """A node as bambi names it."""
    if (name := column_name(node)) is not None:
        return name if outermost or name == REST else quoted(name)
    if isinstance(node, expr.Literal):
        return node.lexeme or str(node.value)
    if isinstance(node, expr.Call):
        return f"{callee(node)}({', '.join(text_of(x, False) for x in node.args)})"
    if isinstance(node, expr.Assign):
        return f"{column_name(node.name)}={text_of(node.value, False)}"
    if isinstance(node, expr.Grouping):
        return f"({text_of(node.expression, False)})"
    right, sign = text_of(node.right, False), node.operator.lexeme
    return (
        sign + right
        if isinstance(node, expr.Unary)
        else f"{text_of(node.left, False)} {sign} {right}"
    )


class _Resolver(Resolver):
    """Leaves calls as they are. It adds and subtracts by itself, so that nothing is passed over."""

    def __init__(self, tree: Node) -> None:
        super().__init__(tree)
        self.calls: dict[str, Node] = {}
        self.bars: list[Bar] = []
        self.absent: list[Product] = []  # taken away, though not there

    def terms(self, node: Node) -> list[Product]:
        """Those of a sum, which starts with an intercept. Its bars go to `bars`."""
        found: dict[frozenset[str], Product] = {frozenset(): ()}
        for adds, own in _summands(node, True):
            inner = own.expression if isinstance(own, expr.Grouping) else None
            if adds and isinstance(inner, expr.Binary) and inner.operator.kind == "PIPE":
                effects = tuple(sorted(self.terms(inner.left), key=len))
                if not effects:
                    raise ParseError(f"nothing varies in {text_of(own)}")
                self.bars += [Bar(effects, factor) for factor in self._products(inner.right)]
            elif isinstance(own, expr.Literal) and own.value in (0, 1):
                found.pop(frozenset(), None)
                found = {frozenset(): (), **found} if adds == own.value else found
            elif adds:
                found = {frozenset(x): x for x in (*found.values(), *self._products(own))} | found
            else:
                self.absent += [x for x in self._products(own) if not found.pop(frozenset(x), None)]
        return list(found.values())

    def _products(self, node: Node) -> list[Product]:
        resolved = node.accept(self)
        terms = getattr(resolved, "common_terms", [resolved])
        products = [tuple(part.name for part in getattr(x, "components", ())) for x in terms]
        if not all(own and all(isinstance(part, str) for part in own) for own in products):
            raise ParseError(f"{text_of(node)} holds a number where a column should be")
        return products

    def visitCallExpr(self, node: Node) -> Term:
        self.calls[text_of(node)] = node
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


def _summands(node: Node, adds: bool) -> list[tuple[bool, Node]]:
    sign = node.operator.kind if isinstance(node, expr.Binary | expr.Unary) else None
    if sign not in ("PLUS", "MINUS"):
        return [(adds, node)]
    before = _summands(node.left, adds) if isinstance(node, expr.Binary) else []
    return before + _summands(node.right, adds == (sign == "PLUS"))


def _left(node: Node) -> dict[str, Node]:
    text_of(node)  # which refuses what it cannot name
    if (name := callee(node)) not in _RESPONSES:
        if isinstance(node, expr.Binary):
            raise ParseError("it needs one response; for arithmetic write I(a - b) ~ ...")
        return {"response": node}
    forms = _RESPONSES[str(name)]
    if len(node.args) not in forms:
        usage = " or ".join(f"{name}({', '.join(roles)})" for roles in forms.values())
        raise ParseError(f"its left side must be {usage}")
    return dict(zip(forms[len(node.args)], node.args, strict=True))
