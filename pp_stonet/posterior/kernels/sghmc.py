"""Stochastic-gradient Hamiltonian Monte Carlo (SGHMC), as a NumPyro kernel.

It is the kernel of Chen, Fox and Guestrin (2014), with its mass learnt from the squared gradients
(Springenberg et al., 2016), in the basis of `eigenbasis.py`. Friction and noise act in the middle
of a drift (BAOAB), so that on all rows a Gaussian's positions are exact at any stable step. A
batch's error already heats the chain, so a wide network's injected noise is less by that much.

There is no accept step, so the draws are approximate. A transition whose energy explodes is undone,
and counted as divergent. So is one on all rows whose gradient had to be clipped.

A chain that starts from random weights first climbs: the same loop takes Adam's steps in the same
basis, which is SOAP, with the priors' scales held.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.posterior.kernels.eigenbasis import Basis, Matrices, eigenvectors, inverse
from pp_stonet.posterior.kernels.sghmc_schedule import MEMORY, Plan, Schedule
from pp_stonet.runtime.rows import Values

_MOST_SURPRISE = 20.0  # a gradient is clipped at so many times its root mean square
_MANY_ENTRIES = 2000  # beyond which a third of the gradients are enough for the basis


class Motion(NamedTuple):
    """Vectors in the order of `Matrices`. The momentum and the squares are in the basis."""

    position: Array
    momentum: Array  # standard normal at stationarity; in the climb, the mean gradient
    square: Array  # the running mean square of the gradient


class LangevinState(NamedTuple):
    i: Array
    z: Any
    rng_key: Array
    num_warmup: Array
    motion: Motion
    products: Basis
    basis: Basis
    anchor: Array  # where the last sound transition began; its end may already be unstable
    diverging: Array
    temperature: Array
    step_size: Array
    potential_energy: Array  # the mean over the last transition's mini-batches
    energy_spread: Array  # and their standard deviation


class Climb(NamedTuple):
    """By site: the size that Adam's rate is relative to, and whether it moves."""

    units: Mapping[str, float]
    moved: Mapping[str, bool]


class Langevin(MCMCKernel):
    """A kernel for `numpyro.infer.MCMC` whose one transition is `num_steps` gradient steps.

    `potential_fn(z, key)` is an unbiased estimate of the negative log density of a dict `z`. It
    should draw its rows independently, and 1 / `batches` of the table; or all of them, with
    `batches` 0. `move(z, key)` is a further transition that leaves the density as it is. With
    a `climb`, `potential_fn` also takes a weight for the log prior.
    """

    # NumPyro and ArviZ read these.
    model, sample_field, default_fields = None, "z", ("z", "diverging")

    def __init__(
        self,
        potential_fn: Callable[..., Array],
        num_steps: int = 25,
        batches: Array | float = 0.0,
        stacks: Any = (),
        climb: Climb | None = None,
        move: Callable[[Values, Array], Values] | None = None,
    ) -> None:
        self._potential_fn, self._num_steps, self._batches = potential_fn, num_steps, batches
        self._stacks, self._climb, self._move = stacks, climb, move

    def init(
        self, rng_key: Array, num_warmup: Any, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> LangevinState:
        shapes = {name: jnp.shape(x) for name, x in init_params.items()}
        self._matrices = matrices = Matrices(shapes, self._stacks)
        climb = self._climb or Climb(dict.fromkeys(shapes, 1.0), dict.fromkeys(shapes, True))
        self._units, self._moved = map(matrices.filled, climb)
        x = matrices.pack(init_params) / self._units
        zero, basis = jnp.zeros((), x.dtype), matrices.plain_basis(x.dtype)
        return LangevinState(
            *(jnp.zeros((), int), init_params, rng_key, zero + num_warmup, Motion(x, 0 * x, 0 * x)),
            *(jax.tree.map(np.zeros_like, basis), basis, x, jnp.zeros((), bool)),
            *(zero + 1, zero, zero + jnp.inf, zero),
        )

    def sample(self, state: LangevinState, model_args: Any, model_kwargs: Any) -> LangevinState:
        rng_key, for_move, for_noise, for_rows = jax.random.split(state.rng_key, 4)
        schedule = Schedule(self._num_steps, self._batches, bool(self._climb), state.num_warmup)
        matrices, climbed, count = self._matrices, schedule.climbed, schedule.steps
        x, back = state.motion.position, inverse(state.basis)
        if self._move:
            moved = matrices.pack(self._move(self._sites(x), for_move)) / self._units
            x = jnp.where(state.i < climbed, x, moved)
        free = self._moved | (state.i >= climbed)
        prior = [schedule.prior_weight(state.i)] if self._climb else []
        at = jax.value_and_grad(lambda x, key: self._potential_fn(self._sites(x), key, *prior))

        def step(now: Motion, inputs: Any) -> tuple[Motion, Any]:
            key, plan, bits = inputs
            energy, gradient = at(now.position, key)
            force = matrices.rotated(state.basis, free * gradient)
            limit = _MOST_SURPRISE * jnp.sqrt(1 + now.square)
            clipped, force = (jnp.abs(force) > limit).any(), jnp.clip(force, -limit, limit)
            drift, momentum, square = _step(plan, now, force, _signs(bits, force))
            position = now.position + free * matrices.rotated(back, drift)
            return Motion(position, momentum, square), (energy, clipped, free * gradient)

        # The climb's mean gradient is of no use to the chain.
        start = Motion(x, (state.i != climbed) * state.motion.momentum, state.motion.square)
        bits = jax.random.bits(for_noise, (count, math.ceil(x.size / 32)), "uint32")
        plans = schedule.plans(state.i, x.dtype)
        inputs = jax.random.split(for_rows, count), plans, bits
        motion, (energy, clipped, gradients) = jax.lax.scan(step, start, inputs)

        # A gradient counts by its size among recent ones, or the first would outweigh the rest.
        some = gradients[:: 1 + (x.size > _MANY_ENTRIES) * 2]
        sizes = jnp.maximum(
            motion.square.sum(), (some**2).sum(axis=1, keepdims=True) / _MOST_SURPRISE
        )
        decay = (1 - jnp.minimum(plans.forgetting[-1], 0.5 / MEMORY)) ** count
        new = matrices.products(state.basis, some * jax.lax.rsqrt(sizes + 1e-30))
        after = state._replace(
            motion=motion,
            products=jax.tree.map(lambda old, own: decay * old + own, state.products, new),
            anchor=state.motion.position,
            diverging=jnp.zeros((), bool),
            temperature=jnp.mean(motion.momentum**2),
            step_size=plans.size.mean(),
            potential_energy=energy.mean(),
            energy_spread=energy.std(),
        )
        undone = state._replace(
            motion=state.motion._replace(position=state.anchor, momentum=0 * x),
            diverging=jnp.ones((), bool),
            energy_spread=2 * state.energy_spread + 1,
        )
        frozen = plans.forgetting[-1] == 0
        # One batch's high energy may be just an outlier.
        rise = energy[-3:].min() - state.potential_energy
        sound = (state.i <= climbed) | (rise < 50 + x.size + 10 * state.energy_spread)
        sound &= jnp.isfinite(energy.sum() + after.temperature) & ~(
            frozen & (self._batches == 0) & clipped.any()
        )
        kept = jax.tree.map(partial(jnp.where, sound), after, undone)
        kept = jax.lax.cond((state.i % 2 == 0) & ~frozen, self._rebased, lambda same: same, kept)
        return kept._replace(i=state.i + 1, z=self._sites(kept.motion.position), rng_key=rng_key)

    def _sites(self, position: Array) -> Values:
        return self._matrices.unpack(position * self._units.astype(position.dtype))

    def _rebased(self, state: LangevinState) -> LangevinState:
        """The same state in the eigenbasis of its latest products."""
        basis = jax.tree.map(eigenvectors, state.products)
        turn = jax.tree.map(jnp.matmul, inverse(state.basis), basis)
        position, momentum, square = state.motion
        momentum = self._matrices.rotated(turn, momentum)
        square = self._matrices.rotated(jax.tree.map(jnp.square, turn), square)
        return state._replace(motion=Motion(position, momentum, square), basis=basis)


def _step(plan: Plan, now: Motion, force: Array, noise: Array) -> tuple[Array, Array, Array]:
    """In the basis: the drift, the new momentum and the new mean squares."""
    square = now.square + plan.forgetting * (force**2 - now.square)
    square = jnp.maximum(square, plan.least * force**2 - 1)
    # The prior's own curvature is about 1.
    step = plan.size * jax.lax.rsqrt(1 + square / (1 + plan.batches))
    error = plan.corrected * jnp.maximum(square - 1, 0)
    kept, kicked = 1 - plan.friction, now.momentum - step * force
    sampled = kept * kicked + jnp.sqrt(jnp.maximum(1 - kept**2 - kept * step**2 * error, 0)) * noise
    mean = kept * now.momentum + plan.friction * force
    uphill = -plan.size * mean * jax.lax.rsqrt(1 + square)
    drift = jnp.where(plan.climbing, uphill, step * (kicked + sampled) / 2)
    return drift, jnp.where(plan.climbing, mean, sampled), square


def _signs(bits: Array, like: Array) -> Array:
    """Noise of one bit an entry. The momentum sums many, and so is as good as normal."""
    each = (bits[None, :] >> np.arange(32, dtype=np.uint32)[:, None]) & 1
    return 2 * each.ravel()[: like.size].reshape(like.shape).astype(like.dtype) - 1
