"""Stochastic-gradient underdamped Langevin dynamics (SGHMC), as a NumPyro kernel.

There is no accept step, so the draws are approximate. Beside the adaptation of the step size,
three things keep the error small:

- Friction and noise act in the middle of a drift (Leimkuhler and Matthews's BAOAB), so on all rows
  a Gaussian's positions are exact at any stable step.
- A batch's error inflates the momentum in the stiff directions. The difference between its halves'
  gradients has that error's covariance and no signal, so each step redraws the momentum along it,
  with a variance reduced by what the error adds. Friction elsewhere can then be low. Redrawing
  along the gradient itself would erase half of the force, and double the posterior's variance.
- No fixed step is stable everywhere in a network's posterior. A transition whose energy explodes
  is undone and counted as divergent, as in HMC. The chain takes a new momentum and a shorter step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior.kernels.base import WHOLE, Batching, Kernel, Target
from pp_stonet.posterior.kernels.langevin_adaptation import (
    MOST_NOISE,
    Adaptation,
    adapt,
    first_adaptation,
    persistent_share,
    schedule,
    shrunk,
)
from pp_stonet.runtime.rows import Values, step_factor

# Gradient steps between two injections of noise; normal variates cost as much as a small network.
BLOCK_STEPS = 5
# For one step, and for a unit of time, so that short steps are not overdamped.
_FRICTION, _MOST_DAMPING = 0.003, 0.3
# The share of a batch's added variance that is taken out again. That variance is an estimate, and
# taking out too much narrows intervals.
_CORRECTED_SHARE = 0.6
_MOST_MOMENTUM = 6.0
_DIVERGENT_TEMPERATURE = 3.0
# A divergence raises the energy by more than this for each dimension, beyond what batches explain;
# or it multiplies a mass by this factor, which would freeze that coordinate.
_DIVERGENT_ENERGY, _DIVERGENT_MASS = 0.3, 1e3
_BACK_OFF = 0.8


class Dynamics(NamedTuple):
    """Flat vectors. The momentum is whitened: standard normal at stationarity."""

    position: Array
    momentum: Array
    adaptation: Adaptation


class LangevinState(NamedTuple):
    i: Array
    z: Any
    rng_key: Array
    num_warmup: Array
    dynamics: Dynamics
    anchor: Dynamics  # where the last sound transition began; its end may already be unstable
    diverging: Array
    temperature: Array
    step_size: Array
    potential_energy: Array  # the mean over the last transition's mini-batches
    energy_spread: Array  # and their standard deviation


class Langevin(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC` whose one transition is `num_steps` gradient steps.

    `potential_fn` is the negative log density of `z`. If `sample` is given
    `model_kwargs={"batches": b}`, it is called on each half of the rows `b[k]` at step k, as
    `potential_fn(z, half)`, and should be unbiased. The batches should sweep through the rows
    without replacement.
    """

    # NumPyro and ArviZ read these.
    model, sample_field, default_fields = None, "z", ("z", "diverging")

    def __init__(
        self, potential_fn: Callable[..., Array], num_steps: int = 25, batching: Batching = WHOLE
    ) -> None:
        if num_steps < BLOCK_STEPS or num_steps % BLOCK_STEPS:
            raise ValueError(f"num_steps must be a multiple of {BLOCK_STEPS}, not {num_steps}.")
        self._potential_fn, self._num_steps, self._batching = potential_fn, num_steps, batching

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> LangevinState:
        position, unravel = ravel_pytree(init_params)
        rng_key, first = jax.random.split(rng_key)
        momentum, direction = jax.random.normal(first, (2, len(position)), position.dtype)
        zero = jnp.zeros((), position.dtype)
        dynamics = Dynamics(position, momentum, first_adaptation(direction))
        chain = (
            jnp.zeros((), int),
            unravel(position),
            rng_key,
            zero + num_warmup,
            dynamics,
            dynamics,
        )
        return LangevinState(*chain, jnp.zeros((), bool), zero + 1, zero, zero, zero)

    def sample(self, state: LangevinState, model_args: Any, model_kwargs: Any) -> LangevinState:
        unravel = ravel_pytree(state.z)[1]
        excess, rate = schedule((state.i + 1) / (state.num_warmup + 1))
        at = jax.value_and_grad(lambda flat, *rows: self._potential_fn(unravel(flat), *rows))

        def step(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            halves, noise = inputs
            energy, gradient, error = _evaluate(at, now.position, halves)
            learnt = adapt(now.adaptation, gradient, error, excess, rate, self._batching)
            now = _move(now._replace(adaptation=learnt), gradient, error, noise, self._batching)
            return now, (energy, learnt.step_size)

        def block(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            batches, key = inputs
            noise = jax.random.normal(key, (len(now.position) + BLOCK_STEPS,), now.position.dtype)
            now = _refresh(now, noise[BLOCK_STEPS:], excess)
            return jax.lax.scan(step, now, (batches, noise[:BLOCK_STEPS]))

        blocks = self._num_steps // BLOCK_STEPS
        given = (model_kwargs or {}).get("batches")
        batches = None if given is None else given.reshape(blocks, BLOCK_STEPS, 2, -1)
        keys = jax.random.split(state.rng_key, blocks + 2)
        now, found = jax.lax.scan(block, state.dynamics, (batches, keys[2:]))
        energy, size = found
        temperature = jnp.mean(now.momentum**2)
        # In few dimensions the mean square of a sound momentum is often large by chance.
        limit = _DIVERGENT_TEMPERATURE + 20 / len(now.momentum)
        moved = state._replace(
            z=unravel(now.position),
            potential_energy=energy.mean(),
            energy_spread=energy.std(),
            step_size=size.mean(),
            temperature=temperature,
            diverging=~(temperature < limit),
            dynamics=now,
            anchor=state.dynamics,
        )
        old = state.anchor
        momentum = jax.random.normal(keys[1], old.momentum.shape, old.momentum.dtype)
        shrinkage = shrunk(state.dynamics.adaptation.shrinkage, _BACK_OFF)
        back = Dynamics(old.position, momentum, old.adaptation._replace(shrinkage=shrinkage))
        undone = state._replace(
            z=unravel(old.position), diverging=jnp.ones((), bool), dynamics=back
        )
        kept = jax.tree.map(partial(jnp.where, _exploded(state, now, energy[-1])), undone, moved)
        return kept._replace(i=state.i + 1, rng_key=keys[0])


def _exploded(before: LangevinState, now: Dynamics, last_energies: Array) -> Array:
    """Whether a transition must be undone. One batch's high energy may be just an outlier."""
    allowed = 50 + _DIVERGENT_ENERGY * len(now.position) + 10 * before.energy_spread
    sound = (last_energies.min() < before.potential_energy + allowed) & jnp.all(
        now.adaptation.mass < _DIVERGENT_MASS * (1 + before.dynamics.adaptation.mass)
    )
    # The first steps have no settled energy or mass to be compared with.
    return ~sound & (before.anchor.adaptation.steps > 0)


def _evaluate(
    at: Callable[..., tuple[Array, Array]], position: Array, halves: Array | None
) -> tuple[Array, Array, Array]:
    """The energy, its gradient, and a vector that varies as that gradient's error does."""
    if halves is None:
        return *at(position), jnp.zeros_like(position)
    energies, (first, second) = jax.vmap(at, (None, 0))(position, halves)
    return energies.mean(), (first + second) / 2, (first - second) / 2


def _move(
    now: Dynamics, gradient: Array, error: Array, noise: Array, batching: Batching
) -> Dynamics:
    """A kick, and a drift in the middle of which the momentum along `error` is redrawn."""
    scale, size = jax.lax.rsqrt(1 + now.adaptation.mass), now.adaptation.step_size
    kicked = now.momentum - size * scale * gradient
    axis = error * scale
    unit = axis * jax.lax.rsqrt(axis @ axis + 1e-30)
    # This batch's own variance: the mean would correct common directions for what rare rows add.
    added = jnp.minimum(size**2 * persistent_share(batching) * (axis @ axis), MOST_NOISE)
    # An error that always lies along one axis is removed by the redraw alone.
    spread = 1 - (unit @ now.adaptation.direction) ** 4
    along = noise * jnp.sqrt(1 - _CORRECTED_SHARE * added * spread)
    both = kicked, kicked + (along - kicked @ unit) * unit
    before, after = (jnp.clip(momentum, -_MOST_MOMENTUM, _MOST_MOMENTUM) for momentum in both)
    return now._replace(position=now.position + size * scale * (before + after) / 2, momentum=after)


def _refresh(now: Dynamics, noise: Array, excess: Array) -> Dynamics:
    """Friction and noise for one block, and a smaller step if the temperature is too high."""
    learnt = now.adaptation
    friction = BLOCK_STEPS * jnp.minimum(_FRICTION, _MOST_DAMPING * learnt.step_size)
    spare = jnp.clip((1 + excess - jnp.mean(now.momentum**2)) / (0.3 + excess), -1, 1)
    kept = jnp.exp(-friction)
    momentum = kept * now.momentum + jnp.sqrt(1 - kept**2) * noise
    # The second half of the last drift is made again, with the new momentum.
    drift = learnt.step_size / 2 * jax.lax.rsqrt(1 + learnt.mass)
    learnt = learnt._replace(shrinkage=shrunk(learnt.shrinkage, jnp.exp(friction * spare / 2)))
    return Dynamics(now.position + drift * (momentum - now.momentum), momentum, learnt)


class StochasticGradient(Kernel):
    title, batch_rows, row_latents = "Langevin dynamics (approximate)", 256, False
    exact = False

    def build(self, target: Target) -> MCMCKernel:
        return Langevin(target.batch_energy, target.steps, target.batching)

    def suits(self, program: Program, count: int) -> bool:
        return not program.live_sites

    def steps(self, count: int) -> int:
        return BLOCK_STEPS * round(5 * step_factor(count))

    def stats(self, state: LangevinState) -> Values:
        own = {"step_size": state.step_size, "temperature": state.temperature}
        return super().stats(state) | own
