"""Exact HMC on all rows: the step of `trajectory.py`, with its adaptation, as a NumPyro kernel.

The step moves the variables of `reparameterisation.py`. Nothing adapts after warm-up.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.posterior import output_layer
from pp_stonet.posterior.adaptation import hmc as adaptation
from pp_stonet.posterior.adaptation import metric
from pp_stonet.posterior.adaptation.warmup import Warmup
from pp_stonet.posterior.kernels import trajectory
from pp_stonet.posterior.partial_centring import Pools
from pp_stonet.posterior.reparameterisation import Reparameterisation, with_zero_xi
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import WEIGHT, Values


class Stats(NamedTuple):
    """Of the last transition."""

    potential_energy: Array  # of the program's sites
    energy: Array  # the Hamiltonian, in the variables that are moved
    accept_prob: Array
    num_steps: Array
    diverging: Array


class Chain(NamedTuple):
    z: Values  # the program's unconstrained sites
    rng_key: Array
    warmup: Warmup
    # Its position has xi for the output layer. It is not centred, since the centring adapts.
    kernel: trajectory.State
    adaptation: adaptation.State
    stats: Stats


class AdaptiveHMC(MCMCKernel):
    sample_field = "z"

    def __init__(self, target: Target) -> None:
        self.target = target
        self.whitened = output_layer.replaced_sites(target.program)
        moved = tuple(site for site in target.program.sites if site.name not in target.latents)
        self.pools = Pools(replace(target.program, sites=moved), self.whitened)

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Chain:
        position, _ = ravel_pytree(with_zero_xi(self.target, init_params))
        zero = jnp.zeros((), position.dtype)
        return Chain(
            z=init_params,
            rng_key=rng_key,
            warmup=Warmup(jnp.zeros((), int), jnp.asarray(num_warmup, int)),
            kernel=trajectory.init(position),
            adaptation=adaptation.init(self.target, self.pools, init_params, position.dtype),
            stats=Stats(
                potential_energy=zero,
                energy=zero,
                accept_prob=zero,
                num_steps=jnp.zeros((), int),
                diverging=jnp.zeros((), bool),
            ),
        )

    def sample(self, state: Chain, model_args: Any, model_kwargs: Any) -> Chain:
        target = self.target
        tuning = state.adaptation
        centring = metric.centring(tuning.moments, self.pools)
        variables = Reparameterisation(target, centring, tuning.centre, ravel_pytree(state.z)[1])
        num_observations = (target.weight * target.rows.get(WEIGHT, 1)).sum()
        mass = metric.mass(tuning.moments, centring, num_observations)
        parameters = trajectory.Parameters(
            step_size=adaptation.step_size(tuning, state.warmup),
            num_steps=adaptation.num_steps(tuning, target.steps),
            mass=mass * adaptation.slowing(self.pools, target.steps),
            persistence=adaptation.persistence(tuning, state.warmup, self.pools),
        )

        start = state.kernel._replace(position=centring.centred(state.kernel.position))
        end, info = trajectory.step(
            state.rng_key, start, parameters, potential_fn=variables.potential
        )
        z, called, log_jacobian = variables.sites(end.position)

        return Chain(
            z=z,
            rng_key=trajectory.next_key(state.rng_key),
            warmup=state.warmup.advanced(),
            kernel=end._replace(position=centring.restored(end.position)[0]),
            adaptation=adaptation.update(
                tuning,
                state.warmup,
                variables,
                centred=end.position,
                gradient=info.gradient,
                accept_prob=info.accept_prob,
                z=z,
                called=called,
            ),
            stats=Stats(
                potential_energy=info.potential_energy + log_jacobian - jnp.sum(target.baseline),
                energy=info.energy,
                accept_prob=info.accept_prob,
                num_steps=parameters.num_steps,
                diverging=info.diverging,
            ),
        )

    def position_of(self, state: Chain) -> Array:
        """The position that stands for `state.z` under this target. Xi depends on the latents."""
        if not self.whitened:
            return state.kernel.position
        xi = output_layer.xi_of(self.target, state.adaptation.centre, state.z)
        return ravel_pytree(state.z | xi)[0]

    def sample_from(self, state: Chain, position: Array) -> Chain:
        """One transition from another position, with the chain's momentum."""
        return self.sample(state._replace(kernel=state.kernel._replace(position=position)), (), {})
