"""Smooth Laplace weights, whose inputs share a total scale, and whose layers' scales are bounded.

From source i to unit j,

    w[i, j] = tau s[i] u,    u ~ SoftLaplace(0, 1),    s ~ SharedScales.

The units of a lone hidden layer share a total too, so that a few can carry a simple truth. With
more layers s = 1 for units, since such a net needs all of them.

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
    mean_sizes,
    sample_standard,
    usual_scale,
)
from pp_stonet.model.priors.hierarchical import Hierarchical, sharpen, source_scale, unsharpen
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.shared_scales import SharedScales
from pp_stonet.model.sites import tag
from pp_stonet.runtime.rows import Values

# The median of tau, in units of 1 / sqrt(sources), and the standard deviation of its logarithm.
_FIRST, _INNER, _OUTPUT, _LINEAR = (0.6, 0.2), (1.5, 0.2), (1.0, 0.7), (0.5, 1.2)
_SPARSITY = 0.3
_FEW_UNITS = 32


class Shares(Hierarchical):
    def sample(self, block: Shape) -> Values:
        with (trainer := Holding()):
            shares = {
                name: numpyro.sample(
                    name, SharedScales(max(path.owner) + 1), infer=tag("scale", 1.0)
                )
                for name, path in {_shares(block, x): x for x in block.paths}.items()
                if name
            }
        weights = {}
        for path in block.paths:
            by_layer = dist.LogNormal(*_log_scale(block, path))
            scale = numpyro.sample(path.layer_scale, by_layer, infer=tag("scale", 1.0))
            if name := _shares(block, path):
                s = shares[name]
                scale *= (s if len(path.owner) == len(s) else s[np.array(path.owner)])[:, None]
            u = sample_standard(path, dist.SoftLaplace, name)
            sharp = block.is_first(path) and not trainer.any
            weights[path.weight] = scale * (sharpen(u, _SPARSITY) if sharp else u)
        return weights

    def repays_patience(self, block: Shape) -> bool:
        return block.depth == 1 or 0 < sum(block.hidden) <= _FEW_UNITS

    def settles_slowly(self, block: Shape) -> bool:
        return block.depth > 1 and not self.repays_patience(block)

    def is_linear(self, block: Shape) -> bool:
        return True

    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        sizes = {path: mean_sizes(path, values[path.weight]) for path in block.paths}
        found = {}
        for path, (size, estimated) in sizes.items():
            centre, spread = _log_scale(block, path)
            found[path.layer_scale] = np.clip(np.log(estimated), centre - spread, centre + spread)
            u = values[path.weight] / np.exp(found[path.layer_scale])
            if name := _shares(block, path):
                s = first_input_scales(sizes) if path.from_inputs else size + estimated
                found[name] = np.log(s / np.sqrt(np.mean(s**2)))
                u = u / np.exp(found[name])[np.array(path.owner), None]
            found[path.weight] = unsharpen(u, _SPARSITY) if block.is_first(path) else u
            # A row of zeros would drive its scale far down, and the others' with it. But a deep
            # net is for a sharp truth, whose fit random weights would destroy.
            if name and block.depth < 2:
                unused = ~u.any(axis=1, keepdims=True)
                found[path.weight] += unused * rng.laplace(size=u.shape)
        return found


def _shares(block: Shape, path: Path) -> str | None:
    """The site of a path's s, if it has one."""
    return source_scale(block, path) if path.from_inputs or block.depth == 1 else None


def _log_scale(block: Shape, path: Path) -> tuple[float, float]:
    """The mean and the standard deviation of log tau."""
    if path.from_inputs:
        median, spread = _FIRST if block.is_first(path) else _LINEAR
    else:
        median, spread = _INNER if path.source < block.depth else _OUTPUT
    return float(np.log(median * usual_scale(path))), spread
