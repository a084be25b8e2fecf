"""Draw each row's latents given its response, with NumPyro's HMC kernel."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc import hmc

from pp_stonet.model.program import Program, Site
from pp_stonet.runtime.compiled import compiled
from pp_stonet.runtime.rows import Rows, Values

LEAPFROG_STEPS = 2
FIRST_STEP_SIZE = 0.4
TARGET_ACCEPTANCE = 0.8
# Two steps of this size turn a standard normal a quarter of a period: an independent draw.
_LARGEST_STEP_SIZE = 0.75


class Moved(NamedTuple):
    """Each is (row, ...)."""

    z: Any
    accept_prob: Array
    log_density: Array
    gradient: Any  # of its negative


def hmc_step(
    program: Program,
    values: Mapping[str, Array],
    latents: Values,
    rows: Rows,
    step_size: Array | float,
    key: Array,
) -> tuple[Values, Array]:
    """One HMC transition of every row's `latents`, under the model's own density."""

    def log_density(z: Values, row: Rows) -> Array:
        return program.run({**values, **z}, row).log_rows[0]

    return hmc_rows(log_density, latents, dict(rows), step_size, key)


def hmc_rows(
    log_density: Callable[[Any, Any], Array],
    latents: Any,
    rows: Any,
    step_size: Array | float,
    key: Array,
) -> tuple[Any, Array]:
    """The new latents (row, ...) and each row's acceptance probability, at one step size."""
    sizes = jnp.full(len(jax.tree.leaves(latents)[0]), step_size)
    return hmc_transitions(log_density, latents, rows, sizes, key)[:2]


def hmc_transitions(
    log_density: Callable[[Any, Any], Array],
    latents: Any,
    rows: Any,
    step_size: Array,
    key: Array,
    mass: Any = None,
    steps: int = LEAPFROG_STEPS,
) -> Moved:
    """One HMC transition for every row, each with its own step size and accept step.

    `log_density(latents, rows)` takes a batch of one row. A diagonal `mass` is like the latents.
    """

    def times(z: Any, mass: Any, power: float) -> Any:
        return z if mass is None else jax.tree.map(lambda x, m: x * m**power, z, mass)

    def potential_of(row: Any, mass: Any) -> Callable[[Any], Array]:
        return lambda z: -log_density(*jax.tree.map(lambda x: x[None], (times(z, mass, -0.5), row)))

    init, sample = hmc(potential_fn_gen=potential_of, algo="HMC")

    def transition(z: Values, row: Rows, mass: Any, step_size: Array, key: Array) -> Moved:
        # The weights have moved since this row's last visit. A new state recomputes the energy
        # and its gradient; with the old ones the chain is wrong at a plausible acceptance rate.
        state = init(
            times(z, mass, 0.5),
            0,
            step_size=step_size,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            num_steps=steps,
            trajectory_length=None,
            model_args=(row, mass),
        )
        state = sample(state._replace(rng_key=key), model_args=(row, mass))
        z, gradient = times(state.z, mass, -0.5), times(state.z_grad, mass, 0.5)
        return Moved(z, state.accept_prob, -state.potential_energy, gradient)

    keys = jax.random.split(key, len(step_size))
    return jax.vmap(transition)(latents, rows, mass, step_size, keys)


def adapt_step_size(step_size: Array, acceptance: Array, rate: float = 0.05) -> Array:
    """A Robbins-Monro step on the log step size, towards the target acceptance."""
    moved = step_size * jnp.exp(rate * (acceptance - TARGET_ACCEPTANCE))
    return jnp.minimum(moved, _LARGEST_STEP_SIZE)


@compiled(static=3)
def impute(
    program: Program, sites: tuple[Site, ...], sweeps: int, values: Values, rows: Rows, key: Array
) -> Values:
    """Latents at `sites` from their conditional law: a prior draw, then `sweeps` transitions."""
    first, rest = jax.random.split(key)

    def sweep(state: tuple[Values, Array], key: Array) -> tuple[tuple[Values, Array], None]:
        latents, accepted = hmc_step(program, values, state[0], rows, state[1], key)
        return (latents, adapt_step_size(state[1], accepted.mean(), rate=0.5)), None

    start = program.draw_latents(values, rows, first, sites), jnp.asarray(FIRST_STEP_SIZE)
    return jax.lax.scan(sweep, start, jax.random.split(rest, sweeps))[0][0]
