"""The built-in model: one block and one response family."""

from collections.abc import Sequence

import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import stonet
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Setting
from pp_stonet.model.replace import Replacements, ReplacePriors
from pp_stonet.model.values import Repeated, value_effects


def table_model(
    X: Array,
    y: Array | None = None,
    offset: Array | None = None,
    doubt: Array | None = None,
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
    repeated: Repeated = (),
    varying_tail: bool = False,
    classes: int = 0,
    gaps: tuple[int, ...] = (),
    level: float = 0.0,
    spread: float = 1.0,
    replaced: Replacements = (),
    least_noise: tuple[float, ...] = (),
) -> None:
    """A StoNet on encoded inputs `X`, for an encoded response `y`.

    The linear predictor is `level + spread * output + offset`; the two constants give the output
    a size near 1 under a log link. `doubt` is, for a new row, the standard deviation of a part of
    the output that the training rows say nothing about. The `repeated` columns also get an effect
    for each of their values.

    For classes the output variance of equation (2) is a temperature, which divides the
    cross-entropy.
    """
    with ReplacePriors(replaced):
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
        setting = Setting(net.layout, classes, gaps, spread, varying_tail, least_noise)
        respond = FAMILIES[family].build(setting)
        by_value = value_effects(repeated, outputs)
    with numpyro.plate("row", len(X)):
        run = net.sample_layers(X)
        output = run.output + by_value(X)
        if doubt is not None:
            unit = dist.Normal(0.0, 1.0).expand(output.shape).to_event(output.ndim - 1)
            output = output + (doubt * numpyro.sample("unknown", unit).T).T
    predictor = level + spread * output
    response = respond(run, predictor if offset is None else predictor + offset)
    with numpyro.handlers.scale(scale=1 / temperature):
        numpyro.sample("y", response, obs=y)
