"""Noise that is a mixture of three normals.

Each component's offset, log scale and logit are linear in the network's last hidden layer. Each
set of slopes has a scale of its own, so the noise varies only as far as the data ask. The trainer
holds the three components equal, which is the Gaussian family.

The offsets are centred, so that the linear predictor is the mean. The default network of a large
table has no coefficient that needs that, and learns much faster with free offsets. Their mean then
counts as part of its output.

Under a formula for `sigma`, that alone gives the standard deviation, and the shape is constant.
"""

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import Pass, add_to_output
from pp_stonet.model.families.base import (
    STANDARD_DEVIATION,
    Family,
    Response,
    Setting,
    noise_size,
    per_target,
)
from pp_stonet.model.holding import Holding
from pp_stonet.model.normal_mixture import NormalMixture

_COMPONENTS = 3


def _residual(response: dist.Distribution, y: Array) -> Array:
    """The floor lies under each component, so the distance between modes must not count."""
    return response.residual(y) if isinstance(response, NormalMixture) else y - response.mean


class Mixture(Family):
    parameters, continuous = (STANDARD_DEVIATION._replace(residual=_residual),), True

    def sample(self, setting: Setting) -> Response:
        if "sigma" in setting.predicted:
            return _with_known_size(setting)
        if (layout := setting.layout) is None:
            raise ValueError(
                "family='mixture' reads its components from a network. Add a net(...) term or a "
                "formula for sigma, or use family='student'."
            )
        size, traits = noise_size(setting), 3 * _COMPONENTS
        sources = len(layout.into(layout.depth + 1)[0].owner)
        with (holding := Holding()):
            level = per_target(setting, "noise_level", dist.Normal(0.0, 1.0), 0.0, traits)
        usual = sources**-0.5
        scale = per_target(setting, "noise_scale", dist.HalfCauchy(0.3 * usual), usual, traits)
        unit = dist.SoftLaplace(0.0, 1.0)
        unit = per_target(setting, "noise_w", unit, 0.0, sources, traits, scale="noise_scale")

        def mixture(run: Pass, loc: Array) -> NormalMixture:
            found = level[None] + jnp.tensordot(run.units(layout.depth), scale[None] * unit, 1)
            offsets, logs, logits = (
                tuple(found[:, k] for k in range(first, traits, 3)) for first in range(3)
            )
            # The scales are bounded, so that an extreme row cannot overflow.
            scales = tuple(size(run, jnp.exp(5 * jnp.tanh(x / 5))) for x in logs)
            return NormalMixture(loc, tuple(size(run) * x for x in offsets), scales, logits)

        def mean_offset(run: Pass) -> Array:
            return mixture(run, run.output).mean_offset

        def centred(run: Pass, predictor: Array) -> NormalMixture:
            found = mixture(run, predictor)
            found.loc = predictor - found.mean_offset
            return found

        if holding.any:
            return lambda run, predictor: dist.Normal(predictor, size(run))
        if setting.noise.steady_shape or not (layout.prior.starts_afresh and layout.hidden):
            return centred
        add_to_output(layout, mean_offset)
        return mixture

    def linked(self, predictor: Array, response: Any) -> Array:
        return response.mean


def _with_known_size(setting: Setting) -> Response:
    size = noise_size(setting)
    with (holding := Holding()):
        level = per_target(setting, "noise_level", dist.Normal(0.0, 1.0), 0.0, 3 * _COMPONENTS)
    if holding.any:
        return lambda run, predictor: dist.Normal(predictor, size(run))
    offsets, logs, logits = (tuple(level[first::3]) for first in range(3))
    shape = NormalMixture(jnp.zeros(()), offsets, tuple(map(jnp.exp, logs)), logits)

    def respond(run: Pass | None, predictor: Array) -> NormalMixture:
        unit = size(run) * shape.variance**-0.5
        centred = tuple(unit * (offset - shape.mean_offset) for offset in offsets)
        scales = tuple(unit * scale for scale in shape.scales)
        weights = tuple(jnp.broadcast_to(logit, predictor.shape) for logit in logits)
        return NormalMixture(predictor, centred, scales, weights)

    return respond
