"""The StoNet of the paper's equation (2), as a block for NumPyro models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpyro.primitives import Messenger, apply_stack

from pp_stonet import checks
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.constraints import constraints_by_column, on_circles
from pp_stonet.model.embedding import Embedded, features
from pp_stonet.model.layout import Layout
from pp_stonet.model.priors import PRIORS
from pp_stonet.model.priors.monotone import Monotone
from pp_stonet.model.ranks import Blend
from pp_stonet.model.sites import tag

DEFAULT_NOISE, LEARN = 1e-3, "learn"
_NOISE_SCALE, _FIRST_NOISE = 0.5, 0.2  # of learnt noise: its half-normal prior, and its start
MESSAGE, ADDED, BESIDE = "stonet", "part of an output", "summand beside an output"


class Layer(NamedTuple):
    """One layer as a regression: `value = design @ weight + bias + noise`."""

    design: Array  # (row, source); a skip path appends the inputs
    weight: Array  # (source, unit)
    bias: Array  # (unit,)
    value: Array  # (row, unit)


class Pass(NamedTuple):
    """One call of a block, as effect handlers see it."""

    net: "StoNet"
    inputs: Array  # (row, column)
    layers: tuple[Layer, ...]

    @property
    def output(self) -> Array:
        """The last layer: (row,) for one output, otherwise (row, output)."""
        value = self.layers[-1].value
        return value[:, 0] if self.net.layout.outputs == 1 else value

    def units(self, layer: int) -> Array:
        """What a layer passes on (row, unit), where layer 0 is the inputs.

        It is also a slice of the next layer's design, but XLA is slow at a slice's gradient.
        """
        if layer == 0:
            return self.inputs
        return ACTIVATIONS[self.net.layout.activation](self.layers[layer - 1].value)

    def with_output(self, output: Array) -> "Pass":
        last = self.layers[-1]
        last = last._replace(value=output.reshape(last.value.shape))
        return self._replace(layers=(*self.layers[:-1], last))


@dataclass(frozen=True)
class StoNet:
    """A block whose weights have been sampled. Call it on the rows."""

    layout: Layout
    weights: dict[str, Array]
    biases: tuple[Array, ...]
    origin: Array | None = None  # of a centred block: the output layer's mean regressors
    noise: Array | None = None  # (layer,), if it is learnt
    blend: Blend | None = None
    periods: tuple[float, ...] = ()  # of the columns that it is called on, if any is cyclic
    tables: Any = None  # of its embeddings

    def __call__(self, X: ArrayLike) -> Array:
        """Sample each row's latent layers and return the output layer, before its own noise."""
        return self.sample_layers(X).output

    def checked(self, X: ArrayLike) -> Array:
        """`X` as an array with this block's columns."""
        layout, inputs = self.layout, jnp.asarray(X)
        count = len(self.periods or layout.owner)
        if inputs.ndim != 2 or inputs.shape[1] != count:
            raise ValueError(
                f"Block {layout.name!r} takes an array of shape (rows, {count}), "
                f"not {inputs.shape}. Pass one column for each of its inputs."
            )
        return on_circles(inputs, self.periods) if self.periods else inputs

    def sample_layers(self, X: ArrayLike) -> Pass:
        """Sample each row's latent layers and return them all."""
        layout, inputs = self.layout, self.checked(X)
        offsets = {}
        for layer, (units, noise) in enumerate(zip(layout.hidden, layout.noise, strict=True), 1):
            if noise > 0:
                unit = dist.Normal(jnp.zeros((len(inputs), units)), 1.0).to_event(1)
                site = layout.latent(layer).removeprefix(layout.scope)
                z = numpyro.sample(site, unit, infer=tag("latent"))
                offsets[layer] = (noise if self.noise is None else self.noise[layer - 1]) * z
        # The message has no name, so NumPyro's own handlers pass over it.
        return apply_stack({"type": MESSAGE, "value": self.forward(inputs, offsets)})["value"]

    def forward(
        self, inputs: Array, offsets: dict[int, Array] | None = None, first: Array | None = None
    ) -> Pass:
        """Equation (2) with `offsets[i]` as e_i; with none, the network of equation (1).

        `first` stands in for the first layer's values.
        """
        layout = self.layout
        activation = ACTIVATIONS[layout.activation]
        layers: list[Layer] = []
        for layer, bias in enumerate(self.biases, 1):
            sources = [activation(layers[-1].value) if layers else self.read(inputs)]
            weights = [self.weights[path.weight] for path in layout.into(layer)]
            sources += [inputs] * (len(weights) - 1)
            value = bias[None, :]
            for source, weight in zip(sources, weights, strict=True):
                # As in runtime/compiled.py, for a block that runs under a user's own sampler.
                value = value + jnp.matmul(source, weight, precision=jax.lax.Precision.HIGHEST)
            if layer == 1 and (found := self.embedded(inputs)) is not None:
                weight = self.weights[layout.embedding.weight]
                value = value + jnp.matmul(found, weight, precision=jax.lax.Precision.HIGHEST)
            if layer == 1 and first is not None:
                value = first
            if offsets and layer in offsets:
                value = value + offsets[layer]
            layers.append(Layer(jnp.hstack(sources), jnp.vstack(weights), bias, value))
        return Pass(self, inputs, tuple(layers))

    def read(self, inputs: Array) -> Array:
        """The inputs as the first layer reads them."""
        return self.blend(inputs) if self.blend else inputs

    def embedded(self, inputs: Array) -> Array | None:
        """The features (row, feature) that enter the first layer beside the inputs, if any do."""
        layout = self.layout
        if not (layout.embedded and layout.embedding.weight in self.weights):
            return None
        own = {name.removeprefix(f"{layout.name}_"): x for name, x in self.weights.items()}
        return features(layout.embedded, self.tables, inputs, own)


def add_to_output(block: Layout, part: Callable[[Pass], Array]) -> None:
    """Tell explanations of a summand of the mean that is a function of the block's layers."""
    apply_stack({"type": ADDED, "value": {block.name: part}})


def add_beside(block: str, part: Callable[[dict[str, Array], Array], Array]) -> None:
    """Tell explanations of another term that belongs with a block's output.

    `part` takes the sites' values and the block's inputs, and gives (row, output). It must be
    linear in each input. With fewer outputs than the block, it adds to the last ones.
    """
    apply_stack({"type": BESIDE, "value": (block, part)})


class _LastName(Messenger):
    """The name that the handlers outside it gave to the last site."""

    name = ""

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            self.name = msg["name"]


def stonet(
    name: str,
    inputs: int | Sequence[str],
    hidden: Sequence[int] = (32, 16),
    *,
    outputs: int = 1,
    activation: str = "tanh",
    noise: float | Sequence[float] | str = DEFAULT_NOISE,
    prior: str = "hierarchical",
    skip: bool = False,
    centre: ArrayLike | None = None,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    cyclic: Mapping[str, float] | None = None,
) -> StoNet:
    """Sample the weights of a StoNet inside a NumPyro model.

    Calling the network on an array (row, input) samples the latent layers of equation (2),

        Y_1 = b_1 + w_1 X + e_1,    Y_i = b_i + w_i psi(Y_{i-1}) + e_i,    e_i = noise_i z_i,

    and returns `b + w psi(Y_h)`. The standard normal `z_i` is the site `{name}_z{i}`.

    Args:
        name: The prefix of the block's sample sites.
        inputs: The number of columns, or their names. Columns with the same name are one input:
            they share a prior scale, and are selected and reported together.
        hidden: The width of each hidden layer; `()` is a linear model.
        outputs: The number of outputs.
        activation: "tanh", "sigmoid", "relu", "silu", "identity", or "mixed": tanh and SiLU units
            in turn.
        noise: The standard deviation of the latent noise, for all hidden layers or for each.
            "learn" gives each layer's the prior HalfNormal(0.5), as the site `{name}_noise`.
        prior: "hierarchical" (a scale for each input and unit), "ard" (smooth, with a scale for
            each input), "shares" (those scales share a total; exact HMC mixes best under these
            two), "dense" (like "ard", for wide networks on large tables) or "laplace" (plain l1).
        skip: Whether the inputs also enter the output layer directly.
        centre: Rows (row, column) over which the output is to average zero, so that the block
            leaves the level to your own intercept. Every step evaluates them, so give a few hundred
            at most.
        increasing: The inputs, of one column each, in which every output never falls. Inputs that
            were only counted are "x0", "x1" and so on. A monotone block has a prior of its own, in
            place of `prior`, and mixes best with small layers such as `(8, 4)`.
        decreasing: Those in which every output never rises.
        cyclic: The period of each input that repeats itself, in its column's own units.

    Returns:
        The network, a function from (row, input) to (row,), or to (row, output).

    Examples:
        >>> from numpyro import handlers
        >>> with handlers.seed(rng_seed=0):
        ...     ps.stonet("f", inputs=2, hidden=(4,), outputs=3)([[0.1, -1.0]]).shape
        (1, 3)
    """
    names, owner = _group_columns(inputs)
    columns = [names[i] for i in owner]
    signs, periods = constraints_by_column(columns, increasing, decreasing, cyclic or {})
    read = [k for k, period in enumerate(periods) for _ in range(1 + bool(period))]
    settings = hidden, outputs, activation, noise, prior, skip
    layout = layout_of(name, [columns[k] for k in read], *settings, signs=[signs[k] for k in read])
    return sample_block(layout, centre, periods=periods * any(periods))


def layout_of(
    name: str,
    inputs: int | Sequence[str],
    hidden: Sequence[int],
    outputs: int,
    activation: str,
    noise: float | Sequence[float] | str,
    prior: str,
    skip: bool,
    embedded: Embedded | None = None,
    signs: Sequence[int] = (),
) -> Layout:
    """Check the arguments of `stonet`."""
    if not isinstance(name, str) or not name or "/" in name:
        raise ValueError(f"name must be a text without '/', such as 'f', not {name!r}.")
    widths = checks.widths(hidden)
    names, owner = _group_columns(inputs)
    if any(signs) and activation not in ("tanh", "sigmoid", "identity"):
        raise ValueError(f"A monotone net needs tanh or sigmoid units, not {activation!r}.")
    return Layout(
        name=name,
        inputs=names,
        owner=owner,
        hidden=widths,
        outputs=checks.whole("outputs", outputs, 1),
        activation=checks.one_of("activation", activation, ACTIVATIONS),
        noise=noise_by_layer(noise, len(widths)),
        prior=Monotone() if any(signs) else PRIORS[checks.one_of("prior", prior, PRIORS)],
        skip=bool(skip and widths),
        embedded=embedded if embedded and any(embedded) else None,
        learns_noise=bool(widths) and isinstance(noise, str),
        signs=tuple(signs) * any(signs),
    )


def sample_block(
    layout: Layout,
    centre: ArrayLike | None = None,
    blend: Blend | None = None,
    periods: tuple[float, ...] = (),
    tables: Any = None,
) -> StoNet:
    sizes = *layout.hidden, layout.outputs
    priors = [dist.Normal(jnp.zeros(units), 1.0).to_event(1) for units in sizes]
    with (seen := _LastName()):
        biases = tuple(
            numpyro.sample(layout.bias(layer), fn, infer=tag("bias"))
            for layer, fn in enumerate(priors, 1)
        )
    scope = seen.name.removesuffix(layout.bias(len(biases)))
    weights, scaled = layout.prior.sample_with(layout, biases)
    biases = tuple(scaled)
    weights = {scope + site: weight for site, weight in weights.items()}
    scoped = replace(layout, name=scope + layout.name, scope=scope)
    net = StoNet(scoped, weights, biases, blend=blend, periods=periods, tables=tables)
    if layout.learns_noise:
        prior = dist.HalfNormal(_NOISE_SCALE).expand((layout.depth,)).to_event(1)
        net = replace(net, noise=numpyro.sample(layout.noise_site, prior, infer=tag("noise")))
    if centre is None:
        return net
    last = net.forward(net.checked(centre)).layers[-1]
    centred = *biases[:-1], biases[-1] - last.value.mean(axis=0)
    return replace(net, biases=centred, origin=last.design.mean(axis=0))


def noise_by_layer(noise: float | Sequence[float] | str, depth: int) -> tuple[float, ...]:
    """The latent noise of each hidden layer, from one value or one for each."""
    if isinstance(noise, str | None):
        if noise != LEARN:
            raise TypeError(f'noise must be a number or "learn", not {noise!r}.')
        return (_FIRST_NOISE,) * depth
    values = [noise] * depth if isinstance(noise, Real | float) else list(noise)
    if len(values) != depth:
        raise ValueError(
            f"noise has {len(values)} values for {depth} hidden layers. "
            "Give one number, or one for each hidden layer."
        )
    return tuple(checks.number("noise", value, zero=True) for value in values)


def _group_columns(inputs: int | Sequence[str]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    if isinstance(inputs, Integral | int | float):
        columns = [f"x{i}" for i in range(checks.whole("inputs", inputs, 1))]
    elif isinstance(inputs, str) or len(inputs) == 0:
        raise ValueError(f"inputs must be a count or a list of names, not {inputs!r}.")
    else:
        columns = [str(column) for column in inputs]
    position = {name: i for i, name in enumerate(dict.fromkeys(columns))}
    return tuple(position), tuple(position[column] for column in columns)
