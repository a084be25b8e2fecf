"""net(a, b): a StoNet of some of the table's columns.

Beside an intercept it is 0 at the average row, and leaves the level to that. A model that is one
net has the net's own bias instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from pp_stonet.encoding.cyclic import Cyclic
from pp_stonet.encoding.design import INTERCEPT, Regressor
from pp_stonet.encoding.encodings import Levels, Scaled
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.io.cells import listing
from pp_stonet.model.block import layout_of, sample_block
from pp_stonet.model.embedding import VALUES
from pp_stonet.model.evaluate import output_layers
from pp_stonet.model.priors.monotone import Monotone
from pp_stonet.model.ranks import rank_knots, sample_blend
from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.model.summand import MEAN, AtRows, Slot
from pp_stonet.runtime.code_keys import NAMES
from pp_stonet.runtime.rows import Values, take
from pp_stonet.terms.base import Term, Wants
from pp_stonet.terms.constraints import signs_of_columns, with_constraints
from pp_stonet.terms.context import Context, Network
from pp_stonet.terms.labels import Sample, Variable, by_term
from pp_stonet.terms.side import Call, RightSide

SINGLE = "f"  # the name of a formula's only net
_MONOTONE_WIDTHS = 16, 8
_FEW_VALUES = 3  # as in a level's column: in it, not in it, and missing


@dataclass(frozen=True, kw_only=True)
class Net(Term):
    call, linear, following = "net", False, "shared"

    name: str = SINGLE  # which begins the names of its sites
    inputs: tuple[str, ...] = field(metadata=NAMES)  # the input that each of its columns belongs to
    positions: tuple[int, ...] | None = None  # of those columns in X, if it does not read them all
    network: Network
    centred: bool = False
    ranked: tuple[int, ...] = ()  # those of its columns that are blended with their ranks
    knots: np.ndarray | None = field(default=None, compare=False)  # of those ranks
    by: str | None = field(default=None, compare=False)  # the input of net(x, by=g)
    signs: tuple[int, ...] = ()  # of each column, if it is monotone in any; 0 for a free one

    @classmethod
    def read_call(cls, call: Call) -> Call:
        return with_constraints(call)

    @classmethod
    def wants(cls, side: RightSide) -> Wants:
        inputs = [x for call in side.calls_of(cls.call) for x in call.arguments]
        return Wants(inputs=inputs, factors=[x.name for x in inputs if x.as_levels])

    @classmethod
    def learn(cls, context: Context) -> list[Self]:
        calls, encoder = context.side.calls_of(cls.call), context.table.inputs
        owners = [encoder.names[i] for i in encoder.owner]
        nets = []
        for number, call in enumerate(calls, 1):
            wanted = {argument.name for argument in call.arguments}
            positions = tuple(j for j, name in enumerate(owners) if name in wanted)
            if not positions:
                text = f"{call.text} has no usable input. Leave it out."
                raise ValueError(" ".join([text, *context.table.notes]))
            signs, network = signs_of_columns(call, context, positions), context.network
            if signs:
                ours = _MONOTONE_WIDTHS if network.skip else network.hidden
                network = network._replace(hidden=ours, prior=Monotone().name, embedded=None)
            net = cls(
                text=call.text,
                name=context.scale.prefix + (SINGLE if len(calls) == 1 else f"net{number}"),
                inputs=tuple(owners[j] for j in positions),
                positions=None if len(positions) == len(owners) else positions,
                network=network,
                centred=not context.lone_net,
                by=call.by.name if call.by and call.by.name in owners else None,
                signs=signs,
            )
            nets.append(net)
        return nets

    @property
    def blocks(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def index(self) -> Any:
        """Of its columns in X."""
        return slice(None) if self.positions is None else np.array(self.positions)

    def with_ranks(self, X: np.ndarray) -> Self:
        """The net that blends its columns of many values with their ranks in X."""
        own = X[:, self.index]
        many = [j for j, x in enumerate(own.T) if len(np.unique(x)) > _FEW_VALUES]
        return replace(self, ranked=tuple(many), knots=rank_knots(own[:, many])) if many else self

    @property
    def numbers(self) -> tuple[np.ndarray | None, Values]:
        return self.knots, self.network.embedded.tables if self.network.embedded else {}

    def sample(self, slot: Slot) -> AtRows:
        outputs = slot.shape[0] if slot.shape else 1 + len(slot.followers)
        settings = self.network._asdict()
        layout = layout_of(self.name, self.inputs, outputs=outputs, signs=self.signs, **settings)
        knots, tables = slot.numbers
        blend = sample_blend(self.name, self.ranked, knots) if self.ranked else None
        centre = np.zeros((1, len(self.inputs))) if self.centred else None
        block = sample_block(layout, centre, blend, tables=tables)
        return lambda rows: block(rows["X"] if self.positions is None else rows["X"][:, self.index])

    def variables(self, sample: Sample) -> dict[str, Variable]:
        """With its own bias: the intercept; and with no hidden layer, its coefficients too."""
        if self.centred or sample.inputs is None:
            return {}
        if self.network.hidden or not sample.alone:
            regressors = [Regressor(INTERCEPT, "", ())]
            if sample.net_mean is None:
                return {}
            standard = sample.net_mean[:, None]
        else:
            row = take(sample.rows, slice(1))
            weight, bias = jax.device_get(output_layers(sample.program, dict(sample.draws), row))
            regressors, standard = _as_coefficients(sample.inputs, weight.astype(float))
            standard[:, 0] += bias
            standard = sample.share(standard)
        values = sample.scale.unit * standard
        values[:, 0] += sample.scale.centre
        return by_term(regressors, values, sample.scale.axis)

    def describe(self) -> str:
        hidden, activation, prior, skip, noise, embedded = self.network
        parts = [f"{'-'.join(map(str, hidden))} {activation} units" if hidden else "linear"]
        parts += ["a skip path"] * bool(skip and hidden) + ["embeddings"] * bool(embedded)
        parts += ["inputs blended with their ranks"] * bool(self.ranked)
        parts += ["learnt latent noise"] * isinstance(noise, str) + [f"the {prior} prior"]
        inputs = listing(list(dict.fromkeys(self.inputs)))
        return f"{self.text or 'net'}: a StoNet of {inputs}, with {', '.join(parts)}"

    @property
    def jump_sites(self) -> list[str]:
        return [f"{self.name}_{VALUES}"]


def signs_in(terms: Sequence[Term], columns: int) -> np.ndarray:
    """Of each column of X: 1 or -1 if a net for the mean is monotone in it, and otherwise 0."""
    signs = np.zeros(columns, int)
    for net in (x for x in terms if isinstance(x, Net) and x.signs and x.parameter == MEAN):
        signs[net.index] = np.where(net.signs, net.signs, signs[net.index])
    return signs


def working_model(owners: Sequence[Any], classes: int, hidden: tuple[int, ...]) -> Specification:
    """One small net that is only ever trained, as for a propensity or for `ps.select`.

    `owners` gives each column's input. Numbers for names let tables of one shape share code.
    """
    network = Network(hidden, activation="mixed", prior="hierarchical", skip=True)
    return Specification(
        family={0: "gaussian", 2: "bernoulli"}.get(classes, "categorical"),
        predictors=(Predictor(outputs=classes if classes > 2 else 1),),
        terms=(Net(inputs=tuple(map(str, owners)), network=network),),
        classes=classes,
    )


def _as_coefficients(inputs: InputEncoder, weights: np.ndarray) -> tuple[list[Regressor], Any]:
    """A linear block's weights (draw, column, ...) as coefficients (draw, regressor, ...).

    The first is the intercept, but for the bias. Levels are set against their first.
    """
    regressors = [Regressor(INTERCEPT, "", ())]
    intercept, coefficients, start = 0 * weights[:, 0], [], 0
    for encoding in inputs.encodings:
        by_column = np.moveaxis(weights[:, start : start + len(encoding.value_columns())], 1, 0)
        start += len(encoding.columns())
        # A missing cell counts as the average, which lies `average` above the baseline.
        if isinstance(encoding, Scaled):
            labels, slopes = [""], list(by_column / encoding.scale)
            average = 0 * by_column[0]
            intercept = intercept - slopes[0] * encoding.centre
        elif isinstance(encoding, Cyclic):
            labels, slopes, average = ["sin", "cos"], list(by_column), 0 * by_column[0]
        elif isinstance(encoding, Levels):
            baseline = np.zeros((len(encoding.levels) - len(by_column), *intercept.shape))
            by_level = np.concatenate([baseline, by_column])
            labels, slopes = list(encoding.levels[1:]), list(by_level[1:] - by_level[0])
            average = np.tensordot(encoding.shares, by_level - by_level[0], 1)
            intercept = intercept - average
        regressors += [Regressor(encoding.name, label, ()) for label in labels]
        coefficients += slopes
        if encoding.missing:
            indicator = weights[:, start - 1]
            regressors.append(Regressor(f"{encoding.name}[missing]", "", ()))
            coefficients.append(indicator + average)
            intercept = intercept - encoding.missing * indicator
    return regressors, np.stack([intercept, *coefficients], axis=1)
