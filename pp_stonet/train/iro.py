"""Algorithm 1 of the StoNet paper: imputation-regularised optimisation (IRO).

Each iteration draws every row's latent layers given its response, and then solves a Lasso for
every neuron (A2), or a logistic Lasso for an output layer of classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_stonet import checks
from pp_stonet.model.block import Layer, StoNet
from pp_stonet.model.program import Program
from pp_stonet.model.regression import require_regression, working_loss
from pp_stonet.runtime.keys import as_key, raw_key
from pp_stonet.runtime.loops import Loops
from pp_stonet.runtime.rows import Rows, Values, count_rows, pad
from pp_stonet.train import layerwise
from pp_stonet.train.base import Job, Trained, Trainer, random_start, train_loops
from pp_stonet.train.impute import FIRST_STEP_SIZE, adapt_step_size, hmc_rows
from pp_stonet.train.lasso import solve_lasso
from pp_stonet.train.layerwise import ByLayer
from pp_stonet.train.nuisance import fit_nuisance
from pp_stonet.train.penalty import l1_weights, weights_left

_CHUNK_ITERATIONS = 10
# An iteration moves a layer in proportion to its variance, so IRO cannot use a negligible one.
_HIDDEN_VARIANCE = 0.1
_LEAST_VARIANCE = 1e-4
_SOLVER_ITERATIONS = 100
# Assumption A4 leaves both free: its exponent in (0, 1), and the constant of the logistic rate.
A4_EXPONENT, _LOGISTIC_CONSTANT = 0.1, 0.1


class State(NamedTuple):
    values: Values
    noise: dict[int, Array]  # by hidden layer: (Y_i - its mean) / sigma_i
    variance: Array
    step_size: Array


@dataclass(frozen=True, kw_only=True)
class IRO(Trainer):
    """Algorithm 1. The penalty is the constant c in the rates of Assumption A4.

    Beside each neuron's mean loss, lambda is `c sigma_l sqrt(log d / n)` for a linear layer with
    d regressors, and `0.1 c (n^2.1 log d)^(1/3) / n` for a logistic one.

    Args:
        variances: The working sigma_i^2 of the hidden layers and the output (for classes, the
            temperature). By default hidden layers take the model's own, or 0.1 if that is
            negligible, and the output's is the network's mean squared error.
        iterations: The number of iterations, rounded up to tens.
        t_mc: HMC transitions for each row in one imputation.
        anneal: The share of the run over which the penalty rises from 0 (prior annealing).
    """

    name = "iro"
    hidden = (20,)

    variances: ByLayer | None = None
    iterations: int = 400
    t_mc: int = 2
    anneal: float = 0.3

    def __post_init__(self) -> None:
        object.__setattr__(self, "variances", layerwise.checked("variances", self.variances))
        checks.whole("iterations", self.iterations, 1)
        checks.whole("t_mc", self.t_mc, 1)
        if checks.number("anneal", self.anneal, zero=True) > 1:
            raise ValueError(f"anneal must be at most 1, not {self.anneal}.")

    def penalties(self, program: Program, count: int) -> np.ndarray:
        halvings = math.ceil(math.log2(32 * program.blocks[0].prior.steepness))
        return 2.0 ** (np.arange(6) - halvings)

    def working_variances(self, program: Program) -> tuple[float, ...]:
        """With the default, the output's is left out."""
        block = program.blocks[0]
        if self.variances is not None:
            layers = block.depth + 1
            return tuple(
                layerwise.by_layer("variances", self.variances, layers, "layers of weights")
            )
        own = block.noisy and all(block.noise)
        return tuple(noise**2 if own else _HIDDEN_VARIANCE for noise in block.noise)

    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        kind = require_regression(program, rows, 'trainer="iro"', 'trainer="hmc"')
        block, padded, real = program.blocks[0], pad(rows), jnp.result_type(float)
        size, chunks = count_rows(padded), math.ceil(self.iterations / _CHUNK_ITERATIONS)
        variance = np.array([*self.working_variances(program), 1.0][: block.depth + 1], real)
        done = np.arange(1, chunks * _CHUNK_ITERATIONS + 1) / (chunks * _CHUNK_ITERATIONS)
        # With no hidden layer one iteration is the whole Lasso, and there is nothing to anneal.
        ramp = np.minimum(done / max(self.anneal * bool(block.depth), 1e-9), 1).reshape(chunks, -1)

        def first(job: Job) -> tuple:
            rng = np.random.default_rng(raw_key(*job.seed))
            values = random_start(program, rng)
            noise = {
                layer: rng.standard_normal((size, units)).astype(real)
                for layer, units in enumerate(block.hidden, 1)
            }
            return values, noise, variance, np.asarray(FIRST_STEP_SIZE, real)

        def feed(loop: int, chunk: int) -> tuple[np.ndarray, ...]:
            job = jobs[loop]
            inside = np.bincount(job.pool, minlength=size).astype(real)
            return inside, (job.penalty * ramp[chunk]).astype(real), raw_key(*job.seed, chunk)

        static = (program, kind, self.t_mc, self.variances is None and kind == "linear")
        states = [State(*first(job)) for job in jobs]
        work = Loops(_chunk, static, padded, states, feed)
        last, trace = train_loops(work, chunks, _CHUNK_ITERATIONS, progress)
        return fit_nuisance(program, rows, jobs, Trained(last.values, trace))


def layer_penalty(kind: str, variance: Array | float, sources: int, count: Array | int) -> Array:
    """The lambda of Assumption A4, with c = 1, beside a mean loss."""
    log_sources = math.log(max(sources, 2))
    if kind == "linear":
        return jnp.sqrt(variance * log_sources / count)
    return _LOGISTIC_CONSTANT * jnp.cbrt(count ** (A4_EXPONENT - 1) * log_sources)


def row_density(
    net: StoNet, kind: str, variance: Array, noise: dict[int, Array], row: Any
) -> Array:
    """The joint log density of a row (x, y) and its noise, at the working variances."""
    loss = working_loss(kind, _layers(net, jnp.sqrt(variance), row[0], noise)[-1].value, row[1])
    return -loss[0] / variance[-1] - sum((z**2).sum() for z in noise.values()) / 2


def _layers(net: StoNet, sd: Array, x: Array, noise: dict[int, Array]) -> tuple[Layer, ...]:
    return net.forward(x, {i: sd[i - 1] * z for i, z in noise.items()}).layers


def _chunk(
    static: tuple[Program, str, int, bool], rows: Rows, state: State, feed: tuple[Array, ...]
) -> tuple[State, Values]:
    program, kind, transitions, estimate_variance = static
    block, y = program.blocks[0], rows[program.target]
    inside, constants, key = feed
    count = inside.sum()
    share = inside / count

    def iterate(state: State, inputs: tuple[Array, Array]) -> tuple[State, Values]:
        constant, key = inputs
        called = program.run(state.values, rows).passes[block.name]
        sd = jnp.sqrt(state.variance)

        log_density = partial(row_density, called.net, kind, state.variance)

        def impute(now: tuple, key: Array) -> tuple[tuple, Array]:
            noise, accepted = hmc_rows(log_density, now[0], (called.inputs, y), now[1], key)
            return (noise, adapt_step_size(now[1], accepted.mean(), rate=0.3)), accepted.mean()

        record, noise, step_size = {}, state.noise, state.step_size
        if block.depth:
            keys = jax.random.split(key, transitions)
            (noise, step_size), accepted = jax.lax.scan(impute, (noise, step_size), keys)
            record["acceptance"] = accepted.mean()

        values, variance, noise = dict(state.values), state.variance, dict(noise)
        multipliers, objective = l1_weights(program, state.values), jnp.zeros(())
        for i, layer in enumerate(_layers(called.net, sd, called.inputs, noise), 1):
            own, response = ("linear", layer.value) if i <= block.depth else (kind, y)
            penalty = constant * layer_penalty(own, variance[i - 1], len(layer.weight), count)
            penalty = penalty * layerwise.stacked(block, i, multipliers)
            start = layer.weight, layer.bias
            weight, bias = solve_lasso(
                own, layer.design, response, share, penalty, start, _SOLVER_ITERATIONS
            )
            values |= layerwise.as_sites(block, i, weight, bias)
            mean = layer.design @ weight + bias
            loss = share @ working_loss(own, mean, response)
            objective += (loss + (penalty * jnp.abs(weight)).sum()) / variance[i - 1]
            if i <= block.depth:
                noise[i] = (layer.value - mean) / sd[i - 1]  # the same Y_i, under the new weights
        loss = share @ working_loss(kind, called.layers[-1].value, y)
        if estimate_variance:
            # The error given the latents would fall to 0, as they can absorb it, and then the
            # output layer would stop moving. So this is the error without latent noise.
            variance = variance.at[-1].set(2 * loss / block.outputs + _LEAST_VARIANCE)
        record |= {"objective": objective, "loss": loss}
        record["weights_left"] = weights_left(program, values)
        return State(values, noise, variance, step_size), record

    keys = jax.random.split(as_key(key), _CHUNK_ITERATIONS)
    state, records = jax.lax.scan(iterate, state, (constants, keys))
    return state, {name: value[-1] for name, value in records.items()}
