"""What a prior on a block's weights must say, and the parts that priors share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet import registry
from pp_stonet.model.shape import Path, Shape
from pp_stonet.model.sites import Factor, tag
from pp_stonet.runtime.rows import Values

# A pruned input or unit starts at this scale: too small to change the fit, yet quick to regrow.
LEAST_SCALE = 0.1
_JITTER = 0.3


@dataclass(frozen=True)
class Prior(registry.Registered, ABC):
    """A prior, the penalty that stands for it in training, and the chains' first state.

    The trainer holds every scale at 1, so that a weight site's value is the weight itself.
    """

    # The penalty's slope at zero over that of sum |w|, roughly. It divides the lambdas tried.
    steepness: ClassVar[float] = 1.0
    # Whether mini-batch chains train a network of their own, from `fresh`. It needs every weight
    # to be just its site times the site's factors.
    starts_afresh: ClassVar[bool] = False
    # Whether its blocks are small and need exact chains of many short steps.
    stiff: ClassVar[bool] = False

    @abstractmethod
    def sample(self, block: Shape) -> Values:
        """Sample the block's weight matrices, by the names of their sites."""

    @abstractmethod
    def penalty(self, block: Shape, values: Values) -> Array:
        """What lambda multiplies."""

    @abstractmethod
    def l1_weights(self, block: Shape, values: Values, relaxed: Any) -> Values:
        """The multiplier of each |w| in the penalty, linearised at `values`, by weight site.

        `relaxed` is true in the last steps of a run, when the zeros have been chosen.
        """

    @abstractmethod
    def start(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        """Unconstrained values of the prior's sites that give nearly the weights in `values`."""

    def sample_with(self, block: Shape, biases: Sequence[Array]) -> tuple[Values, Sequence[Array]]:
        """The weights, and each layer's biases from their standard normal sites."""
        return self.sample(block), biases

    def feasible(self, block: Shape, values: Values) -> Values:
        """A trainer's weights, if the prior allows only some, moved to the nearest of those."""
        return {}

    def fresh(self, block: Shape, values: Values, rng: np.random.Generator) -> Values:
        """The same for a chain that trains its own network."""
        return self.start(block, values, rng)

    def repays_patience(self, block: Shape) -> bool:
        """Whether exact chains mostly converge if they get longer trajectories and more draws."""
        return False

    def settles_slowly(self, block: Shape) -> bool:
        """Whether exact chains from a sparse start still gain structure after the usual warm-up."""
        return False

    def is_linear(self, block: Shape) -> bool:
        """Whether each weight of the output layer is just its site times the site's factors."""
        return False


def input_scale(block: Shape) -> str:
    return f"{block.name}_input_scale"


def usual_scale(path: Path) -> float:
    """1 / sqrt(sources), where an input of several columns is one source."""
    return len(set(path.owner)) ** -0.5


def sample_layer_scale(path: Path) -> Array:
    """tau ~ HalfCauchy(1 / sqrt(sources)), which multiplies a whole weight matrix."""
    prior = dist.HalfCauchy(usual_scale(path))
    return numpyro.sample(path.layer_scale, prior, infer=tag("scale", 1.0))


def sample_standard(
    path: Path, kind: Any = dist.Laplace, by_source: str | None = None, hold: float | None = None
) -> Array:
    """A matrix of independent weights, of location 0 and scale 1.

    The prior must multiply it by the path's layer scale, and by the site `by_source` if given.
    """
    factors = [Factor(path.layer_scale), *([Factor(by_source, path.owner)] if by_source else [])]
    prior = kind(jnp.zeros((len(path.owner), path.units)), 1.0).to_event(2)
    return numpyro.sample(path.weight, prior, infer=tag("weight", hold, factors))


def mean_sizes(path: Path, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean |w| out of each input or unit, and a first value for the matrix's scale."""
    size = np.bincount(path.owner, np.abs(weight).mean(axis=1)) / np.bincount(path.owner)
    return size, max(size.mean(), LEAST_SCALE / len(size))


def first_input_scales(sizes: Mapping[Path, tuple[np.ndarray, float]]) -> np.ndarray:
    """From each path's `mean_sizes`: every input's greatest size, relative to its matrix's."""
    shares = [size / tau for path, (size, tau) in sizes.items() if path.from_inputs]
    return np.maximum(np.max(shares, axis=0), LEAST_SCALE)


def jittered(u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standardised weights with the zeros moved off the Laplace density's kink."""
    return np.where(u == 0, rng.laplace(0, _JITTER, u.shape), u)
