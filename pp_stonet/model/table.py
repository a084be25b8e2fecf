"""The built-in model: one block and one response family."""

from collections.abc import Sequence

import numpyro
from jax import Array

from pp_stonet.model.block import stonet
from pp_stonet.model.families import FAMILIES


def table_model(
    X: Array,
    y: Array | None = None,
    *,
    inputs: Sequence[str],
    hidden: Sequence[int],
    outputs: int,
    activation: str,
    noise: float | Sequence[float],
    prior: str,
    skip: bool,
    family: str,
    temperature: float,
) -> None:
    """A StoNet on encoded inputs `X`, for a standardised response or class codes `y`.

    For classes the output variance of equation (2) is a temperature, which divides the
    cross-entropy.
    """
    net = stonet(
        "f",
        inputs,
        hidden,
        outputs=outputs,
        activation=activation,
        noise=noise,
        prior=prior,
        skip=skip,
    )
    respond = FAMILIES[family](net.layout)
    with numpyro.plate("row", len(X)):
        response = respond(net.sample_layers(X))
        with numpyro.handlers.scale(scale=1 / temperature):
            numpyro.sample("y", response, obs=y)
