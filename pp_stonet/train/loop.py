"""The stochastic-approximation loop: HMC on each row's latents, a proximal step on the weights.

By Fisher's identity, the gradient of a row's marginal log likelihood is the expectation, over its
latents given its response, of the gradient of their joint log density. Each step draws the
latents of a mini-batch, takes that gradient at the draw, and minimises

    mean negative log likelihood  +  lambda * penalty

by proximal Adam: Adam's step, then a soft threshold in Adam's own metric, which gives exact zeros.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from pp_stonet.model.program import Program, Site
from pp_stonet.model.regression import working_loss
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.keys import as_key, raw_key
from pp_stonet.runtime.loops import Loops
from pp_stonet.runtime.rows import (
    Rows,
    Values,
    batches,
    count_rows,
    pad,
    step_factor,
    take,
    without_weights,
)
from pp_stonet.train.base import Job, Trained, random_start, train_loops
from pp_stonet.train.impute import FIRST_STEP_SIZE, adapt_step_size, hmc_step
from pp_stonet.train.penalty import l1_weights, penalty_value, soft_threshold, weights_left

CHUNK_STEPS = 100
_SECOND_MOMENT = 0.99
_ADAM = optax.scale_by_adam(b2=_SECOND_MOMENT)
# A penalty at full strength from the first step prunes units before they have found a use.
_ANNEALED_SHARE = 0.3
_RELAXED_FROM = 0.6  # the share of a run after which a prior may relax its penalty
# Beyond this many latent values, a row's chain starts from its prior at every visit.
_MOST_STORED_LATENTS = 2**24


class Plan(NamedTuple):
    """How to run the loop."""

    imputed: tuple[Site, ...]  # latent noise that is not imputed is zero
    working: str | None  # the kind of a working loss that replaces the model's likelihood
    steps: int
    batch: int
    rate: float


class State(NamedTuple):
    values: Values
    adam: optax.ScaleByAdamState
    latents: Values  # (row, ...), or empty where they are not stored
    step_size: Array


class _Feed(NamedTuple):
    batches: np.ndarray  # (step, row)
    rate: np.ndarray  # (step,)
    penalty: np.ndarray  # (step,)
    relaxed: np.ndarray
    rows: Any  # how many the run trains on
    key: np.ndarray


@dataclass(frozen=True)
class _Static:
    program: Program
    imputed: tuple[Site, ...]
    working: str | None


def default_steps(count: int) -> int:
    """The length of a run: 2,000 steps from 200 to 1,000 rows, fewer below and more above."""
    return CHUNK_STEPS * round(20 * min(1.0, max(count, 50) / 200) ** 0.5 * step_factor(count))


def train(
    program: Program, rows: Rows, jobs: Sequence[Job], plan: Plan, progress: str | None
) -> Trained:
    """Run the loop once for each job."""
    padded = pad(rows)
    chunks = math.ceil(plan.steps / CHUNK_STEPS)
    done = (np.arange(chunks * CHUNK_STEPS) / (chunks * CHUNK_STEPS)).reshape(chunks, -1)
    real = jnp.result_type(float)
    # Constant for the first half, then half a cosine down to 2%.
    rates = plan.rate * (0.51 + 0.49 * np.cos(np.pi * np.clip(2 * done - 1, 0, 1)))
    ramp = np.minimum(done / _ANNEALED_SHARE, 1)

    def feed(loop: int, chunk: int) -> _Feed:
        job = jobs[loop]
        key = raw_key(*job.seed, chunk)
        return _Feed(
            batches(np.random.default_rng(key), job.pool, CHUNK_STEPS, plan.batch),
            rates[chunk].astype(real),
            (job.penalty * ramp[chunk]).astype(real),
            np.asarray(done[chunk, 0] >= _RELAXED_FROM),
            np.asarray(len(job.pool), real),
            key,
        )

    states = [_first_state(program, plan.imputed, count_rows(padded), job) for job in jobs]
    static = _Static(program, plan.imputed, plan.working)
    work = Loops(_chunk, static, padded, states, feed, program.is_light)
    last, trace = train_loops(work, chunks, CHUNK_STEPS, progress)
    return Trained(last.values, trace)


def _first_state(program: Program, imputed: tuple[Site, ...], count: int, job: Job) -> State:
    rng = np.random.default_rng(raw_key(*job.seed))
    values = random_start(program, rng)
    real = jnp.result_type(float)
    stored = count * sum(math.prod(site.shape) for site in imputed) <= _MOST_STORED_LATENTS
    # For a block's noise this is a prior draw. From zero, HMC in many dimensions rejects all.
    latents = {
        site.name: rng.standard_normal((count, *site.shape)).astype(real)
        for site in imputed
        if stored
    }
    zeros = jax.tree.map(np.zeros_like, values)
    adam = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    first: Any = (values, adam, latents, np.asarray(FIRST_STEP_SIZE, real))
    return State(*first)


def _chunk(static: _Static, rows: Rows, state: State, feed: _Feed) -> tuple[State, Values]:
    program = static.program

    def step(state: State, inputs: Any) -> tuple[State, Any]:
        index, rate, penalty, key = inputs
        batch = shared_out(take(rows, index))
        state, latents, acceptance = _impute(static, state, batch, index, key)
        gradient, loss = joint_gradient(
            program, state.values, latents, batch, feed.rows, static.working
        )
        state = _proximal_step(program, state, gradient, rate, penalty, feed.relaxed)
        return state, (loss, acceptance)

    keys = jax.random.split(as_key(feed.key), CHUNK_STEPS)
    state, found = jax.lax.scan(step, state, (feed.batches, feed.rate, feed.penalty, keys))
    loss, acceptance = found
    record = {
        "objective": loss.mean() + feed.penalty[-1] * penalty_value(program, state.values),
        "loss": loss.mean(),
        "weights_left": weights_left(program, state.values),
    }
    if static.imputed:
        record["acceptance"] = acceptance.mean()
    return state, record


def joint_gradient(
    program: Program,
    values: Values,
    latents: Values,
    batch: Rows,
    count: Array | float,
    working: str | None = None,
) -> tuple[Values, Array]:
    """The gradient of the smooth part of the objective at imputed latents, and the mean loss.

    The penalty stands in for the weights' priors. Other sites keep theirs, shared out over the
    `count` rows of the table.
    """
    smooth = [s.name for s in program.global_sites if s.role != "weight" and s.name in values]

    def objective(values: Values) -> tuple[Array, Array]:
        run = program.run({**values, **latents}, batch)
        if working:
            output = run.passes[program.blocks[0].name].layers[-1].value
            loss = working_loss(working, output, batch[program.target]).mean()
            return loss, loss
        log_prior = sum(run.log_prior[name] for name in smooth)
        return -run.log_rows.mean() - log_prior / count, -run.log_likelihood.mean()

    return jax.grad(objective, has_aux=True)(values)


def _impute(
    static: _Static, state: State, batch: Rows, index: Array, key: Array
) -> tuple[State, Values, Array]:
    if not static.imputed:
        return state, {}, jnp.ones(())
    program = static.program
    if state.latents:
        latents = take(state.latents, index)
    else:
        key, fresh = jax.random.split(key)
        latents = program.draw_latents(state.values, batch, fresh, static.imputed)
    latents, accepted = hmc_step(
        program, state.values, latents, without_weights(batch), state.step_size, key
    )
    state = state._replace(
        latents={name: old.at[index].set(latents[name]) for name, old in state.latents.items()},
        step_size=adapt_step_size(state.step_size, accepted.mean()),
    )
    return state, latents, accepted.mean()


def _proximal_step(
    program: Program, state: State, gradient: Values, rate: Array, penalty: Array, relaxed: Any
) -> State:
    multipliers = l1_weights(program, state.values, relaxed)
    direction, adam = _ADAM.update(gradient, state.adam)
    values = {name: value - rate * direction[name] for name, value in state.values.items()}
    correction = 1 - _SECOND_MOMENT**adam.count
    for name, multiplier in multipliers.items():
        metric = jnp.sqrt(adam.nu[name] / correction) + 1e-8
        threshold = jnp.where(penalty > 0, rate * penalty * multiplier / metric, 0)
        values[name] = soft_threshold(values[name], threshold)
    for block in program.blocks:
        values |= block.prior.feasible(block, values)
    return state._replace(values=values, adam=adam)
