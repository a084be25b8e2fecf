"""The built-in model: one block, any further terms, and one response family."""

from collections.abc import Sequence
from typing import Any

import numpyro
from jax import Array

from pp_stonet import checks
from pp_stonet.model.block import stonet
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Setting
from pp_stonet.model.terms import TERMS
from pp_stonet.model.user_priors import Replacements, ReplacePriors
from pp_stonet.runtime.rows import Values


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
    varying_tail: bool = False,
    steady_shape: bool = False,
    classes: int = 0,
    gaps: tuple[int, ...] = (),
    level: float = 0.0,
    spread: float = 1.0,
    replaced: Replacements = (),
    least_noise: tuple[float, ...] = (),
    median_noise: tuple[float, ...] = (),
    **terms: Any,
) -> None:
    """A StoNet on encoded inputs `X`, for an encoded response `y`.

    The linear predictor is `level + spread * output`; the two constants give the block's output a
    size near 1 under a log link. `terms` holds the argument of each further term, by its name.

    For classes the output variance of equation (2) is a temperature, which divides the
    cross-entropy.
    """
    with ReplacePriors(replaced):
        shape: Values = {"outputs": outputs, "activation": activation, "skip": skip}
        net = stonet("f", inputs, hidden, noise=noise, prior=prior, **shape)
        setting = Setting(
            net.layout, classes, gaps, spread, varying_tail, steady_shape, least_noise, median_noise
        )
        respond = FAMILIES[checks.one_of("family", family, FAMILIES)].sample(setting)
        added = [(t, t.sample(terms, setting.shape)) for t in TERMS.values() if t.is_in(terms)]
    with numpyro.plate("row", len(X)):
        run = net.sample_layers(X)
        output = sum((at(X) for term, at in added if term.standardised), run.output)
        rest = [at(X) for term, at in added if not term.standardised]
    with numpyro.handlers.scale(scale=1 / temperature):
        numpyro.sample("y", respond(run, sum(rest, level + spread * output)), obs=y)
