"""Checks of a user's model that need its values: independent rows, indices, and identity."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, chunks, count_rows, evenly, take

_CHECKED_ROWS = 8
_FAR_INDEX = np.int64(2**30)


def check_rows_independent(program: Program, rows: Rows) -> None:
    """Raise unless row densities and global priors are the same in any batch.

    Mini-batches would otherwise fit `X - X.mean(0)`, a lag, or a prior that reads `y`, silently
    wrong.
    """
    chosen = evenly(count_rows(rows), _CHECKED_ROWS)
    rng = np.random.default_rng(0)
    values = {
        site.name: rng.uniform(-0.5, 0.5, (len(chosen),) * site.per_row + site.shape)
        for site in program.sites
    }
    (joint, prior), (alone, priors) = _together_and_alone(
        program, values, {name: value[chosen] for name, value in rows.items()}
    )
    if not np.isfinite(joint).all():
        row = chosen[np.argmin(np.isfinite(joint))]
        raise ValueError(
            f"The model gives row {row} no finite density. Check that {program.target!r} lies in "
            "the support of its distribution, and that the inputs are of moderate size."
        )
    for name, value in prior.items():
        if not np.allclose(priors[name], value, rtol=1e-4, atol=1e-4):
            raise ValueError(
                f"The prior of {name!r} changes with the rows. "
                "Compute it before fitting, and pass it in fixed=."
            )
    if not np.allclose(alone, joint, rtol=1e-3, atol=1e-3):
        raise ValueError(
            "A row's density depends on other rows, as with X - X.mean(0) or a lag. "
            "Compute such columns before fitting, and pass them in rows=."
        )


def check_indices(program: Program, rows: Rows) -> None:
    """Raise if the model indexes out of range, where JAX would silently take the last entry."""
    integers = [name for name, x in rows.items() if x.dtype.kind in "iu" and name != program.target]
    if not integers:
        return
    # JAX wraps a negative index round before any check sees it; -1 is pandas's code for "missing".
    far = {name: np.where(rows[name] < 0, _FAR_INDEX, rows[name].astype(int)) for name in integers}
    for chunk, _ in chunks({**rows, **far}, 1024):
        if _index_errors(program, chunk).get() is not None:
            raise ValueError(
                f"One of {integers} holds a negative index, or an index that the model has no "
                "entry for. Number groups from 0. To predict for new groups, raise their count "
                "with fixed=."
            )


def signature(program: Program, rows: Rows) -> np.ndarray:
    """Row and prior densities at one fixed point, by which a saved fit knows its model again."""
    values = {
        site.name: 0.5 * np.cos(np.arange(math.prod(site.shape)) + k).reshape(site.shape)
        for k, site in enumerate(sorted(program.global_sites, key=lambda site: site.name))
    }
    probe = take(rows, evenly(count_rows(rows), _CHECKED_ROWS))
    values |= {s.name: np.full((count_rows(probe), *s.shape), 0.5) for s in program.row_sites}
    return np.asarray(_densities(program, values, probe))


@compiled(static=1, brief=True)
def _densities(program: Program, values: Values, rows: Rows) -> jax.Array:
    run = program.run(values, rows)
    return jnp.concatenate(
        [run.log_rows, jnp.stack([run.log_prior[n] for n in sorted(run.log_prior)])]
    )


@compiled(static=1, brief=True)
def _index_errors(program: Program, rows: Rows) -> checkify.Error:
    """What does not depend on the rows is computed beforehand, and so goes unchecked.

    The checks take some sound indexing for an error, as in the transform of an LKJ prior.
    """

    def run(rows: Rows) -> jax.Array:
        with jax.ensure_compile_time_eval():
            values = {site.name: jnp.zeros(site.shape) for site in program.global_sites}
            return program.run(values, rows, draw=program.live_sites).log_rows

    return checkify.checkify(run, errors=checkify.index_checks)(rows)[0]


@compiled(static=1, brief=True)
def _together_and_alone(program: Program, values: Values, rows: Rows) -> tuple[Any, Any]:
    latents = {site.name: values[site.name] for site in program.row_sites}

    def densities(latents: Values, rows: Rows) -> tuple[jax.Array, Values]:
        run = program.run({**values, **latents}, rows)
        return run.log_rows, run.log_prior

    alone, priors = jax.vmap(densities)(*jax.tree.map(lambda x: x[:, None], (latents, rows)))
    return densities(latents, rows), (alone[:, 0], priors)
