"""Times with proportional hazards and a free baseline: the Weibull, plus a spline in log time.

The logarithms of the spline's slopes are a random walk along its knots, whose size shrinks to 0,
where the family is the Weibull. They average 0 over the events, so `alpha` is the usual slope of
the log cumulative hazard. A coefficient b multiplies the hazard by exp(-alpha b).

The data say nothing of the hazard after the follow-up, where a slope near 0 would leave the times
without a mean. So from there the slope returns to the Weibull's, over a factor of 100 in time.

Nor do they say how much hazard came before the rows entered. More of it, with slopes that rise,
fits as well as less. So a rising trend is damped as far as the rows enter just before the events.
"""

from collections.abc import Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from scipy.linalg import eigh

from pp_stonet.model.families import weibull
from pp_stonet.model.families.base import Family, Noise, Response, Setting, use
from pp_stonet.model.sites import Factor, tag
from pp_stonet.model.warped_weibull import WarpedWeibull
from pp_stonet.runtime.rows import Values

_MOST_KNOTS, _LEAST_KNOTS = 9, 3
_FADING = float(np.log(100))
_HELD_WALK = 0.5  # the walk's size is its standard deviation from end to end
_LARGEST_LOG_SLOPE = 8.0
_WEIBULL = weibull.Weibull()
_ALPHA = weibull.ALPHA._replace(
    value=lambda response: response.weibull.concentration,
    residual=lambda response, y: weibull.residual(response.weibull, response.warp(y)[0]),
)


class RoystonParmar(Family):
    support, link, predictor = "positive", "log", "log(scale of {})"
    parameters, continuous, stratified = (_ALPHA,), True, True
    convention = "the cumulative hazard is exp(alpha (g(log time) − log scale)), for a spline g"
    advice = {"shape": use("lognormal")}

    def sample(self, setting: Setting) -> Response:
        rest, knots = _WEIBULL.sample(setting), jnp.asarray(setting.noise.knots)
        strata = setting.strata
        count = 1 if strata is None else strata.shape[1]
        logs = _log_slopes(len(knots), count, setting.noise.lead)
        slopes = jnp.exp(jnp.pad(logs, ((0, 0), (0, 1))))
        slopes = slopes[0] if strata is None else strata @ slopes
        knots = jnp.append(knots, knots[-1] + _FADING)
        return lambda run, predictor: WarpedWeibull(rest(run, predictor), knots, slopes)

    def fitted_to(
        self, noise: Noise, seen: np.ndarray, weights: np.ndarray, start: float, end: float
    ) -> Noise:
        """Each knot is halfway between a quantile of the events and an even place in log time.

        So the knots stay apart where times are tied, and cover a long tail with few events.
        """
        logs = np.log(seen)
        count = int(np.clip(len(np.unique(logs)) // 2, _LEAST_KNOTS, _MOST_KNOTS))
        inner = np.quantile(logs, _shares(count)[:-1], weights=weights, method="inverted_cdf")
        last = np.log(end) if end > seen.min() else inner[0] + 1
        even = np.linspace(inner[0], last, count)
        knots = (np.append(inner, last) + even) / 2
        lead = np.clip((knots[0] - np.log(start)) / np.ptp(knots), 0, 1) if start > 0 else 1.0
        return noise._replace(knots=tuple(knots.tolist()), lead=(float(lead),) * bool(lead < 1))

    def ratios(self, slopes: np.ndarray, parameters: Values) -> Values:
        return _WEIBULL.ratios(slopes, parameters)


def _log_slopes(knots: int, strata: int, lead: Sequence[float]) -> Array:
    """(stratum, knot). Strata have walks of their own around a common one."""
    logs = _walks("baseline", knots, 1, lead)
    if strata > 1:
        prior = dist.Normal(0.0, 1.0).expand((strata - 1, 1)).to_event()
        steepness = numpyro.sample("strata_steepness", prior, infer=tag("parameter"))
        # Contrasts that sum to 0, so that the common walk and alpha are the strata's average.
        contrasts = np.linalg.svd(np.ones((1, strata)))[2][1:].T
        logs = logs + contrasts @ (steepness + _walks("strata", knots, strata - 1, ()))
    return _LARGEST_LOG_SLOPE * jax.nn.tanh(logs / _LARGEST_LOG_SLOPE)


def _walks(name: str, knots: int, count: int, lead: Sequence[float]) -> Array:
    size = f"{name}_scale"
    scale = numpyro.sample(size, dist.Exponential(1.0), infer=tag("parameter", _HELD_WALK))
    prior = dist.Normal(0.0, 1.0).expand((count, knots - 1)).to_event()
    infer = tag("parameter", factors=[Factor(size)], replaceable=False)
    z = jnp.asarray(numpyro.sample(f"{name}_z", prior, infer=infer))
    if len(lead):  # the first wave falls
        z = z.at[:, 0].multiply(lead[0] + (1 - lead[0]) * jax.nn.sigmoid(2 * z[:, 0]))
    return scale * z @ _waves(knots)


def _shares(knots: int) -> np.ndarray:
    """Of the events before each knot. They crowd at the ends, where the events are far apart."""
    return (1 - np.cos(np.linspace(0, np.pi, knots))) / 2


@cache
def _waves(knots: int) -> np.ndarray:
    """(wave, knot): the walk's components that are independent in the prior and nearly in the data.

    HMC's diagonal mass then suits them.
    """
    steps, gaps = np.diff(np.eye(knots), axis=0), np.diff(_shares(knots))
    events = np.diag(gaps @ np.abs(steps) / 2)
    precisions, waves = eigh((knots - 1) * steps.T @ steps, events)
    return (waves * np.sign(waves[0])).T[1:] / np.sqrt(precisions[1:, None])
