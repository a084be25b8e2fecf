"""Stochastic-gradient underdamped Langevin dynamics (SGHMC), as a NumPyro kernel.

There is no accept step, so the draws are approximate. Five things keep the error small:

- Friction and noise act in the middle of a drift (Leimkuhler and Matthews's BAOAB), so on all rows
  a Gaussian's positions are exact at any stable step.
- The mass is the running mean square of the gradient, which at stationarity is the diagonal of the
  Hessian. It needs no mixing to learn, as the draws' variance would.
- The step is a fixed share of the stability limit, which the largest eigenvalue of the gradients'
  covariance gives. Oja's rule tracks that at no extra gradient.
- A batch's error heats the stiff directions. The difference between its halves' gradients has that
  error's covariance and no signal, so each step redraws the momentum along it, a little cold. The
  step is no longer than this can cool. Friction elsewhere can then be low, and soft directions
  are crossed ballistically. Redrawing along the gradient itself would erase half of the force,
  and double the posterior's variance.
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
# For one step, and for a unit of time, so that short steps are not overdamped.
_FRICTION, _MOST_DAMPING = 0.003, 0.3
_STABILITY_SHARE = 1.2  # of 1 / sqrt(largest eigenvalue); leapfrog fails at 2
_LEAST_EIGENVALUE = 25.0
# The excess temperature that is tolerated. Early warm-up runs hot, which helps units to form.
_EARLY_HEAT, _HEAT = 0.5, 0.03
# The most that a batch's error may add to the squared momentum in a step after warm-up, and the
# share of it that is taken out again. It is an estimate, and overcooling narrows intervals.
_MOST_HEATING, _COOLING = 1.0, 0.6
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
    heating: Array  # at a step of size 1
    shrinkage: Array
    step_size: Array
    steps: Array


class Batching(NamedTuple):
    """How a mini-batch relates to the table. Without row weights the two are equal."""

    rows: Array | float = 1.0  # the share of the rows in one batch
    signal: Array | float = 1.0  # the Hessian over the mean square of a batch's gradient

    @property
    def lasting(self) -> Array | float:
        """The share of the difference between a batch's halves, squared, that stays as heat.

        A batch is a finite share of the rows, and the errors of a short sweep largely cancel. The
        second factor is empirical: it fits Gaussian posteriors of 400 to 50,000 rows.
        """
        return (1 - self.rows) * (1 - self.rows**0.2)


WHOLE = Batching()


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
        is called on each half of the rows `b[k]` at step k, as `potential_fn(z, half)`, and should
        be unbiased. The batches should sweep through the rows without replacement.
    num_steps
        A multiple of 5.
    """

    def __init__(
        self,
        potential_fn: Callable[..., Array],
        num_steps: int = 25,
        batching: Batching = WHOLE,
    ) -> None:
        if num_steps < BLOCK_STEPS or num_steps % BLOCK_STEPS:
            raise ValueError(f"num_steps must be a multiple of {BLOCK_STEPS}, not {num_steps}.")
        self._potential_fn = potential_fn
        self._num_steps = num_steps
        self._batching = batching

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
            heating=zero,
            shrinkage=zero + 1,
            step_size=zero,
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

        at = jax.value_and_grad(lambda flat, *rows: self._potential_fn(unravel(flat), *rows))

        def step(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            halves, noise = inputs
            energy, gradient, error = _evaluate(at, now.position, halves)
            now = _adapt(now, gradient, error, rate, self._batching)
            now = now._replace(step_size=_step_size(now, heat))
            now = _move(now, gradient, error, noise, self._batching)
            return now, (energy, now.step_size)

        def block(now: Dynamics, inputs: Any) -> tuple[Dynamics, Any]:
            batches, key = inputs
            noise = jax.random.normal(key, (len(now.position) + BLOCK_STEPS,), now.position.dtype)
            now = _thermalise(now, noise[BLOCK_STEPS:], heat)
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


def _evaluate(
    at: Callable[..., tuple[Array, Array]], position: Array, halves: Array | None
) -> tuple[Array, Array, Array]:
    """The energy, its gradient, and a vector that varies as that gradient's error does."""
    if halves is None:
        return *at(position), jnp.zeros_like(position)
    energies, (first, second) = jax.vmap(at, (None, 0))(position, halves)
    return energies.mean(), (first + second) / 2, (first - second) / 2


def _adapt(
    now: Dynamics, gradient: Array, error: Array, rate: Array, batching: Batching
) -> Dynamics:
    """Update the mass, the stiffest direction and the heating."""
    steps, share = now.steps + 1, batching.signal
    rate = jnp.maximum(rate, 1 / steps)
    mass = now.mass + rate * (share * gradient**2 - now.mass)
    whitened = gradient * jax.lax.rsqrt(1 + mass)
    along = whitened @ now.direction
    eigenvalue = now.eigenvalue + rate * (share * along**2 - now.eigenvalue)
    direction = now.direction + 0.05 * share * along * whitened / (eigenvalue + 1)
    heating = batching.lasting * jnp.sum(error**2 / (1 + mass))
    return now._replace(
        mass=mass,
        direction=direction / jnp.linalg.norm(direction),
        eigenvalue=eigenvalue,
        heating=now.heating + rate * (heating - now.heating),
        steps=steps,
    )


def _step_size(now: Dynamics, heat: Array) -> Array:
    stiffness = jnp.maximum(now.eigenvalue, _LEAST_EIGENVALUE) / _STABILITY_SHARE**2
    # The first steps are short, until the eigenvalue has been found.
    share = now.shrinkage * jnp.minimum(now.steps / 200, 1)
    allowed = _MOST_HEATING * heat / _HEAT
    return share * jax.lax.rsqrt(jnp.maximum(stiffness, now.heating / allowed))


def _move(
    now: Dynamics, gradient: Array, error: Array, noise: Array, batching: Batching
) -> Dynamics:
    """A kick, and a drift in the middle of which the momentum along `error` is redrawn."""
    scale, size = jax.lax.rsqrt(1 + now.mass), now.step_size
    kicked = now.momentum - size * scale * gradient
    axis = error * scale
    unit = axis * jax.lax.rsqrt(axis @ axis + 1e-30)
    # By this batch's own heat: the mean's would cool common directions for what rare rows add.
    heating = jnp.minimum(size**2 * batching.lasting * (axis @ axis), _MOST_HEATING)
    # An error that always lies along one axis is gone at once, and leaves nothing to cool.
    along = noise * jnp.sqrt(1 - _COOLING * heating * (1 - (unit @ now.direction) ** 4))
    both = kicked, kicked + (along - kicked @ unit) * unit
    before, after = (jnp.clip(momentum, -_MOST_MOMENTUM, _MOST_MOMENTUM) for momentum in both)
    return now._replace(position=now.position + size * scale * (before + after) / 2, momentum=after)


def _thermalise(now: Dynamics, noise: Array, heat: Array) -> Dynamics:
    """Friction and noise for one block, and a smaller step if the chain runs hot."""
    friction = BLOCK_STEPS * jnp.minimum(_FRICTION, _MOST_DAMPING * now.step_size)
    spare = jnp.clip((1 + heat - jnp.mean(now.momentum**2)) / (0.3 + heat), -1, 1)
    kept = jnp.exp(-friction)
    momentum = kept * now.momentum + jnp.sqrt(1 - kept**2) * noise
    # The second half of the last drift is made again, with the new momentum.
    drift = now.step_size / 2 * jax.lax.rsqrt(1 + now.mass)
    return now._replace(
        position=now.position + drift * (momentum - now.momentum),
        momentum=momentum,
        shrinkage=jnp.clip(now.shrinkage * jnp.exp(friction * spare / 2), _LEAST_SHRINKAGE, 1),
    )
