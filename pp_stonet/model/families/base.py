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
from pp_stonet.model.summand import MEAN
from pp_stonet.runtime.rows import Values
from pp_stonet.saved import saved

# From the first block's pass, if there is a block, and the linear predictor to the response.
Response = Callable[[Any, Array], dist.Distribution]

# In standard deviations of the target: single precision resolves no less.
_LEAST_NOISE = 1e-4
# Of log sigma, under `Noise.median`.
_NOISE_SPREAD = 0.5
_OF_LOG_SIGMA = Information(_NOISE_SPREAD**-2, 2.0)
# exp of this is near the largest count that single precision holds exactly.
_LARGEST_LOG_RATE = 20.0


@saved
class Noise(NamedTuple):
    """What a continuous family's noise may depend on, and the bounds on its size."""

    gaps: tuple[int, ...] = ()  # the net's columns that are positive where a cell is missing
    arms: int = 0  # a treatment's first columns, each of which moves the noise's size
    steady_shape: bool = False  # whether only the noise's size may depend on x
    anchored: bool = False  # whether sigma is the noise's size at the average row
    varying_tail: bool = False  # whether there are rows enough to learn tails that depend on x
    least: Any = ()  # for each target, the noise floor, if there is one; 0 until a pilot sets it
    median: Any = ()  # for each target, the median of a log-normal sigma
    least_dispersion: float = 1e-9  # of counts; none up to their limit can tell it from 0
    knots: Any = ()  # of a spline in the logarithm of the time
    lead: Any = ()  # the log time from late entries to the first knot, over the knots' range


class Setting(NamedTuple):
    """What a family knows of the model and the rows."""

    layout: Layout | None  # of the mean's first net
    shape: tuple[int, ...]  # of a parameter that each target has
    classes: int
    spread: float  # the linear predictor's change for one unit of a standardised term
    noise: Noise
    # By parameter, (row,) on the scale of its link: its whole value, if it has a formula; or else
    # what the mean's terms add to its one sampled value.
    predicted: Values
    shifts: Values
    trials: Any  # (row,)
    arms: Any  # (row, column)
    level: float = 0.0  # the usual size of the linear predictor
    errors: Any = None  # (row,): the known part of the noise's size
    strata: Any = None  # (row, stratum), one-hot
    sampled: Values = {}  # by parameter, the values of sites that the terms needed first


class Parameter(NamedTuple):
    """A parameter beside the mean. It is one number, unless a formula gives it terms."""

    name: str
    value: Callable[[Any], Array]  # at each row, from the response's distribution
    link: str = "log"  # or "logit"
    # Where its intercept's prior is centred, given `Setting.spread`.
    usual: Callable[[Any], Any] = lambda spread: 0.0
    width: float = 1.0  # the standard deviation of its logarithm under `precision`
    has_units: bool = False  # whether it is in the units of the mean's predictor, as sigma is
    follows: bool = False  # whether, with no formula, the mean's terms move it too
    is_site: bool = True  # whether, with no formula, the site of its name holds it
    moves_mean: bool = False  # whether the response's mean depends on it
    least: int = 0  # its link is of the excess over this
    # If this power of it is the size of the noise, it can have a noise floor. That is the size of
    # `residual(response, y)`, which under the identity link need not be given.
    power: float = 0.0
    residual: Callable[[Any, Array], Array] | None = None

    def floored(self, value: Any, floor: Any, hypot: Any = jnp.hypot) -> Any:
        """The parameter with a floor, given its site's value."""
        return hypot(value**self.power, floor) ** (1 / self.power)

    @property
    def linked(self) -> str:
        """What its terms add up to."""
        return f"{self.link}({self.name}{f' − {self.least}' if self.least else ''})"


SIGMA = Parameter("sigma", lambda response: response.scale, has_units=True, power=1.0)
# For noise that reads the network, and so differs between rows even with no formula.
STANDARD_DEVIATION = SIGMA._replace(value=lambda response: response.variance**0.5, is_site=False)


class Family(registry.Registered, ABC):
    """The distribution of a response, given the linear predictor."""

    # Of the target: "real", "positive", "nonnegative", "unit", "share" (which may be 0 or 1),
    # "count", "successes", "classes" or "ordered". It decides the encoding.
    support = "real"
    link = "identity"  # or "log", or "logit"
    predictor = "{}"  # the linear predictor in a formula, with the target's name for {}
    convention = ""  # what else the reader of that formula must know
    parameters: tuple[Parameter, ...] = ()
    derived: tuple[str, ...] = ()  # further sites that `posterior` holds as they are
    continuous = False  # whether `tails.py` knows the response, so that it can be censored
    takes_errors = False  # whether its noise can have a known part, as in se(y, error)
    stratified = False  # whether it has a baseline for each of `Setting.strata`
    # What to do if the response's "shape" is wrong, if it has more "zeros" than the fit expects, or
    # if it is "overdispersed" or "underdispersed".
    advice: Mapping[str, str] = {}

    @abstractmethod
    def sample(self, setting: Setting) -> Response:
        """Sample the family's own parameters, and return its response."""

    @property
    def of_the_mean(self) -> tuple[str, ...]:
        """The parameters on which the response's mean depends."""
        return MEAN, *(x.name for x in self.parameters if x.moves_mean)

    @property
    def noise_parameter(self) -> Parameter | None:
        """The one that can have a noise floor."""
        known = (x for x in self.parameters if x.power and (x.residual or self.link == "identity"))
        return next(known, None)

    def sample_noise(self, setting: Setting, usual: Array) -> Array:
        """The site of `noise_parameter`, for `Setting.sampled`.

        A log-normal prior is centred on the `usual` size of the noise, in place of the spread.
        """
        noise = self.noise_parameter
        assert noise
        if noise.name == SIGMA.name:
            return _sigma(setting)
        return _log_normal(setting, noise, jnp.log(usual / setting.spread) / noise.power)

    def noise_scale(self, value: Array, setting: Setting) -> Array:
        """The size of the noise on the scale of the link, at a value of `noise_parameter`."""
        noise = self.noise_parameter
        assert noise
        return value**noise.power * (setting.spread if noise.has_units else 1.0)

    def fitted_to(
        self, noise: Noise, seen: np.ndarray, weights: np.ndarray, start: float, end: float
    ) -> Noise:
        """With what it needs of the encoded responses that are `seen`, and of the largest."""
        return noise

    def parameter(self, name: str) -> Parameter | None:
        return next((x for x in self.parameters if x.name == name), None)

    def predictors(self, target: str, classes: Sequence[Any]) -> list[str]:
        """What each of the mean's linear predictors is. A net has an output for each."""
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

    def averages(self, gate: np.ndarray) -> Values:
        """Parameters averaged over the rows, given the chance (draw, row) of an added 0."""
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


def precision(setting: Setting, parameter: Parameter) -> Array:
    """A parameter that grows as the noise shrinks, and so has the floor.

    It is each row's, if it has a formula, and otherwise log-normal.
    """
    has_formula, floor = parameter.name in setting.predicted, setting.noise.least
    value = (
        rate(setting.predicted[parameter.name]) if has_formula else _log_normal(setting, parameter)
    )
    if not len(floor):
        return value
    least = jnp.maximum(floor, _LEAST_NOISE).squeeze()
    if has_formula:
        return jnp.minimum(value, least ** (1 / parameter.power))
    return parameter.floored(value, least)


def noise_size(setting: Setting) -> Callable[..., Array]:
    """Sample the noise scale, and return a function of a pass and a factor that gives each row's.

    An input with missing cells adds a variance of its own to the rows that lack it. A formula's
    terms must keep their meaning, so the floor cuts their sum off and does not add to it.
    """
    gaps, has_formula = setting.noise.gaps, "sigma" in setting.predicted
    floor = setting.noise.least
    least = jnp.maximum(floor, _LEAST_NOISE).squeeze() if len(floor) else _LEAST_NOISE
    if setting.errors is not None and not has_formula:
        sigma: Any = 0.0
    else:
        sigma = rate(setting.predicted["sigma"]) if has_formula else _sigma(setting)
    if gaps:
        added = per_target(setting, "noise_missing", dist.Exponential(5.0), 0.05, len(gaps))

    by_arm: Any = 1.0
    if setting.arms is not None:
        shift = per_target(setting, "noise_arm", dist.Normal(0, 0.25), 0.0, setting.arms.shape[1])
        by_arm = jnp.exp(setting.arms @ shift)

    def size(run: Pass, factor: Array | float = 1.0) -> Array:
        parts = (sigma * factor * by_arm) ** 2, jnp.broadcast_to(least**2, setting.shape)
        variance = (jnp.maximum if has_formula else jnp.add)(*parts)
        if setting.errors is not None:
            variance = variance + setting.errors**2
        if gaps:
            variance = variance + (run.inputs[:, np.array(gaps)] > 0) @ added**2
        return jnp.sqrt(variance)

    return size


def _log_normal(setting: Setting, parameter: Parameter, shift: Any = None) -> Array:
    if parameter.name in setting.sampled:
        return setting.sampled[parameter.name]
    usual = parameter.usual(setting.spread)
    prior = dist.LogNormal(usual if shift is None else usual + shift, parameter.width)
    return per_target(setting, parameter.name, prior)


def _sigma(setting: Setting) -> Array:
    if "sigma" in setting.sampled:
        return setting.sampled["sigma"]
    prior = dist.HalfNormal(1.0)
    if len(setting.noise.median):
        prior = dist.LogNormal(jnp.log(setting.noise.median).squeeze(), _NOISE_SPREAD)
    infer = tag("parameter", most=_OF_LOG_SIGMA)
    return numpyro.sample("sigma", prior.expand(setting.shape).to_event(), infer=infer)


def rate(predictor: Array) -> Array:
    """The inverse of the log link, bounded so that an extreme row cannot overflow."""
    return jnp.exp(jnp.clip(predictor, -3 * _LARGEST_LOG_RATE, _LARGEST_LOG_RATE))
