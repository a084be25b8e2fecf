"""Random starting points for the trainers."""

import jax.numpy as jnp
import numpy as np

from pp_stonet.model.program import Program


def random_start(program: Program, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Unconstrained values of the global sites that trainers move; the others stay held.

    Weights keep the variance of their layer near 1. A path into the output layer starts small,
    so that the first gradients come from the data and not from a random function.
    """
    values = {site.name: np.zeros(site.shape) for site in program.global_sites if site.hold is None}
    for block in program.blocks:
        for layer in range(1, block.depth + 2):
            gain = 1.0 if layer <= block.depth else 0.3
            for position, path in enumerate(block.into(layer)):
                size = gain * len(path.owner) ** -0.5 if position == 0 else 0.0
                values[path.weight] = rng.normal(0, size, values[path.weight].shape)
            if layer <= block.depth:
                values[block.bias(layer)] = rng.normal(0, 0.3, block.hidden[layer - 1])
    return {name: value.astype(jnp.result_type(float)) for name, value in values.items()}
