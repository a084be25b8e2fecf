"""The post-StoNet: a small StoNet that corrects a trained network, from that network's features."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import Pass, stonet
from pp_stonet.model.priors import tag

POST_FAMILIES = ("varying", "gaussian", "categorical")
# Degrees of freedom and scale of the log temperature's Student prior. A few rows move it little
# from the network's own confidence, and the tails let many rows undo logits of any scale.
TEMPERATURE_PRIOR = 4.0, 0.4
# In units of the base's error: single precision resolves no less.
_LEAST_NOISE = 1e-4
_MOST_LOG_RATIO = 3.0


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

        numbers:    y ~ Normal(offset + f(X), sigma(X))
        classes:    y ~ Categorical(logits / T + f(X) [class = choice])

    `choice` is the class that the network ranks first.
    With every weight at zero and T = 1 this is the trained network, and the priors shrink to that.
    Without a base, f gives the mean or all the logits, as in section 6.2 of the paper.
    """
    net = stonet("f", inputs, hidden, outputs=outputs, noise=noise, prior=prior, skip=skip)
    layout = net.layout
    if family != "categorical":
        sigma = numpyro.sample("sigma", dist.HalfNormal(1.0), infer=tag("noise"))
    if family == "varying":
        slopes = _noise_slopes(sum(len(path.owner) for path in layout.into(layout.depth + 1)))
    if logits is not None:
        temperature = _temperature(first_log_temperature)

    def respond(run: Pass) -> dist.Distribution:
        if logits is not None:
            chosen = jnp.arange(logits.shape[1])[None, :] == jnp.asarray(choice)[:, None]
            return dist.Categorical(logits=logits / temperature + chosen * run.output[:, None])
        if family == "categorical":
            return dist.Categorical(logits=run.output)
        scale = sigma
        if family == "varying":
            # Bounded, so that an extreme row can neither overflow nor get an interval of nothing.
            shift = run.layers[-1].design @ slopes
            scale = sigma * jnp.exp(_MOST_LOG_RATIO * jnp.tanh(shift / _MOST_LOG_RATIO))
        mean = run.output if offset is None else run.output + offset
        return dist.Normal(mean, jnp.hypot(scale, _LEAST_NOISE))

    with numpyro.plate("row", len(X)):
        numpyro.sample("y", respond(net.sample_layers(X)), obs=y)


def _temperature(first: float) -> Array:
    """T, with a prior centred on 1. Trainers start sites at 0, so this one counts from `first`."""
    freedom, scale = TEMPERATURE_PRIOR
    change = numpyro.sample(
        "log_temperature_change", dist.StudentT(freedom, -first, scale), infer=tag("noise")
    )
    return jnp.exp(first + change)


def _noise_slopes(sources: int) -> Array:
    """The log noise's weights on the output layer's regressors.

    The trainer holds them at zero: a noise that is free from the first step explains the mean away.
    """
    size = numpyro.sample(
        "noise_scale", dist.HalfCauchy(0.3 * sources**-0.5), infer=tag("noise", 0.03)
    )
    unit = dist.Laplace(jnp.zeros(sources), 1.0).to_event(1)
    return size * numpyro.sample("noise_w", unit, infer=tag("noise", 0.0))
