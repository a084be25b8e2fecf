"""A second transition of the global sites, in which a block's latent noise follows them.

It holds the zeta of `latent_noise.py` fixed, in place of the noise. Moving the global sites in both
forms is interweaving (Yu and Meng, 2011). This form has its own HMC chain and adaptation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.posterior.adaptation import centre
from pp_stonet.posterior.adaptation.warmup import running_mean
from pp_stonet.posterior.kernels.composition import hmc
from pp_stonet.posterior.latent_noise import Line, following_sites, refreshed
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import Values

_STREAM = 2**20


class State(NamedTuple):
    chain: hmc.Chain
    noise_variance: Array  # (row, 1): the running mean of what the noise adds to the output's


def init(target: Target, global_chain: hmc.Chain) -> State:
    """A copy of the chain that moves given the noise, with a random stream of its own."""
    chain = global_chain._replace(rng_key=jax.random.fold_in(global_chain.rng_key, _STREAM))
    return State(chain, noise_variance=jnp.zeros_like(target.weight)[:, None])


def sample(
    rng_key: Array, state: State, target: Target, z: Values, *, averaging_rate: Array
) -> tuple[State, Values]:
    """One transition from the global sites `z` and `target.latents`. It returns the new latents."""
    chain = state.chain._replace(z=z)
    old_centre = chain.adaptation.centre
    noise = {name: target.latents[name] for name in following_sites(target.program)}
    noiseless = target._replace(latents=target.latents | jax.tree.map(jnp.zeros_like, noise))

    zeta, log_rows, variance = refreshed(noise, noiseless, old_centre, z, rng_key)
    noise_variance = running_mean(state.noise_variance, variance, averaging_rate)

    def noise_given(z: Values) -> tuple[Values, Array]:
        return Line.through(zeta, noiseless, old_centre, z).noise(zeta)

    kernel = hmc.AdaptiveHMC(
        noiseless._replace(follow=noise_given, variance=noise_variance, baseline=log_rows[:, 0])
    )
    chain = kernel.sample_from(chain, kernel.position_of(chain))
    noise, log_jacobian = noise_given(chain.z)

    # The kernel saw the outputs without their noise, and the density of zeta.
    new_centre = centre.update(old_centre, noiseless, chain.z | noise, None, averaging_rate)
    potential_energy = chain.stats.potential_energy + log_jacobian.sum()
    chain = chain._replace(
        adaptation=chain.adaptation._replace(centre=new_centre),
        stats=chain.stats._replace(potential_energy=potential_energy),
    )
    return State(chain, noise_variance), target.latents | noise
