"""Exact chains for a model with row latents: the rows' latents, and then the global sites.

Given the global sites the rows are independent. So all of them move at once, each by NumPyro's HMC
with a step size, a mass and an accept step of its own, and the cost is linear in the rows. Cells
also get a proposal from their prior, which lets them change their level, or jump between the values
that explain the response. Nothing adapts after warm-up.

The global sites move given the latents. Where a block's noise can follow them they then move again
in that form, which is interweaving (Yu and Meng, 2011). The first step is slow under a sharp
response, and the second where the network is far from linear in its noise. Each covers for the
other, so a sweep is divergent only if both are.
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
_FOLLOWING_STREAM = 2**20
_SWEEPS_IF_LINEAR = 4  # for one draw, where a sweep is cheap


class Following(NamedTuple):
    """The transition in which a block's noise follows the global sites."""

    shared: State
    variance: Array  # (row, 1): the running mean of what the noise adds to the output's


class Alternation(NamedTuple):
    z: Values  # the global sites and the latents
    rng_key: Array
    shared: State  # of the global sites
    step_size: Array  # (row,)
    mass: Values  # by latent site: the mean squared gradient
    accept_prob: Array  # the rows' mean
    following: Following | None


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
        following = None
        if following_sites(self.program):
            apart = shared._replace(rng_key=jax.random.fold_in(other, _FOLLOWING_STREAM))
            following = Following(apart, 0 * step_size[:, None])
        return Alternation(init_params, own, shared, step_size, mass, shared.accept_prob, following)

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
        kernel, latents, following = Transition(target), moved.z, state.following
        placed = kernel.for_new_latents(shared)
        # As without latents, a chain starts at xi = 0.
        position = jnp.where(shared.i > 0, placed.position, shared.position)
        after = kernel.sample(placed._replace(position=position), (), {})
        if following:
            following, latents = _with_noise_following(target, following, after.z, rate, for_noise)
            last = following.shared
            after = after._replace(
                z=last.z,
                potential_energy=last.potential_energy,
                diverging=after.diverging & last.diverging,
            )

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
            following,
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


def _with_noise_following(
    target: Target, before: Following, z: Values, rate: Array, key: Array
) -> tuple[Following, Values]:
    """One transition from the global sites `z`. It also returns the latents."""
    state, variance = before.shared._replace(z=z), before.variance
    zeros = {name: jnp.zeros_like(target.latents[name]) for name in following_sites(target.program)}
    quiet = target._replace(latents=target.latents | zeros)
    noise = {name: target.latents[name] for name in zeros}
    zeta, log_rows, now = refreshed(noise, quiet, state.centre, state.z, key)
    variance = variance + rate * (now - variance)

    def follow(z: Values) -> tuple[Values, Array]:
        return Line.through(zeta, quiet, state.centre, z).noise(zeta)

    kernel = Transition(quiet._replace(follow=follow, variance=variance, baseline=log_rows[:, 0]))
    after = kernel.sample(kernel.for_new_latents(state), (), {})
    noise, log_jacobian = follow(after.z)
    output = output_of(target.program, quiet.run(after.z | noise))
    after = after._replace(
        centre=state.centre + rate * (output - state.centre),
        potential_energy=after.potential_energy + log_jacobian.sum(),
    )
    return Following(after, variance), target.latents | noise
