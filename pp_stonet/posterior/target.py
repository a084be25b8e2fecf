"""The posterior that a kernel is to sample, as an energy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pp_stonet.model.block import Pass
from pp_stonet.model.program import Program, Run
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.rows import Rows, Values, take


class Target(NamedTuple):
    program: Program
    rows: Rows
    # (row,): 1, or 0 for padding. With a `batch`, the running total of the observations instead.
    weight: Array
    steps: int
    batch: int | None = None  # the rows that one step draws
    latents: Values = {}  # the rows' own sites, where they are held fixed
    # (row,): taken off the rows' log densities, whose sum single precision could not resolve.
    baseline: Any = 0.0
    # As in `latent_noise.py`: from the global sites to latents that follow them, with each row's
    # log Jacobian. `latents` then has those at 0, and `variance` is what they add to the output's.
    follow: Callable[[Values], tuple[Values, Array]] | None = None
    variance: Any = 0.0

    def run(self, z: Values, called: Pass | None = None, total: Array | None = None) -> Run:
        latents, rows = shared_out(self.latents), shared_out(self.rows)
        return self.program.run(latents | z, rows, called=called, total=total)

    def energy(self, z: Values, called: Pass | None = None, prior: Any = 1) -> Array:
        """The negative log density of unconstrained sites, with `called` as in `Program.run`.

        `prior` multiplies the log prior.
        """
        latents, log_jacobian = self.follow(z) if self.follow else ({}, 0.0)
        run = self.run(z | latents, None if latents else called)
        by_row = self.weight * (run.log_rows - self.baseline + log_jacobian)
        return -by_row.sum() - prior * sum(run.log_prior.values())

    def batch_energy(self, z: Values, key: Array, prior: Any = 1) -> Array:
        """Its estimate from rows that are drawn on the device, in proportion to their weights."""
        if self.batch is None:
            return self.energy(z, prior=prior)
        total = self.weight[-1]
        points = total * jax.random.uniform(key, (self.batch,), total.dtype)
        index = jnp.searchsorted(self.weight, points, side="right")
        return self._replace(rows=take(self.rows, index), weight=total / self.batch).energy(
            z, prior=prior
        )
