"""What a model's formulas hold, and those formulas with a term added or changed, for remedies."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

from formulae import expr

from pp_stonet.encoding.design import parts_of
from pp_stonet.encoding.expressions import (
    DOT,
    Expression,
    Node,
    callee,
    calls_in,
    column_name,
    columns_in,
    comparisons_in,
    text_of,
    tree_of,
    without_brackets,
)
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.io.cells import quoted
from pp_stonet.model.families.base import Family
from pp_stonet.model.specification import Specification
from pp_stonet.model.summand import MEAN
from pp_stonet.spec.expansion import summands
from pp_stonet.terms.base import term_classes
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.constraints import SIGNS
from pp_stonet.terms.net import Net

_MOST_NAMED = 8  # columns, beyond which a net is written with a dot


@dataclass(frozen=True)
class Outline:
    """Its `with_` methods change `formulas` alone. The rest still describes the fitted model."""

    formulas: tuple[str, ...]  # the mean's first
    specification: Specification
    inputs: InputEncoder
    by_target: bool = False  # whether the call gave a target, which a formula must replace

    @property
    def family(self) -> Family:
        return self.specification.likelihood

    @property
    def noise_parameter(self) -> str | None:
        """The family's parameter for the spread of the response, if it has one."""
        return next((x.name for x in self.family.parameters if x.link == "log"), None)

    def coefficients(self, parameter: str = MEAN) -> dict[str, Expression]:
        """By column that has coefficients, the first function of it alone that they multiply."""
        found: dict[str, Expression] = {}
        for part in (x for term in self._linear(parameter) for x in parts_of(term.regressors)):
            if len(part.columns) == 1:
                found.setdefault(part.columns[0], part)
        return found

    def products(self, parameter: str = MEAN) -> list[set[str]]:
        """The columns that each coefficient reads."""
        return [x.columns for term in self._linear(parameter) for x in term.regressors]

    def nets(self, parameter: str = MEAN) -> list[list[str]]:
        """The columns that each net reads."""
        nets = (x for x in self.specification.terms_of(parameter) if isinstance(x, Net))
        each = (
            [*(x for name in net.inputs for x in self.inputs.sources(name)), *net.columns]
            for net in nets
        )
        return [list(dict.fromkeys(names)) for names in each]

    def in_nets(self, parameter: str = MEAN) -> list[str]:
        return list(dict.fromkeys(name for net in self.nets(parameter) for name in net))

    def monotone(self, parameter: str = MEAN) -> list[str]:
        """The columns in which one of its nets is monotone."""
        nets = (x for x in self.specification.terms_of(parameter) if isinstance(x, Net) and x.signs)
        signed = (name for net in nets for name in compress(net.inputs, net.signs))
        return list(dict.fromkeys(x for name in signed for x in self.inputs.sources(name)))

    def columns(self, parameter: str = MEAN) -> list[str]:
        """Those that its coefficients and nets read."""
        return list(dict.fromkeys([*self.coefficients(parameter), *self.in_nets(parameter)]))

    def written(self, column: str) -> str:
        """A column as the mean's coefficients read it, such as log(x) or C(g)."""
        part = self.coefficients().get(column)
        return quoted(column) if part is None else text_of(part.node, outermost=False)

    def with_terms(
        self, parameter: str, added: Sequence[str] = (), changed: Mapping[str, str] | None = None
    ) -> Self:
        """With terms `added` to a formula, and the text `changed[x]` where x had coefficients."""
        at, changed = self._position(parameter), changed or {}
        tree = tree_of(self.formulas[at] if at < len(self.formulas) else f"{parameter} ~ 1")
        terms = self._summands(parameter, tree.right)
        kept = [_text(node, changed) for adds, node in terms if adds]
        added = [
            *(x for name, x in changed.items() if not self._has_curve(parameter, name)),
            *added,
        ]
        # A dot leaves out what is named elsewhere, so its net must name what it is to keep.
        named = {name for text in added for name in columns_in(tree_of(text))}
        named = named.intersection(self.in_nets(parameter)).difference(columns_in(tree.right))
        kept = [_with_inputs(text, sorted(named)) for text in kept]
        kept = [text for text in dict.fromkeys([*kept, *added]) if text != "1"]
        taken = (_text(node, {}) for adds, node in terms if not adds)
        right = " - ".join([" + ".join(kept) or "1", *taken])
        text = f"{text_of(tree.left, outermost=False)} ~ {right}"
        return replace(self, formulas=(*self.formulas[:at], text, *self.formulas[at + 1 :]))

    def with_the_means_columns(self, parameter: str) -> Self:
        """With those columns in a further parameter's formula, where it lacks them."""
        known, in_nets = self.columns(parameter), self.in_nets()
        linear = [self.written(x) for x in self.coefficients() if x not in (*known, *in_nets)]
        flexible = [quoted(x) for x in in_nets if x not in known]
        net = f"net({', '.join(flexible) if len(flexible) <= _MOST_NAMED else DOT})"
        return self.with_terms(parameter, linear + [net] * bool(flexible))

    def with_net_by(self, column: str, factor: str) -> Self | None:
        """With a curve for each level of `factor` in the net of a column, unless it has a by=."""
        tree = tree_of(self.formulas[0])
        calls = [node for adds, node in summands(tree.right) if callee(node) == Net.call]
        holding = [x for x in calls if column in columns_in(x)]
        call = next(iter(holding or [x for x in calls if DOT in columns_in(x)]), None)
        if call is None or any(isinstance(x, expr.Assign) for x in call.args):
            return None
        first, *others = self.with_terms(MEAN).formulas
        old = text_of(call)
        return replace(
            self, formulas=(first.replace(old, f"{old[:-1]}, by={quoted(factor)})"), *others)
        )

    def without_constraints(self, columns: Collection[str], parameter: str = MEAN) -> Self:
        """With these columns free in a parameter's nets."""
        formulas, at = list(self.with_terms(parameter).formulas), self._position(parameter)
        for call in calls_in(tree_of(formulas[at])):
            if callee(call) in SIGNS and set(columns_in(call)) & set(columns):
                free = text_of(call.args[0], outermost=False)
                formulas[at] = formulas[at].replace(text_of(call), free)
        return replace(self, formulas=tuple(formulas))

    def arguments(self) -> dict[str, Any]:
        """For `ps.fit`. A formula for sigma would otherwise change the default family."""
        formula = list(self.formulas) if len(self.formulas) > 1 else self.formulas[0]
        has_sigma = self._position("sigma") < len(self.formulas)
        named = has_sigma and self.family.name != "gaussian"
        found = ({"target": None} if self.by_target else {}) | {"formula": formula}
        return found | ({"family": self.family.name} if named else {})

    def _summands(self, parameter: str, right: Node) -> list[tuple[bool, Node]]:
        """Each with whether it is added. Coefficients with a dot or a minus are written out."""
        terms = summands(right)
        linear = [(adds, node) for adds, node in terms if not _is_another_term(node)]
        in_nets = any(DOT in columns_in(node) for _, node in terms if callee(node) == Net.call)
        if all(adds and DOT not in columns_in(node) for adds, node in linear):
            return terms
        regressors = [x for term in self._linear(parameter) for x in term.regressors]
        texts = [":".join(_text(part.node, {}) for part, _ in x.parts) for x in regressors]
        texts = ["0"] * all(texts) + [text for text in dict.fromkeys(texts) if text]
        others = [(adds, node) for adds, node in terms if _is_another_term(node)]
        unread = {None, *self.columns(parameter)}
        left_out = [x for x in linear if in_nets and not x[0] and column_name(x[1]) not in unread]
        return [*((True, tree_of(text)) for text in texts), *others, *left_out]

    def _has_curve(self, parameter: str, column: str) -> bool:
        """Whether some coefficient multiplies a function of the column, other than a condition."""
        parts = (x for term in self._linear(parameter) for x in parts_of(term.regressors))
        return any(part.columns == [column] and not part.comparisons(column) for part in parts)

    def _linear(self, parameter: str) -> list[Coefficients]:
        return [x for x in self.specification.terms_of(parameter) if isinstance(x, Coefficients)]

    def _position(self, parameter: str) -> int:
        """Of its formula, or one past the last."""
        names = [MEAN, *(column_name(tree_of(text).left) for text in self.formulas[1:])]
        return [*names, parameter].index(parameter)


def _text(node: Node, changed: Mapping[str, str]) -> str:
    """A summand as text. Group effects, and calls such as net(x), keep their columns."""
    if isinstance(node, expr.Grouping):
        return f"({_text(node.expression, changed)})"
    if isinstance(node, expr.Binary):
        sign = node.operator.lexeme
        left, right = (_text(x, {} if sign == "|" else changed) for x in (node.left, node.right))
        return f"{left}{sign}{right}" if sign in (":", "**") else f"{left} {sign} {right}"
    text, read = text_of(node, outermost=False), set(columns_in(node))
    stays = _is_another_term(node) or comparisons_in(node) or len(read) != 1
    return text if stays else changed.get(read.pop(), text)


def _is_another_term(node: Node) -> bool:
    """Whether it is a group effect or a call such as net(x), and so has no coefficients."""
    inner = without_brackets(node)
    is_bar = isinstance(inner, expr.Binary) and inner.operator.lexeme == "|"
    return is_bar or any(kind.call and kind.call == callee(inner) for kind in term_classes())


def _with_inputs(text: str, columns: Sequence[str]) -> str:
    """A summand, with these columns among its inputs if it is a net with a dot."""
    if not (columns and callee(node := tree_of(text)) == Net.call and DOT in columns_in(node)):
        return text
    return f"{Net.call}({', '.join(map(quoted, columns))}, {text.partition('(')[2]}"
