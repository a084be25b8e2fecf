"""Smooth Laplace weights, whose inputs share a total scale, and whose layers' scales are bounded.

From input i to unit j, and with s = 1 between later layers,

    w[i, j] = tau s[i] u,    u ~ SoftLaplace(0, 1),    s ~ SharedScales.

One input's scale can grow only at the others' cost, and each matrix's tau is log-normal. So no
scale wanders off to where the units are steps, at which chains stick and a net can pass through
single rows. In the first hidden layer u is sharpened, so that a unit can read few inputs. Training
uses the hierarchical prior's penalty.
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

from pp_stonet.model.holding import Holding
from pp_stonet.model.priors.base import (
    first_input_scales,
    input_scale,
    mean_sizes,
    sample_standard,
    usual_scale,
)
from pp_stonet.model.priors.hierarchical import Hierarchical, sharpen, unsharpen
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.shared_scales import SharedScales
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import Values

# The median of tau, in units of 1 / sqrt(sources), and the standard deviation of its logarithm.
_FIRST, _INNER, _OUTPUT, _LINEAR = (0.6, 0.2), (1.5, 0.2), (1.0, 0.7), (0.5, 1.2)
_SPARSITY = 0.3


class Shares(Hierarchical):
    def sample(self, block: Shape) -> Values:
        with (trainer := Holding()):
            by_input = SharedScales(len(block.inputs))
            s = numpyro.sample(input_scale(block), by_input, infer=tag("scale", 1.0))
        s = s if len(block.owner) == len(s) else s[np.array(block.owner)]
        weights = {}
        for path in block.paths:
            by_layer = dist.LogNormal(*_log_scale(block, path))
            tau = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
            scale, name = (
                (tau * s[:, None], input_scale(block)) if path.from_inputs else (tau, None)
            )
            u = sample_standard(path, dist.SoftLaplace, name)
            sharp = _is_first(block, path) and not trainer.any
            weights[path.weight] = scale * (sharpen(u, _SPARSITY) if sharp else u)
        return weights

    def repays_patience(self, block: Shape) -> bool:
        return block.depth == 1

    def is_linear(self, block: Shape) -> bool:
        return True

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        sizes = {path: mean_sizes(path, values[path.weight]) for path in block.paths}
        s = first_input_scales(sizes)
        s /= np.sqrt(np.mean(s**2))
        found = {input_scale(block): np.log(s)}
        for path, (_, estimated) in sizes.items():
            centre, spread = _log_scale(block, path)
            found[path.layer_scale] = np.clip(np.log(estimated), centre - spread, centre + spread)
            scale = s[np.array(path.owner), None] if path.from_inputs else 1
            u = values[path.weight] / scale / np.exp(found[path.layer_scale])
            found[path.weight] = unsharpen(u, _SPARSITY) if _is_first(block, path) else u
        return found


def _log_scale(block: Shape, path: Path) -> tuple[float, float]:
    """The mean and the standard deviation of log tau."""
    if path.from_inputs:
        median, spread = _FIRST if _is_first(block, path) else _LINEAR
    else:
        median, spread = _INNER if path.source < block.depth else _OUTPUT
    return float(np.log(median * usual_scale(path))), spread


def _is_first(block: Shape, path: Path) -> bool:
    return bool(block.hidden) and path == block.paths[0]
