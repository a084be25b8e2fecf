"""The parts of a formula that stand for values: a column, or a computation such as log(x).

The library formulae parses them. Nothing runs as Python, so a formula from a file is safe to read.
"""

import re
from functools import cache
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import Scanner
from formulae.token import Token

from pp_stonet.io.cells import quoted
from pp_stonet.saved import saved

DOT = "."  # every column that the formula does not name
FACTORS = ("C", "T", "factor", "as.factor")
Node = Any  # of formulae's syntax tree
_WITH_EXPONENT = re.compile(r"(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


@saved
class Expression(NamedTuple):
    """A column by its name, or with `computed` the text of a computation."""

    text: str
    computed: bool = False
    as_levels: bool = False  # whether it is read as a factor

    @classmethod
    def of(cls, node: Node) -> "Expression":
        return cls(text_of(node), column_name(node) is None, callee(node) in FACTORS)

    @property
    def node(self) -> Node:
        if self.computed:
            return tree_of(self.text)
        return expr.QuotedName(Token("BQNAME", f"`{self.text}`"))

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(columns_in(self.node))) if self.computed else [self.text]

    @property
    def name(self) -> str:
        """What it is called as a net's input, where C(x) is just x."""
        return self.factor[0] if self.as_levels else self.text

    @property
    def factor(self) -> tuple[str, Any]:
        """The column of x, C(x) or T(x, level), and the baseline level if one is named."""
        node = self.node
        first, *rest = node.args if callee(node) in FACTORS and node.args else [node]
        baseline = [x.value if isinstance(x, expr.Assign) else x for x in rest]
        literal = all(isinstance(x, expr.Literal) for x in baseline)
        name = column_name(first)
        if name is None or not literal or len(rest) > (callee(node) == "T"):
            raise ValueError(
                f"The formula cannot read {self.text} as levels. Write C(column), or "
                "T(column, 'level') to choose the baseline."
            )
        return name, baseline[0].value if baseline else None

    @property
    def is_condition(self) -> bool:
        """Whether it is true or false, as I(x > 0) is."""
        if callee(node := self.node) != "I" or len(node.args) != 1:
            return False
        node = without_brackets(node.args[0])
        return isinstance(node, expr.Binary) and node.operator.lexeme[0] in "<>=!&|"

    def comparisons(self, column: str) -> list[Node]:
        """Those within it that read a column."""
        return [node for node in comparisons_in(self.node) if column in columns_in(node)]

    @property
    def compared(self) -> list[str]:
        """The columns that it compares with a level."""
        nodes = (node for node in comparisons_in(self.node) if compared_level(node) is not None)
        return [str(column_name(node.left)) for node in nodes]


Product = tuple[Expression, ...]  # a term of coefficients; () is the intercept


class _Scanner(Scanner):
    """Also reads & and numbers such as 1e-3."""

    current: int

    def scan_token(self) -> None:
        if number := _WITH_EXPONENT.match(self.code, self.current):
            self.current = number.end()
            self.add_token("NUMBER", float(number[0]))
        elif self.match("&"):
            self.add_token("AND")
        else:
            super().scan_token()


class _Parser(Parser):
    def comparison(self) -> Node:
        """As in R, & binds less tightly than a comparison, and more tightly than |."""
        node = super().comparison()
        while self.match("AND"):
            node = expr.Binary(node, self.previous(), super().comparison())
        return node


@cache
def tree_of(text: str) -> Node:
    tokens = _Scanner(text).scan(add_intercept=False)
    parser = _Parser([Token("IDENTIFIER", DOT) if x.kind == "PERIOD" else x for x in tokens])
    tree = parser.parse()
    if not parser.at_end():
        raise ParseError(f"{parser.peek().lexeme!r} is out of place")
    return tree


def callee(node: Node) -> str | None:
    return column_name(node.callee) if isinstance(node, expr.Call) else None


def function_of(node: Node) -> str | None:
    """The function that a node calls, however it is spelt: log for np.log(x) too."""
    name = callee(node)
    return name and name.removeprefix("np.")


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
    if isinstance(node, expr.Assign):  # a setting, as in raw=TRUE
        return []
    return [name for child in _children_of(node) for name in columns_in(child)]


def compared_level(node: Node) -> str | None:
    """The text in a comparison such as g == 'a', if the node is one."""
    if not (isinstance(node, expr.Binary) and node.operator.lexeme in ("==", "!=")):
        return None
    value = getattr(node.right, "value", None)
    return value if isinstance(value, str) and column_name(node.left) else None


def text_of(node: Node, outermost: bool = True) -> str:
    """A node as bambi names it."""
    if (name := column_name(node)) is not None:
        return name if outermost or name == DOT else quoted(name)
    if isinstance(node, expr.Literal):
        return node.lexeme or str(node.value)
    if isinstance(node, expr.Call):
        return f"{callee(node)}({', '.join(text_of(x, outermost=False) for x in node.args)})"
    if isinstance(node, expr.Assign):
        return f"{column_name(node.name)}={text_of(node.value, outermost=False)}"
    if isinstance(node, expr.Grouping):
        return f"({text_of(node.expression, outermost=False)})"
    right, sign = text_of(node.right, outermost=False), node.operator.lexeme
    if isinstance(node, expr.Unary):
        return sign + right
    return f"{text_of(node.left, outermost=False)} {sign} {right}"


def _children_of(node: Node) -> list[Node]:
    inner = [getattr(node, x) for x in ("left", "right", "expression", "value") if hasattr(node, x)]
    return getattr(node, "args", inner)


def depth_of(node: Node) -> int:
    """The number of levels in its tree."""
    depth, level = 0, [node]
    while level:
        depth, level = depth + 1, [child for own in level for child in _children_of(own)]
    return depth


def without_brackets(node: Node) -> Node:
    while isinstance(node, expr.Grouping):
        node = node.expression
    return node


def is_comparison(node: Node) -> bool:
    return isinstance(node, expr.Binary) and node.operator.lexeme[0] in "<>=!"


def calls_in(node: Node) -> list[Node]:
    """The outermost first."""
    within = [x for child in _children_of(node) for x in calls_in(child)]
    return [node] * isinstance(node, expr.Call) + within


def comparisons_in(node: Node) -> list[Node]:
    within = [x for child in _children_of(node) for x in comparisons_in(child)]
    return [node] * is_comparison(node) + within
