"""Run several independent loops (starts, folds, chains) in compiled chunks."""

import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from pp_stonet.runtime import devices
from pp_stonet.runtime.checkpoint import Loop, next_stem
from pp_stonet.runtime.compiled import accelerated, compiled, cores, with_numbers_apart
from pp_stonet.runtime.kept_code import Code

Chunk = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
Feed = Callable[[int, int], Any]


class Loops(NamedTuple):
    """`state, output = chunk(static, shared, state, feed(loop, i))`, for each loop and chunk i."""

    chunk: Chunk
    static: Hashable
    shared: Any
    states: Sequence[Any]
    feed: Feed
    brief: bool = False  # whether they would take longer to compile than to run


class _Lowered(NamedTuple):
    """Loops that are ready to compile. Batched ones are a single loop of stacked states."""

    code: Code
    shared: Any
    firsts: list[Any]
    feeds: list[Callable[[int], Any]]
    batched: bool


def run_chunks(
    work: Loops, chunks: int, progress: str | None, *, skip: int = 0, batched: bool | None = None
) -> tuple[Any, Any]:
    """Advance each loop by `chunks` chunks.

    Returns NumPy trees of the last states (loop, ...) and of the outputs (loop, chunk, ...),
    less the first `skip` chunks. `progress` labels a bar on standard error.

    An accelerator runs the loops `batched` under `vmap`. A CPU gives each its own thread, since
    XLA leaves small operations on one core. On several devices the batch is sharded.

    Within `checkpointing`, the loops are saved as they go and resume from what was saved. So
    `feed` must depend on its arguments alone.
    """
    count = len(work.states)
    code, shared, firsts, feeds, batched = _lower(work, batched)
    stem = next_stem(lambda: (chunks, skip, batched, shared, firsts, [one(0) for one in feeds]))
    loops = [Loop(stem, k, first, code.out_info, skip) for k, first in enumerate(firsts)]
    weight = count if batched else 1
    bar = progress_bar(progress, count * chunks, weight * sum(loop.done for loop in loops))
    stop, x64 = threading.Event(), jax.enable_x64.value

    def advance(step: Any, loop: Loop, inputs: Callable[[int], Any]) -> None:
        try:
            while loop.done < chunks and not stop.is_set():
                with jax.enable_x64(x64):  # a thread lacks its parent's setting
                    state, output = step(shared, loop.state, inputs(loop.done))
                loop.record(state, jax.device_get(output))
                bar.update(weight)
        finally:
            loop.save()

    with bar:
        step = code.executable() if any(loop.done < chunks for loop in loops) else None
        if batched:
            advance(step, loops[0], feeds[0])
            return jax.device_get(loops[0].state), stack(loops[0].outputs, axis=1)
        # LAPACK's own threads spin between its small calls, and would take the loops' cores.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(count, cores())) as pool:
            try:
                jobs = [
                    pool.submit(advance, step, *pair) for pair in zip(loops, feeds, strict=True)
                ]
                for job in jobs:
                    job.result()
            finally:
                stop.set()
    return stack([(jax.device_get(loop.state), stack(loop.outputs)) for loop in loops])


def compile_ahead(work: Loops) -> None:
    """Compile on another core what `run_chunks` will need for arguments of these shapes."""
    pool = ThreadPoolExecutor(1)
    pool.submit(_lower(work).code.executable)
    pool.shutdown(wait=False)


def _lower(work: Loops, batched: bool | None = None) -> _Lowered:
    """Trace the model. NumPyro's handlers are not thread-safe, so this comes before any thread."""
    chunk, static, shared, states, feed, brief = work
    chunk, static, shared = with_numbers_apart(2, (chunk, static, shared))
    count, mesh = len(states), devices.mesh_for(len(states))
    if batched is None or mesh is not None:
        batched = mesh is not None or accelerated()
    function = _all_loops if batched else _one_loop
    if mesh is not None:
        devices.require_same_work((shared, [feed(k, 0) for k in range(count)]))
        function, shared = devices.sharded_loops(mesh), devices.everywhere(shared, mesh)
    feeds: list[Callable[[int], Any]]
    if batched:
        firsts, feeds = [stack(states)], [lambda i: stack([feed(k, i) for k in range(count)])]
    else:
        firsts, feeds = jax.device_get(list(states)), [partial(feed, k) for k in range(count)]
    code = function.code(chunk, static, shared, firsts[0], feeds[0](0), brief=brief)
    return _Lowered(code, shared, firsts, feeds, batched)


def progress_bar(label: str | None, total: int, done: int = 0) -> tqdm:
    """A bar on standard error, or none without a label."""
    interval = 0.2 if sys.stderr and sys.stderr.isatty() else 10.0
    layout = "{desc:<16}{percentage:4.0f}%|{bar:30}| {elapsed}<{remaining}"
    return tqdm(
        None, label, total, initial=done, disable=not label, mininterval=interval, bar_format=layout
    )


def stack(trees: Sequence[Any], axis: int = 0) -> Any:
    """Stack equal trees of arrays along a new axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves, axis), *trees)


@compiled(static=2)
def _one_loop(chunk: Chunk, static: Hashable, shared: Any, state: Any, inputs: Any) -> Any:
    return chunk(static, shared, state, inputs)


@compiled(static=2)
def _all_loops(chunk: Chunk, static: Hashable, shared: Any, states: Any, inputs: Any) -> Any:
    return jax.vmap(partial(chunk, static, shared))(states, inputs)
