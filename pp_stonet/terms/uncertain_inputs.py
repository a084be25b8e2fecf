"""`missing="model"` and `measured=`: the true values of some inputs, which the other terms read.

It adds nothing to a predictor. Each encoded column that reads such an input is tabulated along the
input's score, so that `model/true_inputs.py` can compute it from the score that it samples.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers

from pp_stonet.encoding.changes import Cases
from pp_stonet.encoding.design import Regressor, design_matrix, parts_of
from pp_stonet.encoding.encoder import Columns
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.io.cells import listing
from pp_stonet.model.cells import Cells
from pp_stonet.model.distributions import innermost
from pp_stonet.model.evaluate import over_chunks
from pp_stonet.model.program import HANDLERS, NUMBERS
from pp_stonet.model.summand import AtRows, Slot
from pp_stonet.model.true_inputs import Fill, Numbers, Product, with_true_inputs
from pp_stonet.runtime.keys import as_key
from pp_stonet.runtime.rows import LARGE_TABLE, PARTS, TREATMENT, Rows, Values, count_rows, take
from pp_stonet.terms.base import Term
from pp_stonet.terms.changes import TableChanges
from pp_stonet.terms.context import Context
from pp_stonet.terms.treatment import Treatment

_NEVER = 1e30  # a cut that no score reaches


@dataclass(frozen=True, kw_only=True)
class TrueInputs(Term):
    linear, after_formulas, following = False, True, None

    fills: tuple[Fill, ...] = ()
    products: tuple[Product, ...] = ()
    stepped: tuple[bool, ...] = ()  # by set of group inputs: whether one takes only a few values
    inputs: UncertainInputs = field(compare=False)
    parts: tuple[Regressor, ...] = field(compare=False)  # the factors of those products
    tables: Numbers | None = field(default=None, compare=False)

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        if context.completion is None:
            return []
        inputs, columns = context.completion.inputs, context.columns
        designs = {entry: x for term in context.earlier for entry, x in term.designs.items()}
        interactions = [
            (entry, column, regressor)
            for entry, regressors in designs.items()
            for column, regressor in enumerate(regressors)
            if len(regressor.parts) > 1 and regressor.columns & set(inputs.names)
        ]
        parts = _standardised_parts(columns, [regressor for *_, regressor in interactions])
        term = cls(expressions=parts_of(parts), inputs=inputs, parts=parts)

        places = {part.parts[0]: k for k, part in enumerate(parts)}
        products, sizes = [], []
        for entry, column, regressor in interactions:
            factors = tuple(places[part] for part in regressor.parts)
            products.append(Product(entry, column, factors))
            sizes.append([(x.centre, x.scale) for x in (regressor, *(parts[k] for k in factors))])

        fills, lines = _tabulated(context, term)
        count = max(len(score.knots) for score in inputs.scores)
        cuts = [np.append(x.knots, [_NEVER] * (count - len(x.knots))) for x in inputs.scores]
        numbers = Numbers(
            joint=inputs.joint,
            cuts=np.array(cuts),
            lines=tuple(lines),
            sizes=tuple(map(np.array, sizes)),
            groups=tuple(own.cells for own in inputs.of_groups),
            intercepts=inputs.intercepts.intercepts if inputs.intercepts else None,
        )
        tables = jax.tree.map(lambda x: x.astype(np.float32), numbers)
        stepped = tuple(any(inputs.scores[k].stepped for k in x.places) for x in inputs.of_groups)
        return [
            replace(term, fills=fills, products=tuple(products), stepped=stepped, tables=tables)
        ]

    def encode(self, columns: Columns) -> Values:
        return {PARTS: design_matrix(columns, self.parts)} if self.parts else {}

    @property
    def designs(self) -> dict[str, tuple[Regressor, ...]]:
        return {PARTS: self.parts} if self.parts else {}

    @property
    def numbers(self) -> Numbers | None:
        return self.tables

    def true_rows(self, rows: Rows) -> Values:
        return with_true_inputs(rows, self.fills, self.products, self.stepped)

    def imputed(self, rows: Rows) -> Values:
        """The rows at one draw of their true values from the pilot estimate.

        Its means would follow the other inputs more closely than true values do.
        """

        def at_pilot(site: Values) -> Array | None:
            if site["type"] != "sample" or isinstance(innermost(site["fn"]), Cells):
                return None
            return jnp.full(site["fn"].shape(), site["infer"]["hold"])

        def draw(chunk: Rows, keys: Array) -> Values:
            seed = handlers.seed(rng_seed=as_key(keys[0]))
            with HANDLERS, seed, handlers.substitute(substitute_fn=at_pilot):
                found = self.true_rows({**chunk, NUMBERS: self.tables})
            return {entry: found[entry] for entry, *_ in (*self.fills, *self.products)}

        keys = np.indices((count_rows(rows), 2), np.uint32)[0]
        return {**rows, **over_chunks(jax.jit(draw), rows, keys, 0, LARGE_TABLE)}

    def sample(self, slot: Slot) -> AtRows:
        return lambda rows: None

    def lines(self) -> list[str]:
        lines = []
        for score in (score for score in self.inputs.scores if score.error is not None):
            size = (
                f"as in {score.error!r}" if isinstance(score.error, str) else f"{score.error:.3g}"
            )
            lines.append(
                f"Effects are of the true {score.name!r}, taken to be normal given the other "
                f"inputs, and measured with an independent normal error of standard deviation "
                f"{size}"
            )
        if names := self.inputs.incomplete:
            lines.append(
                f"The missing cells of {listing(names)} are drawn from a joint model of the "
                "inputs. They are assumed to be missing at random: given the response and the "
                "cells that were seen, that a cell is missing says nothing of its value. No check "
                "on the data can show that"
            )
        if own := self.inputs.intercepts:
            names = [self.inputs.names[k] for k in own.intercepts.onto.argmax(axis=1)]
            lines.append(
                f"The model of {listing(names)} has an intercept for each {own.groups.title}"
            )
        return lines

    def describe(self) -> str:
        return f"the true values of {listing(self.inputs.names)}: latent, and jointly normal"


def _standardised_parts(columns: Columns, interactions: list[Regressor]) -> tuple[Regressor, ...]:
    factors = dict.fromkeys(part for regressor in interactions for part in regressor.parts)
    parts = [Regressor(part[0].text, "", (part,)) for part in factors]
    values = design_matrix(columns, parts)
    sizes = zip(parts, values.mean(0).tolist(), values.std(0).tolist(), strict=True)
    return tuple(part._replace(centre=mean, scale=sd or 1.0) for part, mean, sd in sizes)


def _tabulated(context: Context, term: TrueInputs) -> tuple[tuple[Fill, ...], list[np.ndarray]]:
    """For each entry: the columns that follow from one score, and their segments along it."""
    columns, scores = context.columns, term.inputs.scores
    changes = TableChanges(columns.encoder, context.table.inputs, [*context.earlier, term])
    treatment = next((x for x in context.earlier if isinstance(x, Treatment) and x.counts[0]), None)
    count = max(len(score.knots) for score in scores)
    by_entry: dict[str, list[Any]] = {}
    for k, score in enumerate(scores):
        reading = _columns_reading(changes, score.name)
        if not any(map(len, reading.values())):
            continue
        first = np.zeros(len(score.values), int)
        cases = Cases(take(context.rows, first), columns.frame.iloc[first].reset_index(drop=True))
        changed = cases.rows | changes.entries_at(cases, score.name, score.written(score.values))
        if treatment:
            reading[TREATMENT] = np.flatnonzero(np.isin(treatment.own, reading["X"]))
            changed |= treatment.derive(changed)
        for entry, places in reading.items():
            if len(places):
                lines = np.array(score.segments(changed[entry][:, places].astype(float)))
                lines = np.pad(lines, [(0, 0), (0, 0), (0, count - len(score.knots))])
                own = [(int(place), k, lines[:, j]) for j, place in enumerate(places)]
                by_entry.setdefault(entry, []).extend(own)

    fills, tables = [], []
    for entry, own in by_entry.items():
        places, inputs, lines = zip(*own, strict=True)
        fills.append(Fill(entry, places, inputs))
        tables.append(np.stack(lines, axis=1))
    return tuple(fills), tables


def _columns_reading(changes: TableChanges, name: str) -> dict[str, np.ndarray]:
    """By entry of the rows: its columns that are functions of this one of the user's alone."""
    for expression in changes.expressions:
        if name in expression.columns and len(expression.columns) > 1:
            raise ValueError(
                f"{expression.text} computes with several columns, and the true values of {name!r} "
                "are unknown. Write a product as a:b, or add the result to the table as a column."
            )
    reading = {"X": np.flatnonzero(changes.readers(name).alone)}
    for entry, regressors in changes.designs.items():
        reading[entry] = np.flatnonzero(
            [len(x.parts) == 1 and name in x.columns for x in regressors]
        )
    return reading
