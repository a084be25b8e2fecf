"""Mini-batch chains: the step of `kernels/sghmc.py`, with its adaptation, as a NumPyro kernel.

A draw is any move of the scales, then the gradient steps of `sghmc_transition.py`. If their energy
explodes they are rolled back, and counted as divergent. So are steps on all rows, after warm-up,
whose gradient had to be clipped. While the mass adapts, every second draw refreshes its basis.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.posterior.adaptation.sghmc_schedule import Schedule
from pp_stonet.posterior.adaptation.training import Training
from pp_stonet.posterior.adaptation.warmup import Warmup
from pp_stonet.posterior.kernels import sghmc
from pp_stonet.posterior.kernels.composition import rollback, sghmc_transition
from pp_stonet.runtime.rows import Values
from pp_stonet.train import preconditioner
from pp_stonet.train.eigenbasis import MatrixLayout
from pp_stonet.train.preconditioner import Preconditioner


class Stats(NamedTuple):
    """Of the last sound transition."""

    temperature: Array
    step_size: Array


class Chain(NamedTuple):
    z: Values
    rng_key: Array
    warmup: Warmup
    kernel: sghmc.State  # its position is `z` as one vector, in the units of any training
    preconditioner: Preconditioner
    checkpoint: rollback.Checkpoint
    stats: Stats
    diverging: Array


class Langevin(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC` whose one transition is `num_steps` gradient steps.

    `potential_fn(z, key)` is an unbiased estimate of the negative log density of a dict `z`. It
    should draw its rows independently, and 1 / `num_batches` of the table; or all of them, with
    `num_batches` 0. `stacks` are as in `MatrixLayout`. `move_fn(z, key)` is a further transition
    that leaves the density as it is. With `training`, warm-up begins with SOAP's steps, and
    `potential_fn` also takes a weight for the log prior.
    """

    # NumPyro and ArviZ read these.
    model = None
    sample_field = "z"
    default_fields = ("z", "diverging")

    def __init__(
        self,
        potential_fn: Callable[..., Array],
        *,
        num_steps: int = 25,
        num_batches: Array | float = 0.0,
        stacks: Sequence[Sequence[str]] = (),
        training: Training | None = None,
        move_fn: Callable[[Values, Array], Values] | None = None,
    ) -> None:
        self._potential_fn = potential_fn
        self._num_steps = num_steps
        self._num_batches = num_batches
        self._stacks = stacks
        self._training = training
        self._move_fn = move_fn

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Chain:
        layout = MatrixLayout(init_params, self._stacks)
        position = self._position(init_params, layout)
        zero = jnp.zeros((), position.dtype)
        return Chain(
            z=init_params,
            rng_key=rng_key,
            warmup=Warmup(jnp.zeros((), int), zero + num_warmup),
            kernel=sghmc.init(position),
            preconditioner=preconditioner.init(position, layout),
            checkpoint=rollback.init(position),
            stats=Stats(temperature=zero + 1, step_size=zero),
            diverging=jnp.zeros((), bool),
        )

    def sample(self, state: Chain, model_args: Any, model_kwargs: Any) -> Chain:
        rng_key, move_key, noise_key, batch_key = jax.random.split(state.rng_key, 4)
        layout = MatrixLayout(state.z, self._stacks)
        trains = self._training is not None
        schedule = Schedule(state.warmup, self._num_steps, self._num_batches, trains=trains)
        rates = schedule.rates(state.kernel.position.dtype)
        prior_weight = [schedule.prior_weight()] if trains else []

        def potential(position: Array, key: Array) -> Array:
            return self._potential_fn(self._sites(position, layout), key, *prior_weight)

        start = self._start(move_key, state.kernel, schedule, layout)
        end, info = sghmc_transition.run(
            noise_key,
            batch_key,
            sghmc_transition.State(start, state.preconditioner),
            schedule,
            rates,
            potential_fn=potential,
            layout=layout,
            is_free=self._is_free(schedule, layout),
        )
        proposal = state._replace(
            kernel=end.kernel,
            preconditioner=end.preconditioner,
            checkpoint=rollback.record(state.kernel.position, info.potential_energies),
            stats=Stats(sghmc.temperature(end.kernel), rates.step_size.mean()),
            diverging=jnp.zeros((), bool),
        )

        is_adapting = rates.forgetting[-1] != 0
        is_sound = _is_sound(state, proposal, info, schedule, is_adapting=is_adapting)
        chain = jax.tree.map(partial(jnp.where, is_sound), proposal, _rolled_back(state))
        is_due = is_adapting & (state.warmup.i % 2 == 0)
        refreshed = partial(_refreshed, layout=layout)
        chain = jax.lax.cond(_in_step(is_due), refreshed, lambda same: same, chain)
        z = self._sites(chain.kernel.position, layout)
        return chain._replace(z=z, rng_key=rng_key, warmup=state.warmup.advanced())

    def _start(
        self, rng_key: Array, state: sghmc.State, schedule: Schedule, layout: MatrixLayout
    ) -> sghmc.State:
        """The state from which a draw's gradient steps set out."""
        position = state.position
        if self._move_fn:
            moved = self._position(self._move_fn(self._sites(position, layout), rng_key), layout)
            position = jnp.where(schedule.is_training, position, moved)
        # SOAP's momentum is a mean gradient, which is of no use to the first transition of SGHMC.
        keeps_momentum = schedule.warmup.i != schedule.num_training
        return sghmc.State(position, keeps_momentum * state.momentum)

    def _is_free(self, schedule: Schedule, layout: MatrixLayout) -> Array | bool:
        if self._training is None:
            return True
        return layout.filled(self._training.is_trained) | ~schedule.is_training

    def _position(self, z: Values, layout: MatrixLayout) -> Array:
        return layout.pack(z) / self._units(layout)

    def _sites(self, position: Array, layout: MatrixLayout) -> Values:
        return layout.unpack(position * self._units(layout).astype(position.dtype))

    def _units(self, layout: MatrixLayout) -> Any:
        units = self._training.units if self._training else dict.fromkeys(layout.site_shapes, 1.0)
        return layout.filled(units)


def _is_sound(
    before: Chain,
    after: Chain,
    info: sghmc_transition.Info,
    schedule: Schedule,
    *,
    is_adapting: Array,
) -> Array:
    is_finite = jnp.isfinite(info.potential_energies.sum() + after.stats.temperature)
    # Only energies of sampling can be compared, so its first transition has none to go by.
    is_exempt = before.warmup.i <= schedule.num_training
    is_bounded = rollback.energy_is_bounded(before.checkpoint, info.potential_energies)
    is_too_stiff = ~is_adapting & (schedule.num_batches == 0) & info.was_clipped.any()
    return is_finite & (is_exempt | is_bounded) & ~is_too_stiff


def _rolled_back(chain: Chain) -> Chain:
    return chain._replace(
        kernel=sghmc.init(chain.checkpoint.position),
        checkpoint=rollback.relaxed(chain.checkpoint),
        diverging=jnp.ones((), bool),
    )


@custom_vmap
def _in_step(flag: Array) -> Array:
    """A flag that batched chains share. If each had its own, `cond` would run both branches."""
    return flag


_in_step.def_vmap(lambda size, batched, flags: (flags.any(), False))


def _refreshed(chain: Chain, layout: MatrixLayout) -> Chain:
    refreshed, momentum = preconditioner.refresh(
        chain.preconditioner, chain.kernel.momentum, layout
    )
    return chain._replace(kernel=chain.kernel._replace(momentum=momentum), preconditioner=refreshed)
