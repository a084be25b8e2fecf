"""Exact Hamiltonian Monte Carlo on all rows, by NumPyro's kernel with its accept step.

A transition is one short trajectory, in the variables of `output_layer.py` and `metric.py`. The
shorter the step, the more momentum is kept for the next; a rejection reverses that (Horowitz,
1991). So a chain travels as on a long trajectory, and loses little to a rejection. Nothing adapts
after warm-up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import ParamInfo

from pp_stonet.model.block import Pass
from pp_stonet.posterior import output_layer
from pp_stonet.posterior.metric import Metric, Moments, Pools
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import WEIGHT, Values

# At this step size a transition keeps 1 / e of its momentum. Xi, near independent, keeps none.
_FORGETFUL_STEP = 0.25
# The acceptance is high, since a rejection turns the chain round. The step size varies by chance.
_FIRST_STEP_SIZE, _ACCEPTANCE, _JITTER = 0.02, 0.9, 0.2
# Shares of warm-up: with more friction, which sheds the start's excess energy; and in which the
# moments and the centre are learnt, as running means that forget at no less than the given rate.
_COOLING, _LEARNING, _LEAST_RATE = 0.1, 0.7, 0.03
_NEWTON_STEPS = 8


class State(NamedTuple):
    i: Array
    z: Values  # the program's unconstrained sites
    rng_key: Array
    num_warmup: Array
    position: Array  # the same in one vector, with xi for the output layer
    momentum: Array  # standard normal at stationarity
    step_size: Array
    moments: Moments
    centre: Array  # (row, regression): the output layer's mean in warm-up
    potential_energy: Array  # of `z`
    energy: Array  # the Hamiltonian, in the variables that are moved
    accept_prob: Array
    num_steps: Array
    diverging: Array


class Transition(MCMCKernel):
    sample_field = "z"

    def __init__(self, target: Target) -> None:
        self.target, self.whitened = target, output_layer.replaced_sites(target.program)
        self.pools = Pools(target.program, self.whitened)

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> State:
        zeroed = init_params | {site.name: jnp.zeros(site.shape) for site in self.whitened}
        position, _ = ravel_pytree(zeroed)
        centre = zero = jnp.zeros((), position.dtype)
        if self.whitened:
            centre = self._output(init_params)

        def newton(_: int, centre: Array) -> Array:
            z, called = output_layer.restore(self.target, centre, zeroed)[:2]
            return centre + (self._output(z, called) - centre).clip(-1, 1)

        if self.target.program.linear:  # the trainer may have left group effects at 0
            centre = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, centre)
        return State(
            i=jnp.zeros((), int),
            z=init_params,
            rng_key=rng_key,
            num_warmup=jnp.asarray(num_warmup, int),
            position=position,
            momentum=jnp.zeros_like(position),
            step_size=zero + _FIRST_STEP_SIZE,
            moments=self.pools.first_moments(),
            centre=centre,
            potential_energy=zero,
            energy=zero,
            accept_prob=zero,
            num_steps=jnp.zeros((), int),
            diverging=jnp.zeros((), bool),
        )

    def _output(self, z: Values, called: Pass | None = None) -> Array:
        return output_layer.output_of(self.target.program, self.target.run(z, called))

    def for_new_latents(self, state: State) -> State:
        """The same sites, whose xi has changed with the rows' latents."""
        if not self.whitened:
            return state
        xi = output_layer.xi_of(self.target, state.centre, state.z)
        return state._replace(position=ravel_pytree(state.z | xi)[0])

    def sample(self, state: State, model_args: Any, model_kwargs: Any) -> State:
        observations = (self.target.weight * self.target.rows.get(WEIGHT, 1)).sum()
        metric, unravel = Metric(self.pools, state.moments, observations), ravel_pytree(state.z)[1]

        def sites(centred: Array) -> tuple[Values, Pass | None, Array]:
            position, log_jacobian = metric.restored(centred)
            if not self.whitened:
                return unravel(position), None, log_jacobian
            z, called, more = output_layer.restore(self.target, state.centre, unravel(position))
            return z, called, log_jacobian + more

        def potential(centred: Array) -> Array:
            z, called, log_jacobian = sites(centred)
            return self.target.energy(z, called) - log_jacobian

        rng_key, for_noise, for_accept = jax.random.split(state.rng_key, 3)
        noise, warmed = (
            jax.random.normal(for_noise, (self.pools.size + 1,)),
            state.i / state.num_warmup,
        )
        # A quarter of a period takes a normal variable to an independent draw.
        steps = jnp.minimum(jnp.ceil(jnp.pi / 2 / state.step_size), self.target.steps).astype(int)
        kept = jnp.exp(-((state.step_size / _FORGETFUL_STEP) ** 2))
        kept = jnp.where(warmed < _COOLING, 0.5, kept) * ~self.pools.whitened
        momentum = kept * state.momentum + jnp.sqrt(1 - kept**2) * noise[1:]
        # The first transition stands still, and only measures the gradient.
        step = (state.i > 0) * state.step_size * jnp.exp(_JITTER * noise[0])
        start, root = metric.centred(state.position), jnp.sqrt(metric.mass)
        end = _trajectory(potential, start, root * momentum, metric.mass, step, steps, for_accept)
        z, called, log_jacobian = sites(end.z)

        rate = (warmed < _LEARNING) * jnp.maximum(1 / (state.i + 1), _LEAST_RATE)
        output = self._output(z, called) if self.whitened else state.centre
        gain = (warmed < 1) * 2 / jnp.sqrt(state.i + 1)
        return state._replace(
            i=state.i + 1,
            z=z,
            rng_key=rng_key,
            position=metric.restored(end.z)[0],
            momentum=jnp.where(jnp.any(end.z != start), end.r / root, -momentum),
            step_size=state.step_size * jnp.exp(gain * (end.accept_prob - _ACCEPTANCE)),
            moments=metric.updated(end.z, end.z_grad, rate),
            centre=state.centre + rate * (output - state.centre),
            potential_energy=end.potential_energy + log_jacobian - jnp.sum(self.target.baseline),
            energy=end.energy,
            accept_prob=end.accept_prob,
            num_steps=steps,
            diverging=end.diverging,
        )


def _trajectory(
    potential: Callable[[Array], Array],
    position: Array,
    momentum: Array,
    mass: Array,
    step_size: Array,
    steps: Array,
    key: Array,
) -> HMCState:
    """One transition of NumPyro's HMC, from a given momentum.

    Warm-up changes the potential, so the first energy and gradient are found afresh. A trajectory
    of length 0 does that, in the same loop, so that the gradient is compiled once.
    """

    def run(now: tuple[ParamInfo, Array], plan: tuple[Array, Array]) -> tuple[Any, HMCState]:
        init, sample = hmc(potential, algo="HMC")
        before = init(
            now[0],
            0,
            step_size=plan[0],
            inverse_mass_matrix=1 / mass,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            num_steps=plan[1],
            trajectory_length=None,
        )
        after = sample(before._replace(r=now[1], rng_key=key))
        return (ParamInfo(after.z, after.potential_energy, after.z_grad), after.r), after

    unknown = ParamInfo(position, jnp.full((), jnp.inf, position.dtype), jnp.zeros_like(position))
    plans = jnp.stack([0 * step_size, step_size]), jnp.array([1, steps])
    return jax.tree.map(lambda x: x[1], jax.lax.scan(run, (unknown, momentum), plans)[1])
