"""The built-in model: blocks, any further terms, and one response family."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from pp_stonet import checks
from pp_stonet.model.block import layout_of, sample_block, stonet
from pp_stonet.model.censored import Censored
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Setting
from pp_stonet.model.linear import total
from pp_stonet.model.terms import TERMS
from pp_stonet.model.terms.base import PSI, PSI_TERMS
from pp_stonet.model.true_inputs import ARGUMENT, with_true_inputs
from pp_stonet.model.user_priors import Replacements, ReplacePriors
from pp_stonet.runtime.rows import CENSORING, TREATMENT, TRIALS, UPPER, Values

LINK = "link"
# For each block: its name, and the columns of the inputs that it reads.
Nets = tuple[tuple[str, tuple[int, ...]], ...]


def table_model(
    X: Array,
    y: Array | None = None,
    *,
    inputs: Sequence[str],
    hidden: Sequence[int],
    outputs: int,
    activation: str,
    noise: float | Sequence[float] | str,
    prior: str,
    skip: bool,
    family: str,
    temperature: float,
    varying_tail: bool = False,
    steady_shape: bool = False,
    classes: int = 0,
    gaps: tuple[int, ...] = (),
    level: float = 0.0,
    spread: float = 1.0,
    replaced: Replacements = (),
    least_noise: tuple[float, ...] = (),
    median_noise: tuple[float, ...] = (),
    nets: Nets | None = None,
    embedded: Sequence[Any] = (),
    arms: int = 0,
    least_dispersion: float = 1e-3,
    **terms: Any,
) -> None:
    """A StoNet on encoded inputs `X`, for an encoded response `y`.

    The linear predictor is `level + spread * output`; the two constants give the block's output a
    size near 1 under a log link. `terms` holds the argument of each further term, by its name.

    With `nets` there may be any number of blocks. Each is then 0 at the average row, and leaves the
    level to the coefficients. The first `arms` columns of a treatment also move the noise's size.

    For classes the output variance of equation (2) is a temperature, which divides the
    cross-entropy.
    """
    chosen = FAMILIES[checks.one_of("family", family, FAMILIES)]
    fed = chosen.linear_outputs(1 if chosen.gated else outputs)
    if ARGUMENT in terms:
        X, terms = with_true_inputs(X, terms)
    with ReplacePriors(replaced, terms.get("known_priors", ())):
        shape: Values = {"outputs": outputs, "activation": activation, "skip": skip}
        shape |= {"hidden": hidden, "noise": noise, "prior": prior}
        blocks = []
        if nets is None:
            blocks.append((sample_block(layout_of("f", inputs, embedded=embedded, **shape)), X))
        for name, columns in nets or ():
            names, average = [inputs[j] for j in columns], np.zeros((1, len(columns)))
            blocks.append((stonet(name, names, centre=average, **shape), X[:, np.array(columns)]))
        layout, psi_terms = blocks[0][0].layout if blocks else None, terms.get(PSI_TERMS, {})
        levelled = nets is not None and "coefficients" not in psi_terms
        of_noise = varying_tail, steady_shape, least_noise, median_noise
        setting = Setting(layout, classes, gaps, spread, *of_noise, levelled, terms.get(TRIALS))
        setting = setting._replace(least_dispersion=least_dispersion)
        if arms:
            setting = setting._replace(arms=terms[TREATMENT][:, :arms])
        respond = chosen.sample(setting)
        present = [term for term in TERMS.values() if term.is_in(terms)]
        added = [(x, x.sample(terms, _shape(outputs))) for x in present if not x.linear]
    # The priors of these go by the names of the results, and come with their arguments.
    linear = [term.sample(terms, _shape(len(fed))) for term in present if term.linear]
    gates = [TERMS[name].sample(terms | psi_terms | {"prefix": PSI}, ()) for name in psi_terms]
    with numpyro.plate("row", len(X)):
        runs = [net.sample_layers(columns) for net, columns in blocks]
        parts = [run.output for run in runs] or [jnp.zeros((len(X), *_shape(outputs)))]
        parts += [at(X) for term, at in added if term.standardised]
        output = sum(parts[1:], parts[0])
        if linear:
            summed = sum((at(X) for at in linear), terms.get("constant", 0.0))
            if chosen.gated and outputs > 1:
                gate = sum((at(X) for at in gates), jnp.zeros(len(X)))
                output = total(output + jnp.column_stack([summed, gate]))
            else:
                output = _with_linear(output, summed, fed)
        offsets = [at(X) for term, at in added if not term.standardised]
    if chosen.gated and outputs > 1:
        predictor = output.at[:, 0].set(sum(offsets, level + spread * output[:, 0]))
    else:
        predictor = sum(offsets, level + spread * output)
    fn = respond(runs[0] if runs else None, predictor)
    numpyro.deterministic(LINK, chosen.linked(predictor, fn))
    if CENSORING in terms:
        fn = Censored(fn, terms[CENSORING], terms.get(UPPER))
    with numpyro.handlers.scale(scale=1 / temperature):
        numpyro.sample("y", fn, obs=y)


def _shape(outputs: int) -> tuple[int, ...]:
    return (outputs,) * (outputs > 1)


def _with_linear(output: Array, linear: Array, fed: range) -> Array:
    if len(fed) > 1:
        return output.at[:, fed.start :].add(linear)
    own = output if output.ndim == 1 else output[:, fed.start]
    own = total((own + linear)[:, None])[:, 0]
    return own if output.ndim == 1 else output.at[:, fed.start].set(own)
