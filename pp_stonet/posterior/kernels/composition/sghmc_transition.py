"""The gradient steps of one mini-batch transition: SOAP's while the chain trains, else SGHMC's.

Both run in one loop, so that the model's gradient is compiled once, and chains that are batched on
an accelerator compute it once.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.posterior.adaptation import sghmc_mass
from pp_stonet.posterior.adaptation.sghmc_schedule import Rates, Schedule
from pp_stonet.posterior.kernels import sghmc
from pp_stonet.train import preconditioner, soap
from pp_stonet.train.eigenbasis import Factors, MatrixLayout, inverse
from pp_stonet.train.preconditioner import Preconditioner


class State(NamedTuple):
    kernel: sghmc.State  # in training, its momentum is SOAP's
    preconditioner: Preconditioner


class Info(NamedTuple):
    potential_energies: Array  # (step,): each estimated from the step's batch
    was_clipped: Array  # (step,): whether the gradient was


def run(
    noise_key: Array,
    batch_key: Array,
    state: State,
    schedule: Schedule,
    rates: Rates,
    *,
    potential_fn: Callable[[Array, Array], Array],
    layout: MatrixLayout,
    is_free: Array | bool,
) -> tuple[State, Info]:
    """`potential_fn(position, key)` draws a batch. `is_free` marks the entries that may move."""
    inverse_basis = inverse(state.preconditioner.basis)  # XLA would not lift this out of the loop

    def step(state: State, inputs: tuple[Array, Array, Rates]) -> tuple[State, tuple[Info, Array]]:
        key, random_bits, rates = inputs
        energy, gradient = jax.value_and_grad(potential_fn)(state.kernel.position, key)
        gradient = is_free * gradient
        learnt, observed = preconditioner.observe(
            state.preconditioner,
            gradient,
            layout,
            forgetting=rates.forgetting,
            least_share=schedule.least_share,
        )
        parameters = _sghmc_parameters(inverse_basis, learnt.mean_square, schedule, rates)
        moved, sampled = sghmc.step(
            random_bits, state.kernel, parameters, gradient=observed.rotated, layout=layout
        )
        if schedule.trains:
            optimised, trained = soap.step(
                soap.State(*state.kernel),
                soap.Parameters(rates.learning_rate, inverse_basis, learnt.mean_square),
                gradient=observed.rotated,
                layout=layout,
            )
            # Choosing between the displacements, and not the positions, saves one rotation.
            training = schedule.is_training
            displacement = jnp.where(training, trained.displacement, sampled.displacement)
            displacement = is_free * layout.rotated(inverse_basis, displacement)
            moved = sghmc.State(
                position=state.kernel.position + displacement,
                momentum=jnp.where(training, optimised.momentum, moved.momentum),
            )
        return State(moved, learnt), (Info(energy, observed.was_clipped), gradient)

    keys = jax.random.split(batch_key, schedule.num_steps)
    random_bits = sghmc.split(noise_key, schedule.num_steps, state.kernel)
    end, outputs = jax.lax.scan(step, state, (keys, random_bits, rates))
    info, gradients = outputs
    decay = schedule.basis_decay(rates)
    learnt = preconditioner.accumulate(end.preconditioner, gradients, layout, decay=decay)
    return State(end.kernel, learnt), info


def _sghmc_parameters(
    inverse_basis: Factors, mean_square: Array, schedule: Schedule, rates: Rates
) -> sghmc.Parameters:
    # Only a network that the chain trains is known to be standardised, as the correction needs.
    if schedule.trains:
        gradient_variance = sghmc_mass.gradient_variance(mean_square, schedule.num_batches)
    else:
        gradient_variance = jnp.zeros_like(mean_square)
    return sghmc.Parameters(
        step_size=rates.step_size,
        friction=rates.friction,
        inverse_basis=inverse_basis,
        mass=sghmc_mass.mass(mean_square, schedule.num_batches),
        gradient_variance=gradient_variance,
    )
