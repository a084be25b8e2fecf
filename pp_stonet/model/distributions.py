"""What our algorithms ask of any NumPyro distribution."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr
from numpyro import distributions as dist
from numpyro.distributions import CategoricalLogits, CategoricalProbs, Distribution

from pp_stonet.model.censored import Censored

_PARTLY_SEEN = (
    Censored,
    dist.MaskedDistribution,
    dist.LeftCensoredDistribution,
    dist.RightCensoredDistribution,
    dist.IntervalCensoredDistribution,
)
_FARTHEST = 5.0  # in standard normal quantiles, beyond which single precision rounds a cdf to 1


def innermost(fn: Distribution) -> Distribution:
    """A distribution without the wrappers of `expand` and `to_event`."""
    while isinstance(fn, dist.ExpandedDistribution | dist.Independent):
        fn = fn.base_dist
    return fn


def unmasked(fn: Distribution) -> Distribution:
    """A mask or censoring says what was seen of the response, not how it is distributed."""
    while isinstance(fn, _PARTLY_SEEN):
        fn = fn.base_dist
    return fn


def is_categorical(fn: Distribution) -> bool:
    return isinstance(fn, CategoricalLogits | CategoricalProbs)


def offers(fn: Distribution, *names: str) -> bool:
    """Whether a distribution implements these optional properties and methods."""
    try:
        for name in names:
            attribute = getattr(fn, name)
            if callable(attribute):
                attribute(jnp.full(fn.shape(), 0.5))
    except (NotImplementedError, ImportError):
        return False
    return True


def from_standard(fn: Distribution, z: Array) -> Array | None:
    """The draw that standard normal variables `z` stand for, if we know a map from them."""
    fn = innermost(fn)
    if hasattr(fn, "from_standard"):
        return fn.from_standard(z)
    if type(fn) in (dist.Normal, dist.LogNormal):
        value = z * jnp.broadcast_to(fn.scale, z.shape) + jnp.broadcast_to(fn.loc, z.shape)
        return value if type(fn) is dist.Normal else jnp.exp(value)
    if type(fn) is dist.MultivariateNormal:
        return fn.loc + jnp.einsum("...ij,...j->...i", fn.scale_tril, z)
    if not fn.event_shape and offers(fn, "icdf"):
        return fn.icdf(ndtr(z.clip(-_FARTHEST, _FARTHEST)))
    return None
