"""The post-StoNet: a small StoNet that corrects a trained network, from that network's features."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import Pass, stonet
from pp_stonet.model.johnson import JohnsonSU
from pp_stonet.model.priors import tag

POST_FAMILIES = ("adaptive", "gaussian", "categorical")
# Degrees of freedom and scale of the log temperature's Student prior. A few rows move it little
# from the network's own confidence, and the tails let many rows undo logits of any scale.
TEMPERATURE_PRIOR = 4.0, 0.4
# In units of the base's error: single precision resolves no less.
_LEAST_NOISE = 1e-4
# Where Johnson's distribution can be computed, and has a mean that data can tell.
_LEAST_TAIL, _TAIL_RANGE = 0.05, 1.25
_MOST_SHIFT = 3.0


def post_model(
    X: Array,
    y: Array | None = None,
    offset: Array | None = None,
    logits: Array | None = None,
    choice: Array | None = None,
    *,
    inputs: Sequence[str],
    hidden: Sequence[int],
    outputs: int,
    noise: Sequence[float],
    prior: str,
    skip: bool,
    family: str,
    first_log_temperature: float,
) -> None:
    """A StoNet f on encoded inputs `X`, beside the trained network's `offset` or `logits`.

        numbers:    y = offset + f(X) + noise
        classes:    y ~ Categorical(logits / T + f(X) [class = choice])

    `choice` is the class that the network ranks first.
    With every weight at zero and T = 1 this is the trained network, and the priors shrink to that.
    Without a base, f gives the mean or all the logits, as in section 6.2 of the paper.
    """
    net = stonet("f", inputs, hidden, outputs=outputs, noise=noise, prior=prior, skip=skip)
    layout = net.layout
    if family != "categorical":
        sigma = numpyro.sample("sigma", dist.HalfNormal(1.0), infer=tag("noise"))
    if family == "adaptive":
        shaped = _adaptive_noise(sum(len(path.owner) for path in layout.into(layout.depth + 1)))
    if logits is not None:
        temperature = _temperature(first_log_temperature)

    def respond(run: Pass) -> dist.Distribution:
        if logits is not None:
            chosen = jnp.arange(logits.shape[1])[None, :] == jnp.asarray(choice)[:, None]
            return dist.Categorical(logits=logits / temperature + chosen * run.output[:, None])
        if family == "categorical":
            return dist.Categorical(logits=run.output)
        mean = run.output if offset is None else run.output + offset
        if family == "adaptive":
            return shaped(mean, sigma, run.layers[-1].design)
        return dist.Normal(mean, jnp.hypot(sigma, _LEAST_NOISE))

    with numpyro.plate("row", len(X)):
        numpyro.sample("y", respond(net.sample_layers(X)), obs=y)


def _temperature(first: float) -> Array:
    """T, with a prior centred on 1. Trainers start sites at 0, so this one counts from `first`."""
    freedom, scale = TEMPERATURE_PRIOR
    change = numpyro.sample(
        "log_temperature_change", dist.StudentT(freedom, -first, scale), infer=tag("noise")
    )
    return jnp.exp(first + change)


def _adaptive_noise(sources: int) -> Callable[[Array, Array, Array], dist.Distribution]:
    """Noise with heavy tails, whose log size and skew are linear in the output layer's regressors.

    Normal noise would let a few outliers widen every interval. The trainer holds these sites near
    the normal, since a noise that is free from the first step explains the mean away.
    """
    tail = numpyro.sample("noise_tail", dist.Beta(1.0, 3.0), infer=tag("noise", 0.1))
    skew = numpyro.sample("noise_skew", dist.Normal(0.0, 1.0), infer=tag("noise", 0.0))
    sizes = dist.HalfCauchy(jnp.full(2, 0.3 * sources**-0.5)).to_event(1)
    size = numpyro.sample("noise_scale", sizes, infer=tag("noise", 0.03))
    units = dist.Laplace(jnp.zeros((sources, 2)), 1.0).to_event(2)
    slopes = size[None, :] * numpyro.sample("noise_w", units, infer=tag("noise", 0.0))

    def bounded(shift: Array) -> Array:
        # So that an extreme row can neither overflow nor get an interval of no length.
        return _MOST_SHIFT * jnp.tanh(shift / _MOST_SHIFT)

    def around(mean: Array, sigma: Array, design: Array) -> dist.Distribution:
        log_ratio, lean = (design @ slopes).T
        scale = jnp.hypot(sigma * jnp.exp(bounded(log_ratio)), _LEAST_NOISE)
        return JohnsonSU(mean, scale, _LEAST_TAIL + _TAIL_RANGE * tail, bounded(skew + lean))

    return around
