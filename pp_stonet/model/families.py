"""Response families: each samples its own parameters and maps a block's pass to a distribution."""

from collections.abc import Callable

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.block import Pass
from pp_stonet.model.johnson import JohnsonSU
from pp_stonet.model.layout import Layout
from pp_stonet.model.priors import tag

Response = Callable[[Pass], dist.Distribution]

# In standard deviations of the target: single precision resolves no less.
_LEAST_NOISE = 1e-4
# Below this range Johnson's distribution drowns in rounding errors. Above it, its mean is set by a
# tail that no data reach. A log-normal of log scale s has tail s.
_LEAST_TAIL, _TAIL_RANGE = 0.05, 1.25


def gaussian(layout: Layout) -> Response:
    """Normal noise of one size, the output layer of equation (2)."""
    sigma = numpyro.sample("sigma", dist.HalfNormal(1.0), infer=tag("noise"))
    return lambda run: dist.Normal(run.output, jnp.hypot(sigma, _LEAST_NOISE))


def adaptive(layout: Layout) -> Response:
    """Noise whose size and skew may depend on the inputs, and whose tails may be heavy.

    The log scale and the skew are linear in the output layer's regressors, and their priors
    shrink towards the Gaussian family. The trainer holds them there: a noise scale that is free
    from the first step explains the mean away.
    """
    sources = sum(len(path.owner) for path in layout.into(layout.depth + 1))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1.0), infer=tag("noise"))
    tail = numpyro.sample("noise_tail", dist.Beta(1.0, 3.0), infer=tag("noise", 0.1))
    skew = numpyro.sample("noise_skew", dist.Normal(0.0, 1.0), infer=tag("noise", 0.0))
    size = numpyro.sample(
        "noise_scale",
        dist.HalfCauchy(jnp.full(2, 0.3 * sources**-0.5)).to_event(1),
        infer=tag("noise", 0.03),
    )
    slopes = size[None, :] * numpyro.sample(
        "noise_w", dist.Laplace(jnp.zeros((sources, 2)), 1.0).to_event(2), infer=tag("noise", 0.0)
    )

    def respond(run: Pass) -> dist.Distribution:
        shift = run.layers[-1].design @ slopes
        # Both are bounded, so that an extreme row cannot overflow.
        scale = sigma * jnp.exp(5 * jnp.tanh(shift[:, 0] / 5))
        row_skew = 3 * jnp.tanh((skew + shift[:, 1]) / 3)
        power = _LEAST_TAIL + _TAIL_RANGE * tail
        return JohnsonSU(run.output, jnp.hypot(scale, _LEAST_NOISE), power, row_skew)

    return respond


def bernoulli(layout: Layout) -> Response:
    """Two classes; the output is the log-odds of the second."""
    return lambda run: dist.Bernoulli(logits=run.output)


def categorical(layout: Layout) -> Response:
    """Any number of classes, with one output for each."""
    return lambda run: dist.Categorical(logits=run.output)


FAMILIES: dict[str, Callable[[Layout], Response]] = {
    "adaptive": adaptive,
    "gaussian": gaussian,
    "bernoulli": bernoulli,
    "categorical": categorical,
}
CLASS_FAMILIES = ("bernoulli", "categorical")
