"""Posterior draws for a model whose sites have grown, as they do with new groups."""

import jax
import numpy as np
from jax import Array

from pp_stonet.model.evaluate import map_draws
from pp_stonet.model.program import Program, Site
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, count_rows, take


def with_new_groups(old: Program, new: Program, draws: Rows, rows: Rows, seed: int) -> Values:
    """`old`'s draws for `new`. Further entries of a site come from its prior, given the draw."""
    before = {site.name: site for site in old.global_sites}
    if before.keys() != {site.name for site in new.global_sites}:
        raise ValueError("fixed= changes which sites the model has. It may only make them longer.")
    grown = tuple(site for site in new.global_sites if site.shape != before[site.name].shape)
    for site in grown:
        shape = before[site.name].shape
        longer = len(shape) == len(site.shape) and np.all(np.greater_equal(site.shape, shape))
        if site.role is not None or not longer or not site.separable:
            raise ValueError(
                f"fixed= changes the shape of {site.name!r} from {shape} to {site.shape}. It may "
                "only lengthen a site of your own whose entries are independent."
            )
    keys = jax.random.split(jax.random.key(seed), count_rows(draws))
    return jax.device_get(_grow(new, grown, dict(draws), take(rows, slice(1)), keys))


@compiled(static=2)
def _grow(program: Program, grown: tuple[Site, ...], draws: Rows, row: Rows, keys: Array) -> Values:
    def at_draw(draw: tuple[Values, Array]) -> Values:
        old, key = draw
        values = dict(old)
        # In the model's order, since one site's prior may read another that has grown.
        for k, site in enumerate(grown):
            fresh = program.draw_latents(values, row, jax.random.fold_in(key, k), grown[k:])
            known = tuple(slice(size) for size in old[site.name].shape)
            values[site.name] = fresh[site.name].at[known].set(old[site.name])
        return values

    return map_draws(at_draw, (dict(draws), keys))
