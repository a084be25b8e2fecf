"""Run several independent loops (starts, folds, chains) in compiled chunks."""

import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

Chunk = Callable[[Any, Any, Any, Any], tuple[Any, Any]]


def run_chunks(
    chunk: Chunk,
    static: Hashable,
    shared: Any,
    states: Sequence[Any],
    feed: Callable[[int, int], Any],
    chunks: int,
    progress: str | None,
    *,
    skip: int = 0,
    batched: bool | None = None,
) -> tuple[Any, Any]:
    """Apply `state, output = chunk(static, shared, state, feed(loop, i))` for each loop and i.

    Returns NumPy trees of the last states (loop, ...) and of the outputs (loop, chunk, ...),
    less the first `skip` chunks. `progress` labels a bar on standard error.

    An accelerator runs the loops `batched` under `vmap`. A CPU gives each its own thread, since
    XLA leaves small operations on one core.
    """
    if batched is None:
        batched = jax.default_backend() != "cpu"
    loops = range(len(states))
    bar = tqdm(
        total=len(loops) * chunks,
        desc=progress,
        disable=progress is None,
        file=sys.stderr,
        mininterval=0.2 if sys.stderr and sys.stderr.isatty() else 10.0,
        bar_format="{desc:<16}{percentage:4.0f}%|{bar:30}| {elapsed}<{remaining}",
    )
    stop = threading.Event()

    def advance(step: Any, state: Any, inputs: Callable[[int], Any], weight: int) -> Any:
        outputs = []
        for i in range(chunks):
            state, output = step(shared, state, inputs(i))
            output = jax.device_get(output)
            if i >= skip:
                outputs.append(output)
            bar.update(weight)
            if stop.is_set():
                return None
        return jax.device_get(state), stack(outputs, axis=int(batched))

    with bar:
        if batched:
            return advance(
                partial(_all_loops, chunk, static),
                stack(states),
                lambda i: stack([feed(loop, i) for loop in loops]),
                len(loops),
            )
        # NumPyro's handlers are not thread-safe, so the model is traced before threads start.
        states = jax.device_get(list(states))
        step = _one_loop.lower(chunk, static, shared, states[0], feed(0, 0)).compile()
        with ThreadPoolExecutor(min(len(loops), _cores())) as pool:
            try:
                jobs = [pool.submit(advance, step, states[k], partial(feed, k), 1) for k in loops]
                return stack([job.result() for job in jobs])
            finally:
                stop.set()


def stack(trees: Sequence[Any], axis: int = 0) -> Any:
    """Stack equal trees of arrays along a new axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves, axis), *trees)


def pick(tree: Any, index: Any) -> Any:
    """Index every array of a tree."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def raw_key(*path: int) -> np.ndarray:
    """A random key, as plain integers, for a seed and a place in the computation."""
    return np.random.SeedSequence([len(path), *path]).generate_state(2)


def as_key(raw: jax.Array | np.ndarray) -> jax.Array:
    return jax.random.wrap_key_data(jnp.asarray(raw), impl="threefry2x32")


@partial(jax.jit, static_argnums=(0, 1))
def _one_loop(chunk: Chunk, static: Hashable, shared: Any, state: Any, inputs: Any) -> Any:
    return chunk(static, shared, state, inputs)


@partial(jax.jit, static_argnums=(0, 1))
def _all_loops(chunk: Chunk, static: Hashable, shared: Any, states: Any, inputs: Any) -> Any:
    return jax.vmap(partial(chunk, static, shared))(states, inputs)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
