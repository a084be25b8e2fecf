"""Fit a model's other parameters, such as its noise scale, to a network that is already trained.

The papers' trainers use a working variance for the output, so they leave these untouched.
"""

from collections.abc import Sequence

import jax
import numpy as np
import optax

from pp_stonet.model.program import Program
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values, evenly, take
from pp_stonet.train.base import Job, Trained

_ROWS = 4096
_STEPS = 400


def fit_nuisance(program: Program, rows: Rows, jobs: Sequence[Job], trained: Trained) -> Trained:
    """Maximise the likelihood of each job's rows over the sites outside the block."""
    free = (site for site in program.global_sites if not site.held)
    others = tuple(site.name for site in free if site.role in (None, "parameter"))
    if not others:
        return trained
    values = {name: np.array(value) for name, value in trained.values.items()}
    for k, job in enumerate(jobs):
        subset = take(rows, job.pool[evenly(len(job.pool), _ROWS)])
        for name, value in _maximise(program, others, take(trained.values, k), subset).items():
            values[name][k] = value
    return Trained(values, trained.trace)


@compiled(static=2)
def _maximise(program: Program, others: tuple[str, ...], values: Values, rows: Rows) -> Values:
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, _STEPS), b2=0.9)

    def loss(free: Values) -> jax.Array:
        run = program.run({**values, **free}, rows)
        return -run.log_likelihood.sum() - sum(run.log_prior[name] for name in others)

    def step(_: int, state: tuple[Values, optax.OptState]) -> tuple[Values, optax.OptState]:
        update, moments = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], update), moments

    free = {name: values[name] for name in others}
    return jax.lax.fori_loop(0, _STEPS, step, (free, optimiser.init(free)))[0]
