"""Smooth Laplace weights with a scale for each input, for the wide networks of large tables.

From input i to unit j, and with s = 1 between later layers,

    w[i, j] = tau s[i] u,    u ~ SoftLaplace(0, 1),    s[i] ~ HalfCauchy(1).

Each matrix has its own tau ~ HalfNormal(1 / sqrt(sources)). An embedded input's features lie under
the same s[i], and their own coefficients under a further scale, which shrinks to 0 where the
network needs no detail. Trainers hold the embeddings at 0, and use the hierarchical penalty.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.embedding import (
    AMPLITUDES,
    FEATURES,
    FREQUENCIES,
    LEVELS,
    VALUES,
    WAVES,
    Embedded,
)
from pp_stonet.model.holding import Holding
from pp_stonet.model.priors.base import (
    LEAST_SCALE,
    input_scale,
    mean_sizes,
    sample_standard,
    usual_scale,
)
from pp_stonet.model.priors.hierarchical import Hierarchical
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.sites import Factor, tag
from pp_stonet.runtime.rows import Values

# A frequency is 4 times its site, in cycles over the input's range.
_CYCLES, _FREQUENCY_SCALE = 4.0, 0.35
_SCALES = {AMPLITUDES: 0.3 * WAVES**-0.5, VALUES: 0.1, LEVELS: 0.1}
# A fresh start's output layer is this much smaller than a draw from the prior.
_FIRST_OUTPUT = 0.1


class Dense(Hierarchical):
    starts_afresh = True

    def sample(self, block: Shape) -> Values:
        by_input = dist.HalfCauchy(jnp.ones(len(block.inputs))).to_event(1)
        s = numpyro.sample(input_scale(block), by_input, infer=tag("scale", 1.0))
        weights = {path.weight: _weights(block, path, s) for path in block.paths}
        if not block.embedded:
            return weights
        with (holding := Holding()):
            embedding = _embedding(block, block.embedded)
        embedding[block.embedding.weight] = _weights(block, block.embedding, s, hold=0.0)
        return weights if holding.any else weights | embedding

    def is_linear(self, block: Shape) -> bool:
        return True

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        s = _input_shares(block, values)
        found = {input_scale(block): np.log(s)}
        for path in block.paths:
            own = s[np.array(path.owner), None] if path.from_inputs else np.ones(1)
            tau = max(np.mean(np.abs(values[path.weight]) / own), LEAST_SCALE * usual_scale(path))
            found[path.layer_scale] = np.log(tau)
            found[path.weight] = values[path.weight] / (tau * own)
        return found | _fresh_embedding(block, rng)

    def fresh(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        """Random weights, under input scales that the estimate in `values` suggests."""
        s = _input_shares(block, values)
        found = {input_scale(block): np.log(s)}
        reading = (*block.into(1), *[block.embedding] * bool(block.embedded))
        first = sum((s[np.array(path.owner)] ** 2).sum() for path in reading) ** -0.5
        for path in {*block.paths, *reading}:
            found[path.layer_scale] = np.log(first if path in reading else usual_scale(path))
        for layer, units in enumerate((*block.hidden, block.outputs), 1):
            size = 1.0 if layer <= block.depth else _FIRST_OUTPUT
            found[block.bias(layer)] = rng.normal(0, 0.3 * size, units)
            for path in reading if layer == 1 else block.into(layer):
                found[path.weight] = rng.normal(0, size, (len(path.owner), units))
        return found | _fresh_embedding(block, rng)


def _weights(block: Shape, path: Path, s: Array, hold: float | None = None) -> Array:
    by_layer = dist.HalfNormal(usual_scale(path))
    tau = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
    if not path.from_inputs:
        return tau * sample_standard(path, dist.SoftLaplace)
    u = sample_standard(path, dist.SoftLaplace, input_scale(block), hold)
    return tau * s[np.array(path.owner), None] * u


def _embedding(block: Shape, embedded: Embedded) -> Values:
    found = {}
    if count := len(embedded.periodic):
        name = f"{block.name}_{FREQUENCIES}"
        prior = dist.Normal(0.0, _FREQUENCY_SCALE).expand((count, WAVES)).to_event()
        found[name] = _CYCLES * numpyro.sample(name, prior, infer=tag("bias", 0.0))
    for kind, lengths in embedded.lengths.items():
        name, shape, owner = f"{block.name}_{kind}", *_table(kind, lengths)
        prior = dist.HalfCauchy(_SCALES[kind]).expand((len(lengths),)).to_event()
        scale = numpyro.sample(f"{name}_scale", prior, infer=tag("scale", _SCALES[kind]))
        infer = tag("effect", 0.0, [Factor(f"{name}_scale", tuple(owner.tolist()))])
        unit = numpyro.sample(name, dist.Normal(0.0, 1.0).expand(shape).to_event(), infer=infer)
        found[name] = (scale[owner] * unit.T).T
    return found


def _table(kind: str, lengths: list[int]) -> tuple[tuple[int, ...], np.ndarray]:
    """A site's shape, and the input of each index of its first axis."""
    inputs = np.arange(len(lengths))
    if kind == AMPLITUDES:
        return (len(lengths), WAVES, FEATURES), inputs
    return (sum(lengths), FEATURES), np.repeat(inputs, lengths)


def _fresh_embedding(block: Shape, rng: np.random.Generator) -> Values:
    if not (embedded := block.embedded):
        return {}
    found = {kind: rng.normal(size=_table(kind, x)[0]) for kind, x in embedded.lengths.items()}
    if embedded.periodic:
        found[FREQUENCIES] = rng.normal(0, _FREQUENCY_SCALE, (len(embedded.periodic), WAVES))
    return {f"{block.name}_{kind}": x for kind, x in found.items()}


def _input_shares(block: Shape, values: Values) -> np.ndarray:
    """Each input's mean weight over the mean of all, up to 1.

    A scale grows quickly where the data ask, but shrinks slowly. So the inputs that the estimate
    left out start with the variance of one such input between them, however many they are.
    """
    sizes = [mean_sizes(path, values[path.weight]) for path in block.paths if path.from_inputs]
    shares = np.max([size / mean for size, mean in sizes], axis=0)
    return np.clip(shares, LEAST_SCALE / max((shares < LEAST_SCALE).sum(), 1) ** 0.5, 1)
