"""Run the posterior's chains, one from each sparse estimate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program
from pp_stonet.posterior.kernels import KERNELS
from pp_stonet.posterior.kernels.base import WHOLE, Batching, Kernel
from pp_stonet.posterior.start import chain_start
from pp_stonet.runtime.compiled import compiled, cores, threads_share_code
from pp_stonet.runtime.devices import shared_out
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.loops import Feed, Loops, compile_ahead, run_chunks
from pp_stonet.runtime.rows import (
    WEIGHT,
    Rows,
    Values,
    batches,
    count_rows,
    pad,
    padded_size,
    take,
    weighted_batches,
    weights_of,
    without_weights,
)
from pp_stonet.train.options import Options

_CHUNK_DRAWS = 10
_LEAST_WARMUP = 100
_SAMPLE = 3


class Chains(NamedTuple):
    """Arrays are (chain, draw, ...). `draws` are the global sites, unconstrained."""

    draws: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    sampler: str
    restarts: int
    failed: int  # the chains that failed again


@dataclass(frozen=True)
class _Static:
    program: Program
    kernel: Kernel
    warmup: int
    steps: int  # mini-batches for each draw


class _Data(NamedTuple):
    rows: Rows
    held: Array  # the rows that are not padding; or the observations that a batch stands for
    batching: Batching


def sample_chains(program: Program, rows: Rows, estimates: Rows, options: Options) -> Chains:
    """One chain from each sparse estimate, over the declared prior with every weight free.

    A chain that fails is run again from a sound chain's estimate.
    Raises FloatingPointError if one still is not finite.
    """
    static = _plan(program, count_rows(rows), options.draws, options.sampler)
    chains = np.arange(count_rows(estimates))
    observations = max(weights_of(rows).sum(), count_rows(rows))

    def run(starts: Sequence[int], attempt: int) -> tuple[Values, Values]:
        label = ("restarting" if attempt else "sampling") if options.progress else None
        firsts = [take(estimates, start) for start in starts]
        return _run(static, rows, firsts, options.draws, (options.seed, _SAMPLE, attempt), label)

    values, stats = run(list(chains), 0)
    failed = _failed(values, stats, observations)
    if failed.any():
        sources = chains[~failed] if not failed.all() else chains
        again = run(list(np.resize(sources, failed.sum())), 1)
        for old, new in zip(jax.tree.leaves((values, stats)), jax.tree.leaves(again), strict=True):
            old[failed] = new
        if not _finite(values, stats).all():
            raise FloatingPointError("a posterior chain stopped being finite, twice")
    counts = int(failed.sum()), int(_failed(values, stats, observations).sum())
    return Chains(jax.device_get(values), jax.device_get(stats), static.kernel.name, *counts)


def compile_chains(program: Program, rows: Rows, options: Options) -> None:
    """Begin to compile the loop of `sample_chains`, while the trainer does its work."""
    static = _plan(program, count_rows(rows), options.draws, options.sampler)
    # Several processes must compile in one order.
    if cores() == 1 or jax.process_count() > 1 or not threads_share_code():
        return
    data, feed = _data_and_feed(static, rows, (0,))
    start = {
        site.name: np.zeros((count_rows(rows),) * site.per_row + site.shape, jnp.result_type(float))
        for site in (*program.global_sites, *program.live_sites)
    }
    shapes = _first_state.jitted.eval_shape(static, data, start, raw_key(0))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    compile_ahead(Loops(_chunk, static, data, [state] * options.chains, feed))


def _plan(program: Program, count: int, draws: int, sampler: str) -> _Static:
    warmup = _CHUNK_DRAWS * math.ceil(max(draws, _LEAST_WARMUP) / _CHUNK_DRAWS)
    if sampler == "auto":
        sampler = next(name for name, kernel in KERNELS.items() if kernel.suits(program, count))
    kernel = KERNELS[sampler]
    if program.live_sites and kernel.batch_rows:
        raise ValueError(
            f"sampler={sampler!r} cannot draw row latents, and this model has "
            f"{[site.name for site in program.live_sites]}. Use sampler='auto'."
        )
    return _Static(program, kernel, warmup, kernel.steps(count))


def _data_and_feed(static: _Static, rows: Rows, seed: tuple[int, ...]) -> tuple[_Data, Feed]:
    program, count, batch = static.program, count_rows(rows), static.kernel.batch_rows
    size = count if program.live_sites else padded_size(count)
    if batch is None or count <= batch:
        return _Data(pad(rows, size), jnp.asarray(count, float), WHOLE), lambda *_: None
    # Rows are drawn by their weights: a heavy row that came seldom would give a huge gradient.
    weights, share = weights_of(rows), batch / count
    signal = 1 / (1 + (1 - share) * weights.sum() / batch)
    total, *batching = (jnp.asarray(x, float) for x in (weights.sum(), share, signal))
    draw, pool = (weighted_batches, weights) if WEIGHT in rows else (batches, np.arange(count))

    def feed(chain: int, chunk: int) -> np.ndarray:
        rng = np.random.default_rng(raw_key(*seed, chain, chunk))
        index = draw(rng, pool, _CHUNK_DRAWS * static.steps, batch)
        return index.reshape(_CHUNK_DRAWS, static.steps, batch)

    return _Data(pad(without_weights(rows), size), total, Batching(*batching)), feed


def _run(
    static: _Static,
    rows: Rows,
    estimates: Sequence[Mapping[str, np.ndarray]],
    draws: int,
    seed: tuple[int, ...],
    progress: str | None,
) -> tuple[Values, Values]:
    data, feed = _data_and_feed(static, rows, seed)
    states = []
    for chain, estimate in enumerate(estimates):
        key = raw_key(*seed, chain)
        start = chain_start(static.program, estimate, rows, np.random.default_rng(key))
        states.append(_first_state(static, data, start, key))
    skipped = static.warmup // _CHUNK_DRAWS
    chunks = skipped + math.ceil(draws / _CHUNK_DRAWS)
    _, found = run_chunks(Loops(_chunk, static, data, states, feed), chunks, progress, skip=skipped)
    return jax.tree.map(lambda x: x.reshape(len(x), -1, *x.shape[3:])[:, :draws], found)


def _kernel(static: _Static, data: _Data) -> MCMCKernel:
    def potential(z: Values, index: Array | None = None) -> Array:
        rows = data.rows if index is None else take(data.rows, index)
        run = static.program.run(z, shared_out(rows))
        weight = (
            jnp.arange(count_rows(rows)) < data.held if index is None else data.held / len(index)
        )
        return -(weight * run.log_rows).sum() - sum(run.log_prior.values())

    return static.kernel.build(potential, static.steps, data.batching)


@compiled(static=1)
def _first_state(static: _Static, data: _Data, start: Values, key: Array) -> Any:
    return _kernel(static, data).init(key, static.warmup, start, (), {})


def _chunk(static: _Static, data: _Data, state: Any, index: Array | None) -> tuple[Any, Any]:
    kernel = _kernel(static, data)
    kernel.init(state.rng_key, static.warmup, state.z, (), {})  # NUTS builds its step here

    def draw(state: Any, index: Array | None) -> tuple[Any, tuple[Values, Values]]:
        state = kernel.sample(state, (), {} if index is None else {"batches": index})
        stats = static.kernel.stats(state)
        return state, ({s.name: state.z[s.name] for s in static.program.global_sites}, stats)

    return jax.lax.scan(draw, state, index, length=_CHUNK_DRAWS)


def _finite(values: Values, stats: Values) -> np.ndarray:
    arrays = [stats["lp"], *values.values()]
    return np.all([np.isfinite(x).reshape(len(x), -1).all(axis=1) for x in arrays], axis=0)


def _failed(values: Values, stats: Values, count: float) -> np.ndarray:
    """Which chains are not finite, mostly diverged, hardly moved, or lie far below the best.

    Sound chains in different modes differ by much less than one nat a row.
    """
    finite = _finite(values, stats)
    stuck = np.mean(np.diff(stats["lp"], axis=1) == 0, axis=1) > 0.9
    level = np.where(finite, stats["lp"].mean(axis=1), -np.inf)
    size = sum(math.prod(value.shape[2:]) for value in values.values())
    low = level < level.max() - count - size / 2
    return ~finite | (np.mean(stats["diverging"], axis=1) > 0.5) | stuck | low
