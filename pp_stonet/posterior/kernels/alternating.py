"""Exact chains for a model with row latents: the rows' latents, and then the global sites.

Given the global sites the rows are independent. So all of them move at once, each by NumPyro's HMC
with a step size, a mass and an accept step of its own, and the cost is linear in the rows. Cells
also get a proposal from their prior, which lets them change their level, or jump between the values
that explain the response. Nothing adapts after warm-up.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.true_inputs import ROLE
from pp_stonet.posterior.kernels.trajectory import State, Transition
from pp_stonet.posterior.latent_noise import Line, following_sites, refreshed
from pp_stonet.posterior.output_layer import output_of
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Rows, Values
from pp_stonet.train.impute import TARGET_ACCEPTANCE, hmc_transitions

# Three of the longest steps turn a standard normal a quarter of a period.
_STEPS, _FIRST_STEP_SIZE, _LONGEST_STEP = 3, 0.2, 0.6
_JITTER = 0.3  # of the log step size, since a row's curvature changes as the weights move
_LEARNING, _LEAST_RATE, _LEAST_MASS = 0.7, 0.03, 1e-4
_SWEEPS_IF_LINEAR = 4  # for one draw, where a sweep is cheap


class Alternation(NamedTuple):
    z: Values  # the global sites and the latents
    rng_key: Array
    shared: State  # of the global sites
    step_size: Array  # (row,)
    mass: Values  # by latent site: the mean squared gradient
    accept_prob: Array  # the rows' mean
    variance: Array  # (row, 1): what noise that follows the global sites adds to the output's


class Alternating(MCMCKernel):
    sample_field = "z"

    def __init__(self, target: Target) -> None:
        self.target, self.program = target, target.program
        self.sweeps = 1 if any(x.hidden for x in self.program.blocks) else _SWEEPS_IF_LINEAR

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Alternation:
        latents, (own, other) = self._latents(init_params), jax.random.split(rng_key)
        shared = Transition(self.target._replace(latents=latents)).init(
            other,
            self.sweeps * num_warmup,
            {site.name: init_params[site.name] for site in self.program.global_sites},
            (),
            {},
        )
        step_size = jnp.full_like(self.target.weight, _FIRST_STEP_SIZE)
        mass = jax.tree.map(jnp.ones_like, latents)
        variance = 0 * step_size[:, None]
        return Alternation(init_params, own, shared, step_size, mass, shared.accept_prob, variance)

    def sample(self, state: Alternation, model_args: Any, model_kwargs: Any) -> Alternation:
        def sweep(state: Alternation, _: None) -> tuple[Alternation, Array]:
            state = self._sweep(state)
            return state, state.shared.diverging

        state, diverging = jax.lax.scan(sweep, state, length=self.sweeps)
        return state._replace(shared=state.shared._replace(diverging=diverging.any()))

    def _latents(self, z: Values) -> Values:
        return {site.name: z[site.name] for site in self.program.live_sites}

    def _sweep(self, state: Alternation) -> Alternation:
        rng_key, for_cells, for_jitter, for_rows, for_noise = jax.random.split(state.rng_key, 5)
        shared, program = state.shared, self.program

        def log_density(latents: Values, row: Rows) -> Array:
            return program.run(shared.z | latents, row).log_rows[0]

        latents = self._with_fresh_cells(shared.z, self._latents(state.z), for_cells)
        jitter = jnp.exp(_JITTER * jax.random.normal(for_jitter, state.step_size.shape))
        moved = hmc_transitions(
            *(log_density, latents, dict(self.target.rows), state.step_size * jitter, for_rows),
            mass=state.mass,
            steps=_STEPS,
        )
        warmed = shared.i / shared.num_warmup
        rate = (warmed < _LEARNING) * jnp.maximum(1 / (shared.i + 2), _LEAST_RATE)
        gain = (warmed < 1) / jnp.sqrt(shared.i + 1)
        step_size = state.step_size * jnp.exp(gain * (moved.accept_prob - TARGET_ACCEPTANCE))
        target = self.target._replace(latents=moved.z, baseline=moved.log_density)
        if following_sites(program):
            after, latents, variance = _with_noise_following(
                target, shared, state.variance, rate, for_noise
            )
        else:
            after, latents, variance = _transition(target, shared), moved.z, state.variance

        def learnt(mass: Array, gradient: Array) -> Array:
            new = jnp.maximum(mass + rate * (gradient**2 - mass), _LEAST_MASS)
            return jnp.where(jnp.isfinite(new), new, mass)

        return Alternation(
            after.z | latents,
            rng_key,
            after,
            jnp.minimum(step_size, _LONGEST_STEP),
            jax.tree.map(learnt, state.mass, moved.gradient),
            moved.accept_prob.mean(),
            variance,
        )

    def _with_fresh_cells(self, z: Values, latents: Values, key: Array) -> Values:
        """A Metropolis step from the cells' prior, whose ratio is that of the likelihoods."""
        program, rows = self.program, self.target.rows
        for site in (site for site in program.live_sites if site.role == ROLE):
            for_cells, for_accept = jax.random.split(key)
            fresh = latents | program.draw_latents(z | latents, rows, for_cells, (site,))
            both = jax.tree.map(lambda *x: jnp.stack(x), latents, fresh)
            old, new = jax.vmap(lambda own: program.run(z | own, rows).log_likelihood)(both)
            taken = jnp.log(jax.random.uniform(for_accept, new.shape)) < new - old
            cells = jnp.where(taken[:, None], fresh[site.name], latents[site.name])
            latents = latents | {site.name: cells}
        return latents


def _transition(target: Target, state: State) -> State:
    kernel = Transition(target)
    return kernel.sample(kernel.for_new_latents(state), (), {})


def _with_noise_following(
    target: Target, state: State, variance: Array, rate: Array, key: Array
) -> tuple[State, Values, Array]:
    """The global sites' state, the latents, and the running mean of `variance`."""
    zeros = {name: jnp.zeros_like(target.latents[name]) for name in following_sites(target.program)}
    quiet = target._replace(latents=target.latents | zeros)
    noise = {name: target.latents[name] for name in zeros}
    zeta, log_rows, now = refreshed(noise, quiet, state.centre, state.z, key)
    variance = variance + rate * (now - variance)

    def follow(z: Values) -> tuple[Values, Array]:
        return Line.through(zeta, quiet, state.centre, z).noise(zeta)

    after = _transition(
        quiet._replace(follow=follow, variance=variance, baseline=log_rows[:, 0]), state
    )
    noise, log_jacobian = follow(after.z)
    output = output_of(target.program, quiet.run(after.z | noise))
    after = after._replace(
        centre=state.centre + rate * (output - state.centre),
        potential_energy=after.potential_energy + log_jacobian.sum(),
    )
    return after, target.latents | noise, variance
