"""Noise that may be skewed and have heavy tails, and whose size may depend on the inputs.

With a steady shape, the log scale is linear in the first hidden layer. Otherwise the log scale, the
skew and on large tables the tails are linear in the output layer's regressors; chains then mix
much more slowly. The priors shrink towards the Gaussian family. The trainer holds them there: a
noise scale that is free from the first step explains the mean away.

If the noise is anchored, the log scale is measured from that of the average row, and the size of
its slopes is log-normal. Chains then need not trade `sigma` against the slopes.

Under a formula for `sigma`, that alone gives the standard deviation, and the shape is constant.
"""

import math

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import expit, logit

from pp_stonet.model.block import Pass
from pp_stonet.model.families.base import (
    STANDARD_DEVIATION,
    Family,
    Response,
    Setting,
    noise_size,
    per_target,
)
from pp_stonet.model.johnson_su import JohnsonSU

# Below this range Johnson's distribution is lost to rounding errors. Above it, its mean is set by a
# tail that no data reach. A log-normal of log scale s has tail s.
_LEAST_TAIL, _TAIL_RANGE = 0.05, 1.25
# Heavier tails come with a sharper peak. On a small table a chain can then interpolate most rows
# and call the rest outliers, and each chain picks its own.
_STEADY_TAIL_RANGE = 0.75
_SLOPES = 0.3  # the usual size of the log scale's slopes, all together


class Adaptive(Family):
    parameters, continuous = (STANDARD_DEVIATION,), True

    def sample(self, setting: Setting) -> Response:
        if "sigma" in setting.predicted:
            return _with_known_size(setting)
        if (layout := setting.layout) is None:
            raise ValueError(
                "family='adaptive' reads the size of the noise from a network. Add a net(...) "
                "term or a formula for sigma, or use family='student'."
            )
        traits = 1 if setting.noise.steady_shape else 3 if setting.noise.varying_tail else 2
        paths = (
            layout.into(min(layout.depth, 1) + 1)[:1]
            if traits == 1
            else layout.into(layout.depth + 1)
        )
        layer, sources = paths[0].source, sum(len(path.owner) for path in paths)
        size = noise_size(setting)
        tail, skew = _shape(setting)
        usual = _SLOPES * sources**-0.5
        bounded = setting.noise.anchored
        by_trait = dist.LogNormal(math.log(usual / 2), 1.0) if bounded else dist.HalfCauchy(usual)
        scale = per_target(setting, "noise_scale", by_trait, 0.03, traits)
        reach = _STEADY_TAIL_RANGE if setting.noise.steady_shape else _TAIL_RANGE
        unit = (dist.SoftLaplace if setting.noise.steady_shape else dist.Laplace)(0.0, 1.0)
        slopes = scale[None] * per_target(
            setting, "noise_w", unit, 0.0, sources, traits, scale="noise_scale"
        )

        by_arm = None
        if setting.arms is not None:
            # With one shape for all levels, an effect on the tail would not count in the mean.
            own = per_target(
                setting, "noise_arm_shape", dist.Normal(0, 1.0), 0.0, setting.arms.shape[1], 2
            )
            by_arm = jnp.tensordot(setting.arms, own, 1)

        def read(run: Pass) -> Array:
            return run.units(layer) if len(paths) == 1 else run.layers[layer].design

        def respond(run: Pass, predictor: Array) -> dist.Distribution:
            design = read(run)
            if setting.noise.anchored:
                design = design - read(run.net.forward(jnp.zeros((1, len(layout.owner)))))
            shift = jnp.tensordot(design, slopes, 1)
            # Both are bounded, so that an extreme row cannot overflow.
            factor = jnp.exp(5 * jnp.tanh(shift[:, 0] / 5))
            if by_arm is not None:  # a treatment's network has a steady shape
                shift = jnp.concatenate([shift, by_arm], axis=1)
            row_skew = _bounded(skew + shift[:, 1] if shift.shape[1] > 1 else skew)
            row_tail = expit(logit(tail) + shift[:, 2]) if shift.shape[1] > 2 else tail
            power = _LEAST_TAIL + reach * row_tail
            return JohnsonSU(predictor, size(run, factor), power, row_skew)

        return respond


def _shape(setting: Setting) -> tuple[Array, Array]:
    """The tail's share of its range, and the skew."""
    # This is Beta(1, 3), whose own sampler takes seconds to compile.
    tail = per_target(setting, "noise_tail", dist.Kumaraswamy(1.0, 3.0), 0.1)
    return tail, per_target(setting, "noise_skew", dist.Normal(0.0, 1.0), 0.0)


def _bounded(skew: Array) -> Array:
    return 3 * jnp.tanh(skew / 3)


def _with_known_size(setting: Setting) -> Response:
    size = noise_size(setting)
    tail, skew = _shape(setting)
    shape = _LEAST_TAIL + _STEADY_TAIL_RANGE * tail, _bounded(skew)
    unit = JohnsonSU(0.0, 1.0, *shape).variance ** -0.5
    return lambda run, predictor: JohnsonSU(predictor, unit * size(run), *shape)
