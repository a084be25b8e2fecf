"""Exact chains for a model with row latents, by Metropolis within Gibbs, as a NumPyro kernel.

A sweep moves the rows' latents given the global sites, by `cells.py` and `row_hmc.py`, and then the
global sites given the latents. Where a block's noise can follow the global sites, they move again
in that form, by `interweaving.py`. The first of those two transitions is slow under a sharp
response, and the second where the network is far from linear in its noise. Each covers for the
other, so a sweep is divergent only if both are. Nothing adapts after warm-up.

Groups' true values are global sites, which mix as slowly as rows' do, and so get as many sweeps.
Those that take only a few values count among the latents, and move by `group_cells.py`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.cells import ROLE as CELL_ROLE
from pp_stonet.model.program import Site
from pp_stonet.posterior.adaptation import row_hmc as row_adaptation
from pp_stonet.posterior.kernels import cells, row_hmc
from pp_stonet.posterior.kernels.composition import group_cells, hmc, interweaving
from pp_stonet.posterior.latent_noise import following_sites
from pp_stonet.posterior.target import Target
from pp_stonet.runtime.rows import WEIGHT, Rows, Values, without_weights

_SWEEPS_IF_LINEAR = 4  # for one draw, where a sweep is cheap
_GROUP_STREAM = 2**20


class Chain(NamedTuple):
    z: Values  # the global sites and the latents
    rng_key: Array
    global_chain: hmc.Chain  # its warm-up counts sweeps, and times the rows' adaptation too
    row_adaptation: row_adaptation.State
    row_accept_prob: Array  # the rows' mean
    interweaving: interweaving.State | None


class Alternating(MCMCKernel):
    sample_field = "z"

    def __init__(self, target: Target) -> None:
        self.target = target
        self.program = target.program
        self.stepped = group_cells.stepped_sites(self.program)
        has_hidden_layers = any(block.hidden for block in self.program.blocks)
        self.num_sweeps = 1 if has_hidden_layers else _SWEEPS_IF_LINEAR

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Chain:
        row_key, global_key = jax.random.split(rng_key)
        latents = self._latents(init_params)
        global_sites = {name: x for name, x in init_params.items() if name not in latents}
        kernel = hmc.AdaptiveHMC(self.target._replace(latents=latents))
        global_chain = kernel.init(global_key, self.num_sweeps * num_warmup, global_sites, (), {})
        interweaves = bool(following_sites(self.program))
        return Chain(
            z=init_params,
            rng_key=row_key,
            global_chain=global_chain,
            row_adaptation=row_adaptation.init(self._of_rows(latents), self.target.weight),
            row_accept_prob=jnp.zeros_like(global_chain.stats.accept_prob),
            interweaving=interweaving.init(self.target, global_chain) if interweaves else None,
        )

    def sample(self, state: Chain, model_args: Any, model_kwargs: Any) -> Chain:
        def sweep(state: Chain, _: None) -> tuple[Chain, Array]:
            state = self._sweep(state)
            return state, state.global_chain.stats.diverging

        state, diverging = jax.lax.scan(sweep, state, length=self.num_sweeps)
        stats = state.global_chain.stats._replace(diverging=diverging.any())
        return state._replace(global_chain=state.global_chain._replace(stats=stats))

    def _sweep(self, state: Chain) -> Chain:
        rng_key, cell_key, jitter_key, row_key, noise_key = jax.random.split(state.rng_key, 5)
        if self.stepped:
            group_key = jax.random.fold_in(cell_key, _GROUP_STREAM)
            state = state._replace(z=self._move_groups(group_key, state.z))
        baseline = jnp.zeros(())
        if self.program.live_sites:
            state, baseline = self._sweep_rows(state, cell_key, jitter_key, row_key)

        latents, warmup = self._latents(state.z), state.global_chain.warmup
        global_chain = state.global_chain._replace(z={k: state.z[k] for k in state.global_chain.z})
        target = self.target._replace(latents=latents, baseline=baseline)
        kernel = hmc.AdaptiveHMC(target)
        # As without latents, a chain starts at xi = 0.
        position = jnp.where(
            warmup.i > 0, kernel.position_of(global_chain), global_chain.kernel.position
        )
        global_chain = kernel.sample_from(global_chain, position)

        interwoven = state.interweaving
        if interwoven is not None:
            rate = warmup.averaging_rate(initial_count=1)
            interwoven, latents = interweaving.sample(
                noise_key, interwoven, target, global_chain.z, averaging_rate=rate
            )
            global_chain = _continued_by(global_chain, interwoven.chain)

        return state._replace(
            z=global_chain.z | latents,
            rng_key=rng_key,
            global_chain=global_chain,
            interweaving=interwoven,
        )

    def _sweep_rows(self, state: Chain, *rng_keys: Array) -> tuple[Chain, Array]:
        """The state with the rows' latents moved, and each row's weighted log density."""
        cell_key, jitter_key, row_key = rng_keys
        latents = self._of_rows(state.z)
        others = {name: x for name, x in state.z.items() if name not in latents}
        for site in self.program.live_sites:
            if site.role == CELL_ROLE:
                latents[site.name] = self._move_cells(cell_key, site, others | latents)
        parameters = row_hmc.Parameters(
            step_size=row_adaptation.jittered_step_size(jitter_key, state.row_adaptation),
            num_steps=row_adaptation.NUM_STEPS,
            mass=state.row_adaptation.mass,
        )
        latents, info = self._move_rows(row_key, latents, parameters, others)
        adaptation = row_adaptation.update(
            state.row_adaptation,
            state.global_chain.warmup,
            gradient=info.gradient,
            accept_prob=info.accept_prob,
        )
        state = state._replace(
            z=others | latents, row_adaptation=adaptation, row_accept_prob=info.accept_prob.mean()
        )
        return state, info.log_density * self.target.rows.get(WEIGHT, 1)

    def _latents(self, z: Values) -> Values:
        """The sites that the global chain holds fixed."""
        return self._of_rows(z) | {name: z[name] for name in self.stepped}

    def _of_rows(self, z: Values) -> Values:
        return {site.name: z[site.name] for site in self.program.live_sites}

    def _move_groups(self, rng_key: Array, z: Values) -> Values:
        """Nothing else moves these sites, so a draw has as many proposals with a net as without."""

        def propose(z: Values, keys: Array) -> tuple[Values, None]:
            for key, site in zip(keys, self.stepped, strict=True):
                z = z | group_cells.moved(key, self.target, site, z)
            return z, None

        shape = _SWEEPS_IF_LINEAR // self.num_sweeps, len(self.stepped)
        return jax.lax.scan(propose, z, jax.random.split(rng_key, shape))[0]

    def _move_cells(self, rng_key: Array, site: Site, z: Values) -> Array:
        """The site's new cells, given all other sites."""
        rows = without_weights(self.target.rows)

        def prior_sample(key: Array) -> Array:
            return self.program.draw_latents(z, rows, key, (site,))[site.name]

        def log_likelihood(values: Array) -> Array:
            return self.program.run(z | {site.name: values}, rows).log_likelihood

        moved, _ = cells.step(
            rng_key,
            cells.init(z[site.name]),
            prior_sample_fn=prior_sample,
            log_likelihood_fn=log_likelihood,
        )
        return moved.cells

    def _move_rows(
        self, rng_key: Array, latents: Values, parameters: row_hmc.Parameters, global_sites: Values
    ) -> tuple[Values, row_hmc.Info]:
        def log_density(latents: Values, row: Rows) -> Array:
            return self.program.run(global_sites | latents, row).log_rows[0]

        moved, info = row_hmc.step(
            rng_key,
            row_hmc.init(latents),
            parameters,
            log_density_fn=log_density,
            rows=without_weights(self.target.rows),
        )
        return moved.latents, info


def _continued_by(first: hmc.Chain, second: hmc.Chain) -> hmc.Chain:
    """The first chain, at the sites to which the second has taken it."""
    stats = first.stats._replace(
        potential_energy=second.stats.potential_energy,
        diverging=first.stats.diverging & second.stats.diverging,
    )
    return first._replace(z=second.z, stats=stats)
