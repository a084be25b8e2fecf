"""The papers' trainers differentiate the layers themselves. They must agree with the program."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import pp_stonet as ps
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.regression import working_loss
from pp_stonet.model.tracing import build_program
from pp_stonet.runtime.rows import take
from pp_stonet.train.iro import row_density
from pp_stonet.train.layerwise import stacked
from pp_stonet.train.sghmc import Steps, backward_sample

NOISE, SIGMA, EPSILON = (0.3, 0.5), 0.7, (0.002, 0.005)
VARIANCE = jnp.array([*NOISE, SIGMA]) ** 2
RESPONSES = {
    "linear": lambda output: dist.Normal(output, SIGMA),
    "logistic": lambda output: dist.Bernoulli(logits=output),
}


def model(X, kind, y=None):
    net = ps.stonet("f", 3, (4, 2), activation="mixed", noise=NOISE, skip=True)
    tempered = numpyro.handlers.scale(scale=1 if kind == "linear" else SIGMA**-2)
    with numpyro.plate("row", len(X)):
        response = RESPONSES[kind](net(X))
        with tempered:
            numpyro.sample("y", response, obs=y)


@pytest.fixture(params=RESPONSES)
def case(request):
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(5, 3)).astype("f"), "y": np.arange(5) % 2}
    program = build_program(model, rows, {"kind": request.param}, "y")
    shapes = {site.name: site.shape for site in program.global_sites if not site.held}
    values = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
    return request.param, program, values, rows


def test_iros_density_is_the_programs_but_for_a_constant(case):
    kind, program, values, rows = case
    rng, row, differences = np.random.default_rng(1), take(rows, slice(1)), []
    net = program.run(values, row).passes["f"].net
    for _ in range(4):
        z = {1: rng.normal(size=(1, 4)), 2: rng.normal(size=(1, 2))}
        ours = row_density(net, kind, VARIANCE, z, (row["X"], row["y"]))
        differences.append(
            ours - program.run({**values, "f_z1": z[1], "f_z2": z[2]}, row).log_rows[0]
        )
    assert np.ptp(differences) < 1e-4


def test_sghmcs_sweep_and_gradients_are_those_of_the_programs_density(case):
    kind, program, values, rows = case

    def run_at(values, Y):
        """The program with its hidden layers at the values Y, as the paper writes the model."""
        z = {}
        for i, own in enumerate(Y):
            mean = program.run({**values, **z}, rows).passes["f"].layers[i].value
            z[f"f_z{i + 1}"] = (own - mean) / NOISE[i]
        return program.run({**values, **z}, rows)

    gradients = jax.jit(jax.grad(lambda values, Y: run_at(values, Y).log_rows.sum(), (0, 1)))

    key, layers = jax.random.key(0), program.run(values, rows).passes["f"].layers
    Y = [layer.value for layer in layers[:2]]
    for i in (1, 0):
        noise = jax.random.normal(jax.random.fold_in(jax.random.split(key, 1)[0], i), Y[i].shape)
        Y[i] += EPSILON[i] * gradients(values, Y)[1][i] + (2 * EPSILON[i]) ** 0.5 * noise

    def loss(output):
        return working_loss(kind, output, rows["y"]).sum()

    steps = Steps(VARIANCE, jnp.array(EPSILON), jnp.ones(2), 0.0, 0.0)
    designs, pulls = backward_sample(layers, ACTIVATIONS["mixed"], loss, steps, 1, key)
    exact, block = gradients(values, Y)[0], program.blocks[0]
    for i, layer in enumerate(run_at(values, Y).passes["f"].layers):
        np.testing.assert_allclose(designs[i], layer.design, atol=1e-4)
        np.testing.assert_allclose(pulls[i].sum(axis=0), exact[block.bias(i + 1)], atol=2e-3)
        np.testing.assert_allclose(designs[i].T @ pulls[i], stacked(block, i + 1, exact), atol=2e-3)
