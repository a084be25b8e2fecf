"""What a family is, and the parts that several share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet import registry
from pp_stonet.model.block import Pass
from pp_stonet.model.layout import Layout
from pp_stonet.model.sites import Factor, Information, tag
from pp_stonet.runtime.rows import Values

# From the first block's pass, if there is a block, and the linear predictor to the response.
Response = Callable[[Any, Array], dist.Distribution]

# In standard deviations of the target: single precision resolves no less.
_LEAST_NOISE = 1e-4
# Of log sigma, under `median_noise`.
_NOISE_SPREAD = 0.5
_OF_LOG_SIGMA = Information(_NOISE_SPREAD**-2, 2.0)
# exp of this is near the largest count that single precision holds exactly.
_LARGEST_LOG_RATE = 20.0


class Setting(NamedTuple):
    """What a family knows of the model and the table."""

    layout: Layout | None  # the first block's
    classes: int
    gaps: tuple[int, ...]  # the columns that are positive where an input's cell is missing
    spread: float  # the linear predictor's change for one unit of the block's output
    varying_tail: bool = False  # whether there are rows enough to learn tails that depend on x
    steady_shape: bool = False  # whether only the noise's size may depend on x
    least_noise: tuple[float, ...] = ()  # for each target, the lower end of the noise's prior
    median_noise: tuple[float, ...] = ()  # for each target, the median of a log-normal sigma
    own_psi: bool = False  # whether neither a block's bias nor a coefficient sets the level of psi
    trials: Any = None  # (row,)
    least_dispersion: float = 1e-3  # as in the model of format 1
    arms: Any = None  # (row, column): a treatment's levels, each with a size of noise of its own

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a parameter that each target has."""
        return (self.layout.outputs,) if self.layout and self.layout.outputs > 1 else ()


class Family(registry.Registered, ABC):
    """The distribution of a response, given the linear predictor."""

    # Of the target: "real", "positive", "nonnegative", "unit", "count", "successes", "classes" or
    # "ordered". It decides the encoding.
    support = "real"
    link = "identity"  # or "log", or "logit"
    predictor = "{}"  # the linear predictor in a formula, with the target's name for {}
    convention = ""  # what else the reader of that formula must know
    parameters: tuple[str, ...] = ()  # the sites that `posterior` holds as they are
    continuous = False  # whether `tails.py` knows the response, so that it can be censored
    gated = False  # whether a network has a further output, which the predictor's terms leave alone
    # What to do if the response's "shape" is wrong, if it has more "zeros" than the fit expects, or
    # if it is "overdispersed" or "underdispersed".
    advice: Mapping[str, str] = {}

    @abstractmethod
    def sample(self, setting: Setting) -> Response:
        """Sample the family's own parameters, and return its response."""

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        """What each of a target's linear predictors is. The block has an output for each."""
        return [self.predictor.format(target)]

    def linked(self, predictor: Array, response: Any) -> Array:
        """The predictors, in a form that no convention of the model's can shift."""
        return predictor

    def linear_outputs(self, outputs: int) -> range:
        """The predictors that coefficients and group effects add to."""
        return range(outputs)

    def ratios(self, slopes: np.ndarray, parameters: Values) -> Values:
        """Further forms (draw, coefficient) of the coefficients, given draws of the parameters."""
        return {}

    def check(self, target: str, classes: Sequence[Any], offset: bool) -> None:
        """Raise ValueError if the family cannot model this target."""
        return


def use(*families: str) -> str:
    return f"Try {' or '.join(f'family={name!r}' for name in families)}."


def per_target(
    setting: Setting,
    name: str,
    prior: dist.Distribution,
    hold: float | None = None,
    *axes: int,
    scale: str | None = None,
) -> Array:
    """Sample a parameter for each target, of shape (*axes, target).

    With `scale`, it is a standardised effect, which the site of that name multiplies.
    """
    expanded = prior.expand((*axes, *setting.shape)).to_event()
    return numpyro.sample(
        name,
        expanded,
        infer=tag("effect", hold, [Factor(scale)]) if scale else tag("parameter", hold),
    )


def noise_size(setting: Setting) -> Callable[..., Array]:
    """Sample the noise scale, and return a function of a pass and a factor that gives each row's.

    An input with missing cells adds a variance of its own to the rows that lack it.
    """
    prior = dist.HalfNormal(1.0)
    if setting.median_noise:
        prior = dist.LogNormal(np.log(setting.median_noise).squeeze(), _NOISE_SPREAD)
    infer = tag("parameter", most=_OF_LOG_SIGMA)
    sigma = numpyro.sample("sigma", prior.expand(setting.shape).to_event(), infer=infer)
    least = np.maximum(setting.least_noise or 0.0, _LEAST_NOISE).squeeze()
    if setting.gaps:
        added = per_target(setting, "noise_missing", dist.Exponential(5.0), 0.05, len(setting.gaps))

    by_arm: Any = 1.0
    if setting.arms is not None:
        shift = per_target(setting, "noise_arm", dist.Normal(0, 0.25), 0.0, setting.arms.shape[1])
        by_arm = jnp.exp(setting.arms @ shift)

    def size(run: Pass, factor: Array | float = 1.0) -> Array:
        variance = (sigma * factor * by_arm) ** 2 + jnp.broadcast_to(least**2, setting.shape)
        if setting.gaps:
            variance = variance + (run.inputs[:, np.array(setting.gaps)] > 0) @ added**2
        return jnp.sqrt(variance)

    return size


def rate(predictor: Array) -> Array:
    """The inverse of the log link, bounded so that an extreme row cannot overflow."""
    return jnp.exp(jnp.clip(predictor, -3 * _LARGEST_LOG_RATE, _LARGEST_LOG_RATE))
