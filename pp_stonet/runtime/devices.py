"""Share loops, and the rows of their batches, among devices and hosts, through `jax.sharding`.

Every process runs the same script on the same table. Each device holds the whole table, and each
process gets the whole result, so only the work within a chunk is divided.
"""

import math
import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from pp_stonet import checks
from pp_stonet.runtime.compiled import Compiled

_SETTING = "PP_STONET_DEVICES"
_SKETCHED = 100_000  # evenly spaced entries of each array
_tracing: ContextVar[Mesh | None] = ContextVar("mesh", default=None)


def mesh_for(loops: int) -> Mesh | None:
    """The devices as (loop, row), or None to work on one. Loops need no messages, so come first."""
    default = "all" if jax.process_count() > 1 else "one"
    wanted = checks.one_of(_SETTING, os.environ.get(_SETTING) or default, ("one", "all"))
    if wanted == "one" or jax.device_count() == 1:
        return None
    devices = np.array(jax.devices()).reshape(math.gcd(loops, jax.device_count()), -1)
    return Mesh(devices, ("loop", "row"), axis_types=(AxisType.Auto, AxisType.Auto))


def everywhere(tree: Any, mesh: Mesh) -> Any:
    """A copy of each array on every device."""
    whole = NamedSharding(mesh, PartitionSpec())
    arrays = jax.tree.map(np.asarray, tree)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, whole, x.__getitem__), arrays
    )


def require_same_work(tree: Any) -> None:
    """Raise in every process unless all hold these arrays, but for rounding.

    JAX takes on trust that replicated arrays are equal, and would blend different tables.
    """
    if jax.process_count() == 1:
        return
    rng, sketch = np.random.default_rng(0), np.zeros(4)
    for leaf in jax.tree.leaves(tree):
        flat = np.ravel(leaf)
        some = np.nan_to_num(flat[:: flat.size // _SKETCHED + 1].astype(float), posinf=0, neginf=0)
        size = 1 + np.linalg.norm(some)
        sketch += rng.normal(size=(len(sketch), len(some))) @ some / size + np.log(size)
    if np.ptp(process_allgather(sketch), axis=0).max() > 1e-3:
        raise ValueError(
            "The processes differ in their tables, settings or seeds. Give each the whole table "
            "and the same arguments; or for separate fits, set "
            f"{_SETTING}=one."
        )


def shared_out(rows: Any) -> Any:
    """Within a loop, divide the first axis of these arrays among the loop's devices."""
    mesh = _tracing.get()
    return rows if mesh is None else _divide(rows, mesh, "row")


@cache
def sharded_loops(mesh: Mesh) -> Compiled:
    """A function that advances stacked loops by one chunk on `mesh`."""

    def loops(chunk: Callable[..., Any], static: Any, shared: Any, *own: Any) -> Any:
        each = jax.vmap(lambda *one: chunk(static, shared, *one), spmd_axis_name="loop")
        token = _tracing.set(mesh)
        try:
            return _divide(each(*_divide(own, mesh, "loop")), mesh, "loop")
        finally:
            _tracing.reset(token)

    whole = NamedSharding(mesh, PartitionSpec())
    return Compiled(loops, 2, in_shardings=whole, out_shardings=whole)


def _divide(tree: Any, mesh: Mesh, axis: str) -> Any:
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec(axis)))
