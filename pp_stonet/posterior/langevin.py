"""Stochastic-gradient underdamped Langevin dynamics (SGHMC), as a NumPyro kernel.

There is no accept step, so the draws are approximate. Four things keep the error small:

- The mass is the running mean square of the gradient, which at stationarity is the diagonal of the
  Hessian. It needs no mixing to learn, as the draws' variance would.
- The step is a fixed share of the stability limit, which the largest eigenvalue of the gradients'
  covariance gives. Oja's rule tracks that at no extra gradient.
- Mini-batch noise heats the stiff directions, and those are where gradients point. So each step
  redraws the momentum along its gradient, which leaves the target invariant. Friction elsewhere
  can then be low, and soft directions are crossed ballistically.
- Any heat that remains shows as a mean square momentum above 1, and shrinks the step.

A network's energy has cliffs that no fixed step is safe on. A transition that falls off one is
undone and counted as divergent, as in HMC. The chain leaves by a new momentum and a shorter step.

After warm-up the mass and the eigenvalue adapt at the vanishing rate 1 / steps. At any fixed rate
they follow the position, and that narrows the stiff directions by a third in variance.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.mcmc import MCMCKernel

# Gradient steps between two injections of noise; normal variates cost as much as a small network.
BLOCK_STEPS = 5
_FRICTION = 0.003  # for one step
_STABILITY_SHARE = 1.2  # of 1 / sqrt(largest eigenvalue); leapfrog fails at 2
_LEAST_EIGENVALUE = 25.0
# The excess temperature that is tolerated. Early warm-up runs hot, which helps units to form.
_EARLY_HEAT, _HEAT = 0.5, 0.03
_MOST_MOMENTUM = 6.0
_DIVERGENT_TEMPERATURE = 3.0
# A cliff raises the energy by more than this for each dimension, beside what batches explain; or it
# multiplies a mass by this factor, which would freeze that coordinate.
_CLIFF_ENERGY, _CLIFF_MASS = 0.3, 1e3
_BACK_OFF, _LEAST_SHRINKAGE = 0.8, 0.01


class Dynamics(NamedTuple):
    """Flat vectors. The momentum is whitened: standard normal at stationarity."""

    position: Array
    momentum: Array
    mass: Array
    direction: Array  # the stiffest
    eigenvalue: Array
    shrinkage: Array
    steps: Array


class LangevinState(NamedTuple):
    i: Array
    z: Any
    potential_energy: Array  # the mean over the last transition's mini-batches
    energy_spread: Array  # and their standard deviation
    step_size: Array
    temperature: Array
    diverging: Array
    num_warmup: Array
    dynamics: Dynamics
    anchor: Dynamics  # where the last sound transition began; its end may be over the edge
    rng_key: Array


class Langevin(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC` whose one transition is `num_steps` gradient steps.

    Parameters
    ----------
    potential_fn
        The negative log density of `z`. If `sample` is given `model_kwargs={"batches": b}`, it
        is called as `potential_fn(z, b[k])` at step k, and should be unbiased over batches.
    num_steps
        A multiple of 5.
    batch_share
        The share of the rows in one batch.
    """

    def __init__(
        self,
        potential_fn: Callable[..., Array],
        num_steps: int = 25,
        batch_share: Array | float = 1.0,
    ) -> None:
        if num_steps < BLOCK_STEPS or num_steps % BLOCK_STEPS:
            raise ValueError(f"num_steps must be a multiple of {BLOCK_STEPS}, not {num_steps}.")
        self._potential_fn = potential_fn
        self._num_steps = num_steps
        self._batch_share = batch_share

    @property
    def model(self) -> None:
        """ArviZ's converter reads this; the kernel is built on a potential."""
        return None

    @property
    def sample_field(self) -> str:
        return "z"

    @property
    def default_fields(self) -> tuple[str, ...]:
        return "z", "diverging"

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> LangevinState:
        position, unravel = ravel_pytree(init_params)
        rng_key, first = jax.random.split(rng_key)
        momentum, direction = jax.random.normal(first, (2, len(position)), position.dtype)
        zero = jnp.zeros((), position.dtype)
        dynamics = Dynamics(
            position=position,
            momentum=momentum,
            mass=jnp.zeros_like(position),
            direction=direction / jnp.linalg.norm(direction),
            eigenvalue=zero,
            shrinkage=zero + 1,
            steps=zero,
        )
        return LangevinState(
            i=jnp.zeros((), int),
            z=unravel(position),
            potential_energy=zero,
            energy_spread=zero,
            step_size=zero,
            temperature=zero + 1,
            diverging=jnp.zeros((), bool),
            num_warmup=zero + num_warmup,
            dynamics=dynamics,
            anchor=dynamics,
            rng_key=rng_key,
        )

    def sample(self, state: LangevinState, model_args: Any, model_kwargs: Any) -> LangevinState:
        unravel = ravel_pytree(state.z)[1]
        warmed = (state.i + 1) / (state.num_warmup + 1)
        heat = _EARLY_HEAT * (_HEAT / _EARLY_HEAT) ** jnp.clip((warmed - 0.6) / 0.3, 0, 1)
        rate = jnp.where(warmed < 0.8, 0.01, 0.0)

        def step(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            batch, noise = inputs
            energy, gradient = jax.value_and_grad(
                lambda position: self._potential_fn(unravel(position), *batch)
            )(now.position)
            now, size = _move(_adapt(now, gradient, rate, self._batch_share), gradient, noise)
            return now, (energy, size)

        def block(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            batches, key = inputs
            noise = jax.random.normal(key, (len(now.position) + BLOCK_STEPS,), now.position.dtype)
            now = _thermalise(now, noise[BLOCK_STEPS:], heat)
            return jax.lax.scan(step, now, (batches, noise[:BLOCK_STEPS]))

        blocks = self._num_steps // BLOCK_STEPS
        given = (model_kwargs["batches"],) if model_kwargs and "batches" in model_kwargs else ()
        batches = jax.tree.map(lambda x: x.reshape(blocks, BLOCK_STEPS, *x.shape[1:]), given)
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
        undone = state._replace(
            z=unravel(old.position),
            diverging=jnp.ones((), bool),
            dynamics=old._replace(
                momentum=jax.random.normal(keys[1], old.momentum.shape, old.momentum.dtype),
                shrinkage=jnp.maximum(state.dynamics.shrinkage * _BACK_OFF, _LEAST_SHRINKAGE),
            ),
        )
        kept = jax.tree.map(partial(jnp.where, _fell(state, now, energy[-1])), undone, moved)
        return kept._replace(i=state.i + 1, rng_key=keys[0])


def _fell(before: LangevinState, now: Dynamics, last_energies: Array) -> Array:
    """Whether a transition went over a cliff. One batch's high energy may be just an outlier."""
    allowed = 50 + _CLIFF_ENERGY * len(now.position) + 10 * before.energy_spread
    sound = (last_energies.min() < before.potential_energy + allowed) & jnp.all(
        now.mass < _CLIFF_MASS * (1 + before.dynamics.mass)
    )
    # The first steps have no settled energy or mass to be compared with.
    return ~sound & (before.anchor.steps > 0)


def _adapt(now: Dynamics, gradient: Array, rate: Array, share: Array | float) -> Dynamics:
    """Update the mass and the stiffest direction. A batch's gradient varies 1 / share too much."""
    steps = now.steps + 1
    rate = jnp.maximum(rate, 1 / steps)
    mass = now.mass + rate * (share * gradient**2 - now.mass)
    whitened = gradient * jax.lax.rsqrt(1 + mass)
    along = whitened @ now.direction
    eigenvalue = now.eigenvalue + rate * (share * along**2 - now.eigenvalue)
    direction = now.direction + 0.05 * share * along * whitened / (eigenvalue + 1)
    return now._replace(
        mass=mass,
        direction=direction / jnp.linalg.norm(direction),
        eigenvalue=eigenvalue,
        steps=steps,
    )


def _move(now: Dynamics, gradient: Array, noise: Array) -> tuple[Dynamics, Array]:
    """Half a kick, a new momentum along the gradient, half a kick, and a drift."""
    scale = jax.lax.rsqrt(1 + now.mass)
    force = gradient * scale
    # The first steps are short, until the eigenvalue has been found.
    share = _STABILITY_SHARE * now.shrinkage * jnp.minimum(now.steps / 200, 1)
    size = share * jax.lax.rsqrt(jnp.maximum(now.eigenvalue, _LEAST_EIGENVALUE))
    length = jnp.sqrt(force @ force) + 1e-30
    unit = force / length
    along = noise - size * length / 2
    momentum = now.momentum + (along - now.momentum @ unit) * unit
    momentum = jnp.clip(momentum, -_MOST_MOMENTUM, _MOST_MOMENTUM)
    return now._replace(position=now.position + size * scale * momentum, momentum=momentum), size


def _thermalise(now: Dynamics, noise: Array, heat: Array) -> Dynamics:
    """Friction and noise for one block, and a smaller step if the chain runs hot."""
    friction = BLOCK_STEPS * _FRICTION
    spare = jnp.clip((1 + heat - jnp.mean(now.momentum**2)) / (0.3 + heat), -1, 1)
    kept = jnp.exp(-friction)
    return now._replace(
        momentum=kept * now.momentum + jnp.sqrt(1 - kept**2) * noise,
        shrinkage=jnp.clip(now.shrinkage * jnp.exp(friction * spare / 2), _LEAST_SHRINKAGE, 1),
    )
