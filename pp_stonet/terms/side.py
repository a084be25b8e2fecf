"""The right side of one formula, with its operators expanded."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from pp_stonet.encoding.expressions import DOT, Expression, Product

_DOT = Expression(DOT)


class Call(NamedTuple):
    """A term that is written as a function, such as net(a, b)."""

    function: str
    text: str
    arguments: tuple[Expression, ...]
    by: Expression | None = None  # the factor of net(x, by=g), which is also its last argument
    signs: tuple[tuple[str, int], ...] = ()  # of the inputs that it is monotone in, by name


class Bar(NamedTuple):
    """Effects that vary together by the levels of a factor, as in (1 + x | g)."""

    effects: tuple[Product, ...]
    factor: Product
    for_new_groups: bool = False  # whether it stands for `groups=`

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of its factor."""
        return tuple(part.factor[0] for part in self.factor)


class RightSide(NamedTuple):
    products: tuple[Product, ...] = ()  # the terms that get coefficients, the simplest first
    bars: tuple[Bar, ...] = ()
    calls: tuple[Call, ...] = ()
    excluded: tuple[str, ...] = ()  # the columns that are taken away from the dot

    @property
    def has_intercept(self) -> bool:
        return () in self.products

    @property
    def has_dot(self) -> bool:
        return _DOT in self.parts

    @property
    def has_plain_dot(self) -> bool:
        """Whether a dot stands for coefficients."""
        return any(_DOT in product for product in self.products)

    @property
    def parts(self) -> list[Expression]:
        products = *self.products, *(x for bar in self.bars for x in (*bar.effects, bar.factor))
        parts = [part for product in products for part in product]
        return parts + [part for call in self.calls for part in call.arguments]

    @property
    def columns(self) -> list[str]:
        """Those that it names."""
        return [name for name in columns_of(self.parts) if name != DOT]

    def calls_of(self, function: str | None) -> list[Call]:
        return [call for call in self.calls if call.function == function]

    def with_means_by_level(self) -> Self:
        """With coefficients for the factor of each net(x, by=g), spelt as the formula has them."""
        products = list(self.products)
        for by in (call.by for call in self.calls if call.by):
            for k, product in enumerate(products):
                if len(product) == 1 and product[0].name == by.name:
                    products[k] = (product[0]._replace(as_levels=True),)
                    break
            else:
                products.append((by,))
        return self._replace(products=tuple(sorted(products, key=len)))

    def with_dot(self, names: Sequence[str]) -> Self:
        """With these columns in place of the dot in its calls."""
        rest = [Expression(name) for name in names]

        def expanded(call: Call) -> Call:
            arguments = (x for own in call.arguments for x in (rest if own == _DOT else [own]))
            return call._replace(arguments=tuple(arguments))

        return self._replace(calls=tuple(map(expanded, self.calls)))


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    """The columns that some expressions read, each once."""
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))
