"""Shen and Lin's penalised sieve estimator, "Consistency of Neural Networks with Regularization".

Over networks `f = a_0 + sum_j a_j psi(g_j'x + g_0j)` with one hidden layer, it minimises

    mean (y - f(x))^2 + lambda J(f),    sum_j |a_j| <= V,    max_j sum_i |g_ij| <= M.    (12)-(13)

For tanh, J is the l1 norm of all weights and biases (Proposition 1). For ReLU, J is the mean l1
norm of the input gradient (15), and each a_j is fixed at 1 or -1 (16), so V does not apply.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from optax.projections import projection_l1_ball

from pp_stonet import checks
from pp_stonet.model.program import Program
from pp_stonet.model.regression import output_kind, working_loss
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.loops import Loops
from pp_stonet.runtime.rows import Rows, Values, count_rows, pad
from pp_stonet.train.base import Job, Trained, Trainer, random_start, train_loops
from pp_stonet.train.nuisance import fit_nuisance
from pp_stonet.train.penalty import soft_threshold, weights_left

_CHUNK_STEPS = 100
_MOMENTUM = 0.97
_KINK_WIDTH = 0.05


@dataclass(frozen=True, kw_only=True)
class Sieve(Trainer):
    """Accelerated projected gradient descent on all rows, for one hidden layer of tanh or ReLU.

    Args:
        output_bound: V_n, the bound on the l1 norm of the output layer's weights and bias. For tanh
            only.
        unit_bound: M_n, the bound on the l1 norm of each hidden unit's weights and bias.
        steps: The number of steps, rounded up to hundreds.
    """

    name = "sieve"
    hidden = (10,)

    output_bound: float | None = None
    unit_bound: float | None = None
    steps: int = 4000

    def __post_init__(self) -> None:
        for name in ("output_bound", "unit_bound"):
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name))
        checks.whole("steps", self.steps, 1)

    def run(
        self, program: Program, rows: Rows, jobs: Sequence[Job], progress: str | None
    ) -> Trained:
        self._check(program, rows)
        block, padded, real = program.blocks[0], pad(rows), jnp.result_type(float)
        bounds = np.array([self.output_bound or np.inf, self.unit_bound or np.inf], real)

        def first(job: Job) -> tuple[dict[str, np.ndarray], ...]:
            rng = np.random.default_rng(raw_key(*job.seed))
            values = random_start(program, rng)
            values[block.bias(1)] = rng.standard_normal(block.hidden).astype(real)
            if block.activation == "relu":
                signs = np.resize([1, -1], (*block.hidden, 1))
                values[block.into(2)[0].weight] = signs.astype(real)
            return values, values

        def feed(loop: int, _: int) -> tuple[np.ndarray, ...]:
            job = jobs[loop]
            share = np.bincount(job.pool, minlength=count_rows(padded)) / len(job.pool)
            return share.astype(real), np.asarray(job.penalty, real), bounds

        chunks = math.ceil(self.steps / _CHUNK_STEPS)
        states = [first(job) for job in jobs]
        work = Loops(_chunk, program, padded, states, feed)
        last, trace = train_loops(work, chunks, _CHUNK_STEPS, progress)
        return fit_nuisance(program, rows, jobs, Trained(last[0], trace))

    def _check(self, program: Program, rows: Rows) -> None:
        block = program.blocks[0]
        shape = block.depth == 1 and block.outputs == 1 and not block.skip
        if not shape or block.activation not in ("tanh", "relu") or block.prior.name != self.prior:
            raise ValueError(
                "The sieve needs one hidden layer of 'tanh' or 'relu' units, one output, no skip "
                "path and prior='laplace'. Pass, for example, hidden=(10,)."
            )
        if output_kind(program, rows) != "linear":
            raise ValueError("The sieve is least squares. For this response, use trainer='lasso'.")
        if block.activation == "relu" and self.output_bound is not None:
            raise ValueError("A ReLU sieve's output weights are 1 or -1. Leave output_bound out.")


def _chunk(
    program: Program, rows: Rows, state: tuple[Values, Values], feed: tuple[Array, ...]
) -> tuple[tuple[Values, Values], Values]:
    block = program.blocks[0]
    share, penalty, (output_bound, unit_bound) = feed
    tanh = block.activation == "tanh"
    sites = [(block.into(layer)[0].weight, block.bias(layer)) for layer in (1, 2)]

    def smooth(values: Values) -> tuple[Array, tuple[Array, Array]]:
        called = program.run(values, rows).passes[block.name]
        hidden, output = called.layers
        objective = loss = 2 * share @ working_loss("linear", output.value, rows[program.target])
        if not tanh:
            # A step has no derivative, so the kinks' positions get that of a narrow sigmoid.
            soft = jax.nn.sigmoid(hidden.value / _KINK_WIDTH)
            active = soft + jax.lax.stop_gradient((hidden.value > 0) - soft)
            slope = (active * output.weight.T) @ hidden.weight.T
            objective += penalty * share @ jnp.abs(slope).sum(axis=1)
        # The trace of the Gauss-Newton matrix, with every slope at 1, bounds the curvature.
        sizes = [1 + share @ (layer.design**2).sum(axis=1) for layer in (hidden, output)]
        curvature = 2 * ((1 + (output.weight**2).sum()) * sizes[0] + (sizes[1] if tanh else 1))
        return objective, (loss, curvature)

    def step(state: tuple[Values, Values], _: None) -> tuple[tuple[Values, Values], None]:
        last, ahead = state
        gradient, (_, curvature) = jax.grad(smooth, has_aux=True)(ahead)
        new = jax.tree.map(lambda value, slope: value - slope / curvature, ahead, gradient)
        for (weight, bias), bound in zip(sites, (unit_bound, output_bound), strict=True):
            # Thresholding and then projecting is the exact proximal step of the two together.
            units = jnp.vstack([new[weight], new[bias]])
            units = soft_threshold(units, penalty / curvature) if tanh else units
            units = jax.vmap(_project, (1, None), 1)(units, bound)
            new[weight], new[bias] = units[:-1], units[-1]
        if not tanh:
            new[sites[1][0]] = last[sites[1][0]]
        return (new, jax.tree.map(lambda x, old: x + _MOMENTUM * (x - old), new, last)), None

    state = jax.lax.scan(step, state, length=_CHUNK_STEPS)[0]
    objective, (loss, _) = smooth(state[0])
    if tanh:
        objective += penalty * sum(jnp.abs(state[0][name]).sum() for pair in sites for name in pair)
    left = weights_left(program, state[0])
    return state, {"objective": objective, "loss": loss, "weights_left": left}


def _project(vector: Array, bound: Array) -> Array:
    outside = jnp.abs(vector).sum() > bound
    return jnp.where(outside, projection_l1_ball(vector, jnp.where(outside, bound, 1.0)), vector)
