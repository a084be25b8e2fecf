"""What keeps the differences between a net's curves unshrunk, for net(x, by=g) and `treatment=`.

The net reads g as an input, and so gives each level a curve. Its prior would shrink the differences
between those, above all where group effects could stand in for them. So the levels' means are
coefficients, and each level also gets its own slope in each of the net's p other inputs:

    slope[i, level] = 2.5 tau s[i] z,    z ~ Normal(0, 1),

with s ~ SharedScales and log tau ~ Normal(-1.5 log p, 1.2 (1 - 1 / p)). That is a coefficient's own
prior for one input, and a sparse one for many. In a monotone input the slope is 0.3 u^2, of that
input's sign, with u ~ SoftLaplace(0, 1). Trainers hold the slopes at 0.

A monotone treatment can have neither those slopes nor a free coefficient. It gets a half-normal
coefficient instead, or one for each step between its levels.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.encoding.encodings import Levels
from pp_stonet.io.cells import counted, fold, listing
from pp_stonet.model import evaluate
from pp_stonet.model.block import add_beside
from pp_stonet.model.linear import Linear, announce
from pp_stonet.model.shared_scales import SharedScales
from pp_stonet.model.sites import Factor, tag
from pp_stonet.model.summand import MEAN, AtRows, Slot, prefix_of
from pp_stonet.runtime.rows import Rows, Values
from pp_stonet.saved import saved
from pp_stonet.terms.base import Term
from pp_stonet.terms.coefficients import STANDARD, Coefficients
from pp_stonet.terms.context import WEAK, Context
from pp_stonet.terms.labels import Sample
from pp_stonet.terms.net import Net

_SPREAD = 1.2  # of log tau
_MONOTONE_SLOPE, _HELD_STEP = 0.3, 0.02
_MOST_LEVELS, _FEW_ROWS = 50, 10
# Exact HMC pays the square of the slopes that it integrates out, for each row.
_MOST_WHITENED = 16


@saved
class Sizes(NamedTuple):
    means: np.ndarray  # of each of the net's columns
    spread: np.ndarray  # of the factor's columns, together
    shares: np.ndarray  # (level,)
    regressors: np.ndarray  # (level, coefficient): the level's own column in the design


@dataclass(frozen=True, kw_only=True)
class ByLevel(Term):
    """Its columns are counted among those of its net."""

    following = "shared"

    name: str  # begins the names of its sites
    net: str
    positions: tuple[int, ...]  # of the net's columns in X
    factor: tuple[int, ...]  # the columns of the levels, or that of a dose
    free: tuple[int, ...]
    owner: tuple[int, ...]  # of each free column, from 0
    monotone: tuple[tuple[int, int], ...]  # columns, with their signs
    sign: int  # of a monotone treatment, and otherwise 0
    design: str | None  # the entry of the coefficients that hold the means; none for a treatment
    sizes: Sizes = field(compare=False)

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        own = [x for x in context.earlier if prefix_of(x.parameter) == context.scale.prefix]
        nets = [term for term in own if isinstance(term, Net)]
        coefficients = next((term for term in own if isinstance(term, Coefficients)), None)
        terms = []
        for net in nets:
            if net.by:
                _check_levels(context, net)
                terms.append(cls._of(context, net, net.by, "level", coefficients))
            treated = [x for x in net.inputs if fold(x) == fold(str(context.treatment))]
            if context.treatment and net.parameter == MEAN and treated and treated[0] != net.by:
                terms.append(cls._of(context, net, treated[0], "treatment", None))
        return [term for term in terms if term.design or term.free or term.sign]

    @classmethod
    def _of(
        cls, context: Context, net: Net, by: str, kind: str, means: Coefficients | None
    ) -> Self:
        inputs, X = context.table.inputs, context.table.X[:, net.index].astype(float)
        encoding, names = inputs.encodings[inputs.names.index(by)], np.array(net.inputs)
        factor = np.flatnonzero(names == by)[: len(encoding.value_columns())]
        signs = np.array(net.signs or [0] * len(names))
        # Slopes that vary with a monotone treatment would let its effect change sign.
        free = np.flatnonzero((names != by) & (signs == 0) & ~signs[factor].any())
        numeric = np.isfinite(np.array(inputs.per_unit)[net.index])
        monotone = np.flatnonzero(signs * numeric * bool(means))

        centres = np.average(X, 0, context.table.weights)
        squares = np.average((X - centres)[:, factor] ** 2, 0, context.table.weights)
        shares, regressors = np.zeros(0), np.zeros((0, 0))
        if means and isinstance(encoding, Levels):
            shares = np.array(encoding.shares)
            regressors = np.zeros((len(shares), len(means.regressors)))
            for k, regressor in enumerate(means.regressors):
                if len(regressor.parts) == 1 and regressor.columns == {by}:
                    is_own = [level == regressor.parts[0][1] for level in encoding.levels]
                    regressors[is_own, k] = 1 / regressor.scale
        sizes = centres, np.sqrt(squares.sum()), shares, regressors
        return cls(
            text=f"slopes by {by}",
            name=f"{net.name.removeprefix(context.scale.prefix)}_{kind}",
            net=net.name,
            positions=tuple(np.arange(len(inputs.owner))[net.index].tolist()),
            factor=tuple(factor.tolist()),
            free=tuple(free.tolist()),
            owner=tuple(np.unique(names[free], return_inverse=True)[1].tolist()),
            monotone=tuple((int(j), int(signs[j])) for j in monotone),
            sign=int(signs[factor[0]]),
            design=means.entry if means else None,
            sizes=Sizes(*(np.asarray(x, np.float32) for x in sizes)),
        )

    @property
    def numbers(self) -> Sizes:
        return self.sizes

    def sample(self, slot: Slot) -> AtRows:
        slots, sizes = (slot, *slot.followers), slot.numbers
        each = [self._sample_slopes(own, sizes) for own in slots]

        def with_means(values: Values, X: Array) -> Array:
            parts = [slopes(X, False) for slopes in each]
            for k, own in enumerate(slots):
                if self.design and (site := own.prefix + STANDARD) in values:
                    parts[k] += self._members(X, sizes) @ (sizes.regressors @ values[site])
            return jnp.column_stack(parts)

        def at_rows(rows: Rows) -> Array:
            X = jnp.asarray(rows["X"])
            X = X if X.shape[1] == len(self.positions) else X[:, np.array(self.positions)]
            parts = [slopes(X, True) for slopes in each]
            return jnp.column_stack(parts) if slot.followers else parts[0]

        add_beside(self.net, with_means)
        return at_rows

    def _sample_slopes(self, slot: Slot, sizes: Sizes) -> Any:
        """The slopes' part, as a function of the net's columns and of whether to announce it."""
        stem, free, factor = slot.prefix + self.name, np.array(self.free), np.array(self.factor)
        if self.free:
            z, scale = self._sample_free(stem, slot.shape)
        if self.monotone:
            columns, signs = np.array(self.monotone).T
            shape = len(sizes.shares), len(columns), *slot.shape
            prior = dist.SoftLaplace(0.0, 1.0).expand(shape).to_event()
            u = numpyro.sample(f"{stem}_monotone_slopes", prior, infer=tag("effect", 0.0))
        if self.sign:
            half = dist.HalfNormal(WEAK).expand((len(factor), *slot.shape)).to_event()
            steps = numpyro.sample(f"{stem}_steps", half, infer=tag("parameter", _HELD_STEP))

        def part(X: Array, announced: bool) -> Array:
            centred, value = X - sizes.means[None], jnp.zeros((len(X), *slot.shape))
            if self.free:
                # The other columns get slopes of 0, since XLA is slow at picking many columns.
                own = scale[:, None, None] * z.reshape(len(free), len(factor), -1)
                slopes = jnp.zeros((X.shape[1], *own.shape[1:])).at[free].set(own)
                levels = centred[:, factor] / sizes.spread
                by_level = jnp.tensordot(centred, slopes, 1)
                value += jnp.einsum("rl,rlo->ro", levels, by_level).reshape(value.shape)
                if announced and len(z) <= _MOST_WHITENED:
                    x = centred[:, free] * scale[None]
                    design = (x[:, :, None] * levels[:, None]).reshape(len(X), -1)
                    announce(Linear(f"{stem}_slopes", design, None, slot.column, slot.prefix))
            if self.sign:
                value += self.sign * centred[:, factor] / sizes.spread @ jnp.cumsum(steps, axis=0)
            if self.monotone:
                x = _MONOTONE_SLOPE * signs[None] * centred[:, columns]
                value += jnp.einsum("rl,rc,lc...->r...", self._members(X, sizes), x, u**2)
            return value

        return part

    def _sample_free(self, stem: str, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """z (column * level, ...), and each column's tau s."""
        count, owner = max(self.owner) + 1, np.array(self.owner)
        scale, factors = jnp.full(len(owner), WEAK), []
        by_slope = tuple(np.repeat(owner, len(self.factor)).tolist())
        if count > 1:
            site, usual = f"{stem}_input_scale", count**-1.5
            by_term = dist.LogNormal(math.log(usual), _SPREAD * (1 - 1 / count))
            scale *= numpyro.sample(f"{stem}_scale", by_term, infer=tag("scale", usual))
            scale *= numpyro.sample(site, SharedScales(count), infer=tag("scale", 1.0))[owner]
            factors = [Factor(f"{stem}_scale"), Factor(site, by_slope)]
        prior = dist.Normal(0.0, 1.0).expand((len(by_slope), *shape)).to_event()
        infer = tag("effect", 0.0, factors, replaceable=False)
        return numpyro.sample(f"{stem}_slopes", prior, infer=infer), scale

    def _members(self, X: Any, sizes: Sizes) -> Any:
        """(row, level): 1 in a row's own level. Of two, only the second has a column."""
        own = X[:, np.array(self.factor)] + sizes.shares[None, -len(self.factor) :]
        return jnp.hstack([1 - own, own]) if len(self.factor) == 1 else own

    def identified(self, sample: Sample) -> Sample:
        """A level's coefficient takes up the net's mean over all rows, when put in that level."""
        site, rows = sample.scale.prefix + STANDARD, sample.rows
        if not (self.design and site in sample.values):
            return sample

        def net_mean(X: np.ndarray) -> np.ndarray:
            given = sample.program, sample.draws, {**rows, "X": X}
            return sample.share(evaluate.summaries(*given, average_blocks=True)[1][self.net])

        columns, shares = np.array(self.positions)[list(self.factor)], self.sizes.shares
        overall, by_level = net_mean(rows["X"]), []
        for encoded in np.eye(len(shares)) - shares:
            X = np.array(rows["X"])
            X[:, columns] = encoded[-len(columns) :]
            by_level.append(net_mean(X) - overall)
        members = np.asarray(self._members(rows["X"][:, list(self.positions)], self.sizes), float)
        taken_up = np.linalg.lstsq(rows[self.design].astype(float), members)[0]
        moved = sample.values[site] + np.einsum("kl,ld...->dk...", taken_up, np.array(by_level))
        return sample._replace(values=sample.values | {site: moved})

    def describe(self) -> str:
        return f"{self.text}: the net's inputs get further slopes, which depend on that column"


def _check_levels(context: Context, net: Net) -> None:
    levels = context.columns.factor(str(net.by))
    if len(levels.levels) > _MOST_LEVELS:
        raise ValueError(
            f"In {net.text}, {net.by!r} has {len(levels.levels):,} levels, and by= takes at most "
            f"{_MOST_LEVELS}. Make a number one of the net's inputs, or give many groups slopes "
            f"with (1 + x | {net.by})."
        )
    codes = context.columns.codes(levels.name)
    counts = np.bincount(codes, context.table.weights, len(levels.levels))
    if rare := [x for x, count in zip(levels.levels, counts, strict=True) if count < _FEW_ROWS]:
        context.columns.notes.append(
            f"In {net.text}, {net.by!r} has {counted(len(rare), 'level')} with too few rows for a "
            f"curve, under {_FEW_ROWS}: {listing(rare)}. There the curve rests on the other "
            "levels' and on the prior."
        )
