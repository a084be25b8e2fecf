"""The post-StoNet: a small StoNet that corrects a trained network, from that network's features."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.block import stonet
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Setting
from pp_stonet.model.sites import Factor, Information, tag

# A class this far behind, after tempering, is ruled out; masks such as -1e9 must not set a scale.
MOST_GAP = 50.0
POST_FAMILIES = ("adaptive", "gaussian", "categorical")
# Degrees of freedom and scale of the log temperature's Student prior. A few rows move it little
# from the network's own confidence, and the tails let many rows undo logits of any scale.
TEMPERATURE_PRIOR = 4.0, 0.4
# The scale of the half-Cauchy prior on the spread of the class biases. Training holds it there.
_BIAS_SPREAD = 0.5
_MOST_LOG_STRETCH = 4.0  # against overflow in rows far from the training rows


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
    varying_tail: bool = False,
    biased: Sequence[bool] = (),
    keep_order: bool = False,
) -> None:
    """A StoNet f on encoded inputs `X`, beside the trained network's `offset` or `logits`.

        numbers:    y = offset + f(X) + noise
        classes:    y ~ Categorical(logits / T + f(X) [class = choice] + bias[class])

    `choice` is the class that the network ranks first. With `keep_order`, its lead over the second
    is multiplied by exp(f), so that f cannot change the label (Rahimi et al., 2020). `biased` marks
    the classes that have a bias.
    With every weight at zero and T = 1 this is the trained network, and the priors shrink to that.
    Without a base, f gives the mean or all the logits, as in section 6.2 of the paper.
    """
    net = stonet("f", inputs, hidden, outputs=outputs, noise=noise, prior=prior, skip=skip)
    respond = FAMILIES[family].sample(Setting(net.layout, 0, (), 1.0, varying_tail))
    if logits is not None:
        temperature = _temperature(first_log_temperature)
        bias = _class_bias(jnp.array(biased)) if len(biased) else 0.0
    with numpyro.plate("row", len(X)):
        run = net.sample_layers(X)
        predictor = run.output if offset is None else run.output + offset
        if logits is not None:
            chosen = jnp.arange(logits.shape[1])[None, :] == jnp.asarray(choice)[:, None]
            tempered = logits / temperature
            if keep_order:
                lead = -jnp.where(chosen, -MOST_GAP, tempered).max(axis=1)
                predictor = lead * jnp.expm1(jnp.minimum(predictor, _MOST_LOG_STRETCH))
            predictor = tempered + chosen * predictor[:, None] + bias
        numpyro.sample("y", respond(run, predictor), obs=y)


def _class_bias(biased: Array) -> Array:
    """As in bias-corrected temperature scaling (Alexandari et al., 2020), with a learnt spread."""
    infer = tag("spread", _BIAS_SPREAD, most=Information(2.0 * len(biased)))
    spread = numpyro.sample("class_bias_spread", dist.HalfCauchy(_BIAS_SPREAD), infer=infer)
    infer = tag("effect", factors=[Factor("class_bias_spread")])
    z = numpyro.sample("class_bias_z", dist.Normal().expand(biased.shape).to_event(), infer=infer)
    return numpyro.deterministic("class_bias", spread * biased * (z - z.mean(where=biased)))


def _temperature(first: float) -> Array:
    """T, with a prior centred on 1. Trainers start sites at 0, so this one counts from `first`."""
    freedom, scale = TEMPERATURE_PRIOR
    change = numpyro.sample(
        "log_temperature_change", dist.StudentT(freedom, -first, scale), infer=tag("parameter")
    )
    return jnp.exp(first + change)
