"""SOAP on a quadratic whose curvature is a Kronecker product, and far from diagonal."""

import jax
import jax.numpy as jnp
import numpy as np

from pp_stonet.train import preconditioner, soap
from pp_stonet.train.eigenbasis import MatrixLayout, inverse

RNG = np.random.default_rng(0)
MINIMUM = RNG.normal(size=(16, 12)).astype("f")
LAYOUT = MatrixLayout({"w": MINIMUM})


def randomly_rotated(eigenvalues):
    rotation, _ = np.linalg.qr(RNG.normal(size=(len(eigenvalues), len(eigenvalues))))
    return ((rotation * eigenvalues) @ rotation.T).astype("f")


# The curvatures run from 100 to 1,000,000.
ROW_CURVATURE = randomly_rotated(np.geomspace(10, 1000, 16))
COLUMN_CURVATURE = randomly_rotated(np.geomspace(10, 1000, 12))


def loss(position):
    error = LAYOUT.unpack(position)["w"] - MINIMUM
    return jnp.sum(error * (ROW_CURVATURE @ error @ COLUMN_CURVATURE)) / 2


def step(carry, learning_rate):
    state, learnt = carry
    gradient = jax.grad(loss)(state.position)
    learnt, observed = preconditioner.observe(
        learnt, gradient, LAYOUT, forgetting=soap.SQUARE_FORGETTING
    )
    parameters = soap.Parameters(learning_rate, inverse(learnt.basis), learnt.mean_square)
    state, _ = soap.step(state, parameters, gradient=observed.rotated, layout=LAYOUT)
    return (state, learnt), gradient


def largest_error(*, refreshes_basis):
    """After 40 rounds of 10 steps, over which the learning rate falls to 0."""

    def one_round(carry, learning_rates):
        (state, learnt), gradients = jax.lax.scan(step, carry, learning_rates)
        if refreshes_basis:
            learnt = preconditioner.accumulate(learnt, gradients, LAYOUT, decay=0.95)
            learnt, momentum = preconditioner.refresh(learnt, state.momentum, LAYOUT)
            state = state._replace(momentum=momentum)
        return (state, learnt), None

    position = jnp.zeros(MINIMUM.size)
    start = soap.init(position), preconditioner.init(position, LAYOUT)
    (end, _), _ = jax.lax.scan(one_round, start, jnp.linspace(0.1, 0, 400).reshape(40, 10))
    return np.abs(LAYOUT.unpack(end.position)["w"] - MINIMUM).max()


def test_it_minimises_an_ill_conditioned_quadratic_far_better_than_adam():
    error = largest_error(refreshes_basis=True)
    assert error < 1e-3
    assert largest_error(refreshes_basis=False) > 30 * error  # in the first basis, it is Adam
