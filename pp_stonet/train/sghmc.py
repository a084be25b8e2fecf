"""Algorithm 2 of the StoNet paper: adaptive stochastic-gradient HMC.

With the errata applied, one sweep moves each hidden layer, from the last to the first, by

    v_i = (1 - friction) v_i + eps_i grad log pi(Y_i | rest) + sqrt(2 friction eps_i) e,
    Y_i = Y_i + v_i,

starting from the forward pass and v = 0. Then (A9) moves each layer's weights by `gamma_i` times
the batch's mean gradient of `log pi(Y_i | Y_{i-1})`, and a soft threshold applies the penalty.

Each Y_i is held as an offset from the forward pass: at the paper's variances, near 1e-10, its
moves are below the resolution of single precision.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet import checks
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.block import Layer
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.regression import require_regression, working_loss
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.keys import as_key, raw_key
from pp_stonet.runtime.loops import Loops
from pp_stonet.runtime.rows import Rows, Values, batches, count_rows, pad, take
from pp_stonet.train import layerwise
from pp_stonet.train.base import Job, Trained, Trainer, random_start, train_loops
from pp_stonet.train.layerwise import ByLayer
from pp_stonet.train.loop import default_steps
from pp_stonet.train.nuisance import fit_nuisance
from pp_stonet.train.penalty import l1_weights, penalty_value, soft_threshold, weights_left

_CHUNK_STEPS = 100
_VARIANCE = 1e-6
_STEP_SHARE = 0.03  # the default epsilon, as a share of the smallest variance that it meets
_HIDDEN_RATE, _OUTPUT_RATE = 0.15, 0.03
# Below this offset, a difference of activations is taken from the slope at its midpoint.
_SMALL_OFFSET = 0.02


class Steps(NamedTuple):
    """What one iteration needs. Each array has a value for each layer, from the first on."""

    variance: Array  # hidden layers and the output
    epsilon: Array  # hidden layers
    friction: Array
    gamma: Array
    threshold: Array


@dataclass(frozen=True, kw_only=True)
class SGHMC(Trainer):
    """Algorithm 2. Settings for each layer go from the first layer on; one number serves all.

    Lambda is on the scale of `MSE / 2 + lambda ||w||_1`, as for the Lasso network. A few sweeps
    carry only part of the gradient down to a layer, and its threshold shrinks by the same factor.

    Args:
        variances: The working sigma_i^2 of the hidden layers and the output (for classes, the
            temperature).
        epsilon: The Langevin step of each hidden layer.
        gamma: Each layer's step on the mean gradient of a batch: n times the gamma of (A9), and the
            `gamma / |S|` of Appendix G.1. The default gives every layer a stable effective rate,
            which falls over the second half of the run if `power` is 0.
        friction: The paper's `epsilon * eta`, in (0, 1], for each hidden layer. 1 is Langevin
            dynamics.
        t_hmc: Sweeps for each mini-batch.
        batch, epochs: The rows in a mini-batch, and the passes over the table (rounded up to 100
            steps).
        power, epsilon_offset, gamma_offset: The schedules `C / (offset + k^power)` of Lemma A2,
            with C such that the first step is the one given. A power of 0 keeps the steps constant,
            as in Appendix G.
        anneal: The share of the run over which the penalty rises from 0 (prior annealing).
    """

    name = "sghmc"
    exact_zeros = False

    variances: ByLayer = _VARIANCE
    epsilon: ByLayer | None = None
    gamma: ByLayer | None = None
    friction: ByLayer = 1.0
    t_hmc: int = 1
    batch: int = 50
    epochs: int | None = None
    power: float = 0.0
    epsilon_offset: float = 0.0
    gamma_offset: float = 0.0
    anneal: float = 0.3

    def __post_init__(self) -> None:
        for name in ("variances", "epsilon", "gamma", "friction"):
            object.__setattr__(self, name, layerwise.checked(name, getattr(self, name)))
        for name in ("t_hmc", "batch") + ("epochs",) * (self.epochs is not None):
            checks.whole(name, getattr(self, name), 1)
        for name in ("power", "epsilon_offset", "gamma_offset", "anneal"):
            checks.number(name, getattr(self, name), zero=True)
        for name in ("friction", "power", "anneal"):
            if np.max(getattr(self, name)) > 1:
                raise ValueError(f"{name} must be at most 1, not {getattr(self, name)}.")

    def working_variances(self, program: Program) -> tuple[float, ...]:
        layers = program.blocks[0].depth + 1
        return tuple(layerwise.by_layer("variances", self.variances, layers, "layers of weights"))

    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        return fit_nuisance(program, rows, jobs, self.descend(program, rows, jobs, progress))

    def descend(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        """Algorithm 2 itself, which moves the block's weights and nothing else."""
        kind = require_regression(program, rows, 'trainer="sghmc"', 'trainer="hmc"')
        count = count_rows(rows)
        total = self.epochs * count / self.batch if self.epochs else 3 * default_steps(count)
        chunks = math.ceil(total / _CHUNK_STEPS)
        schedule = self.schedule(program, chunks * _CHUNK_STEPS)

        def feed(loop: int, chunk: int) -> tuple[np.ndarray, Steps, np.ndarray, np.ndarray]:
            job, key = jobs[loop], raw_key(*jobs[loop].seed, chunk)
            span = slice(chunk * _CHUNK_STEPS, (chunk + 1) * _CHUNK_STEPS)
            steps = Steps._make(np.asarray(x[span], jnp.result_type(float)) for x in schedule)
            index = batches(np.random.default_rng(key), job.pool, _CHUNK_STEPS, self.batch)
            return index, steps, np.asarray(job.penalty, steps.gamma.dtype), key

        starts = [random_start(program, np.random.default_rng(raw_key(*j.seed))) for j in jobs]
        static = (program, kind, self.t_hmc)
        work = Loops(_chunk, static, pad(rows), starts, feed)
        values, trace = train_loops(work, chunks, _CHUNK_STEPS, progress)
        return Trained(values, trace)

    def schedule(self, program: Program, total: int) -> tuple[np.ndarray, ...]:
        """The fields of `Steps` for each iteration, (step, layer), with thresholds for lambda 1."""
        block = program.blocks[0]
        variance = np.array(self.working_variances(program))
        friction = layerwise.by_layer("friction", self.friction, block.depth, "hidden layers")
        epsilon = _STEP_SHARE * friction * np.minimum(variance[:-1], variance[1:])
        if self.epsilon is not None:
            epsilon = layerwise.by_layer("epsilon", self.epsilon, block.depth, "hidden layers")
        k = np.arange(1, total + 1)[:, None]
        epsilon = epsilon * (self.epsilon_offset + 1) / (self.epsilon_offset + k**self.power)
        gain = _gain(variance, epsilon, friction, self.t_hmc)
        gamma = _default_rates(block) / gain[0]
        if self.gamma is not None:
            gamma = layerwise.by_layer("gamma", self.gamma, block.depth + 1, "layers of weights")
        gamma = gamma * (self.gamma_offset + 1) / (self.gamma_offset + k**self.power)
        if self.gamma is None and self.power == 0:
            gamma = gamma * np.clip(2 - 2 * k / total, 0.02, 1)
        ramp = np.minimum(k / max(self.anneal * total, 1), 1)
        every = np.ones((total, 1))
        return every * variance, epsilon, every * friction, gamma, gamma * gain * ramp


def _default_rates(block: Layout) -> np.ndarray:
    """Effective rates of gradient descent, lower for a layer with many regressors."""
    sources = [sum(len(p.owner) for p in block.into(i)) for i in range(1, block.depth + 2)]
    rates = np.array([_HIDDEN_RATE] * block.depth + [_OUTPUT_RATE])
    return rates * np.minimum(1, 32 / np.array(sources))


def _gain(
    variance: np.ndarray, epsilon: np.ndarray, friction: np.ndarray, sweeps: int
) -> np.ndarray:
    """The multiple (step, layer) of the back-propagated gradient that the sweeps give each layer.

    It is the sweeps' own recursion, to first order in the weights.
    """
    pull = np.zeros((len(epsilon), len(variance)))
    pull[:, -1] = 1 / variance[-1]
    velocity = np.zeros_like(epsilon)
    for _ in range(sweeps):
        for i in reversed(range(epsilon.shape[1])):
            velocity[:, i] *= 1 - friction[i]
            velocity[:, i] += epsilon[:, i] * (pull[:, i + 1] - pull[:, i])
            pull[:, i] += velocity[:, i] / variance[i]
    return np.abs(pull)


def backward_sample(
    layers: Sequence[Layer],
    activation: Callable[[Array], Array],
    loss: Callable[[Array], Array],
    steps: Steps,
    sweeps: int,
    key: Array,
) -> tuple[list[Array], list[Array]]:
    """Step 1. `layers` is the forward pass, and `loss` the output's, at unit variance.

    Returns each layer's design at the sampled latents, and the gradient of its
    `log pi(Y_i | Y_{i-1})` in its own mean.
    """
    depth = len(layers) - 1

    def slope(x: Array) -> Array:
        return jax.jvp(activation, (x,), (jnp.ones_like(x),))[1]

    def change(i: int, offset: Array) -> Array:
        at = layers[i].value
        large = activation(at + offset) - activation(at)
        return jnp.where(jnp.abs(offset) < _SMALL_OFFSET, slope(at + offset / 2) * offset, large)

    # A layer that has not moved yet has no entry in `offsets`, which spares its products.
    def pull(i: int, offsets: dict[int, Array]) -> Array:
        shift = jnp.zeros_like(layers[i].value)
        if i - 1 in offsets:
            shift = change(i - 1, offsets[i - 1]) @ layers[i].weight[: offsets[i - 1].shape[1]]
        if i == depth:
            return -jax.grad(loss)(layers[i].value + shift) / steps.variance[i]
        return (offsets.get(i, 0.0) - shift) / steps.variance[i]

    def sweep(state: tuple[dict[int, Array], ...], key: Array) -> tuple[tuple, None]:
        offsets, velocities = map(dict, state)
        for i in reversed(range(depth)):
            at = layers[i].value + offsets.get(i, 0.0)
            above = pull(i + 1, offsets) @ layers[i + 1].weight[: at.shape[1]].T
            noise = jax.random.normal(jax.random.fold_in(key, i), at.shape, at.dtype)
            velocities[i] = (
                (1 - steps.friction[i]) * velocities.get(i, 0.0)
                + steps.epsilon[i] * (above * slope(at) - pull(i, offsets))
                + jnp.sqrt(2 * steps.friction[i] * steps.epsilon[i]) * noise
            )
            offsets[i] = offsets.get(i, 0.0) + velocities[i]
        return (offsets, velocities), None

    keys = jax.random.split(key, sweeps)
    state = sweep(({}, {}), keys[0])[0]
    offsets = (jax.lax.scan(sweep, state, keys[1:])[0] if sweeps > 1 else state)[0]
    designs = [layers[0].design]
    for i in range(depth):
        design, units = layers[i + 1].design, offsets[i].shape[1]
        designs.append(jnp.hstack([design[:, :units] + change(i, offsets[i]), design[:, units:]]))
    return designs, [pull(i, offsets) for i in range(depth + 1)]


def _chunk(
    static: tuple[Program, str, int], rows: Rows, values: Values, feed: tuple[Array, ...]
) -> tuple[Values, Values]:
    program, kind, sweeps = static
    block = program.blocks[0]
    index, schedule, penalty, key = feed

    def step(values: Values, inputs: Any) -> tuple[Values, Array]:
        batch, steps = shared_out(take(rows, inputs[0])), inputs[1]
        layers = program.run(values, batch).passes[block.name].layers

        def loss(output: Array) -> Array:
            return working_loss(kind, output, batch[program.target]).sum()

        activation = ACTIVATIONS[block.activation]
        designs, pulls = backward_sample(layers, activation, loss, steps, sweeps, inputs[2])
        multipliers, values = l1_weights(program, values), dict(values)
        for i, (layer, design, pull) in enumerate(zip(layers, designs, pulls, strict=True)):
            move = steps.gamma[i] * pull / len(design)
            threshold = penalty * steps.threshold[i] * layerwise.stacked(block, i + 1, multipliers)
            weight = soft_threshold(layer.weight + design.T @ move, threshold)
            values |= layerwise.as_sites(block, i + 1, weight, layer.bias + move.sum(axis=0))
        return values, loss(layers[-1].value) / len(inputs[0])

    keys = jax.random.split(as_key(key), _CHUNK_STEPS)
    values, loss = jax.lax.scan(step, values, (index, schedule, keys))
    return values, {
        "objective": loss.mean() + penalty * penalty_value(program, values),
        "loss": loss.mean(),
        "weights_left": weights_left(program, values),
    }
