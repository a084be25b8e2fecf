"""Run the posterior's chains, from the trainer's estimates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from pp_stonet.model.program import Program, Site
from pp_stonet.posterior.diagnostics import superchains
from pp_stonet.posterior.frequencies import written_out
from pp_stonet.posterior.held_out import CHECKED_SHARE, HeldOut, rows_to_hold_out
from pp_stonet.posterior.kernels import KERNELS
from pp_stonet.posterior.kernels.base import Kernel, Target
from pp_stonet.posterior.start import chain_start, with_row_latents
from pp_stonet.runtime.compiled import compiled, cores, threads_share_code, with_numbers_apart
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.loops import Loops, compile_ahead, run_chunks
from pp_stonet.runtime.rows import (
    Rows,
    Values,
    count_rows,
    pad,
    padded_size,
    take,
    weights_of,
    without_weights,
)
from pp_stonet.train.options import Options

_CHUNK_DRAWS = 10
_LATENTS_A_DRAW = 7000  # values that are kept, on average: 34 MB in 1,200 draws
LEAST_WARMUP = 100
_BRIEF_WARMUP, _BRIEF_DRAWS = 60, 40  # for each hidden layer
_SAMPLE, _GO_ON, _BRIEF = 3, 8, 9


class Chains(NamedTuple):
    """Arrays are (chain, draw, ...). `draws` are the global sites, unconstrained."""

    draws: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    sampler: str
    restarts: int
    failed: int  # the chains that failed again
    warmup: int
    state: dict[str, np.ndarray]  # (chain, ...): the arrays of the kernel's last state, if known
    held_out: HeldOut | None = None
    latents: dict[str, np.ndarray] = {}  # constrained, at evenly spaced draws
    reach: int = 0  # once only spare rounds are left, the draws in each chain at their end


@dataclass(frozen=True)
class _Static:
    program: Program
    kernel: Kernel
    warmup: int | None  # None if the kernel's state holds it, so that all lengths share code
    steps: int  # gradients for each draw
    batch: int | None


class _Data(NamedTuple):
    rows: Rows
    weight: Array  # as in `Target`


def sample_chains(
    program: Program, rows: Rows, estimates: Rows, options: Options
) -> Iterator[Chains]:
    """One chain from each estimate, over the declared prior with every weight free.

    It yields the chains so far after each round, and runs the next only if asked. A number of
    `draws` is one round. A chain that fails in the first is run again from a sound one's estimate.
    Raises FloatingPointError if one still is not finite.
    """
    given, rows = rows, written_out(program, rows)
    static, warmup, (draws, *later) = _plan(program, count_rows(rows), options)
    numbers, afresh = np.arange(count_rows(estimates)), static.kernel.starts_afresh(program)
    held = rows_to_hold_out(rows, program.target, options.seed) if static.batch else None
    data, size = _data(static, rows), len(numbers) // superchains(len(numbers))

    def run(starts: Sequence[int], attempt: int) -> tuple[Values, ...]:
        label = ("restarting" if attempt else "sampling") if options.progress else None
        seed = options.seed, _SAMPLE, attempt
        states = []
        for chain, start in enumerate(starts):
            key = raw_key(*seed, chain)
            if attempt or chain % size == 0:
                rng = np.random.default_rng(key)
                z = chain_start(program, take(estimates, start), rows, rng, afresh)
            states.append(_first_state(static, data, z, key, warmup))
        if held is None:
            return *_run(_loops(static, data, states), warmup, draws, label)[:4], {}
        checked = _CHUNK_DRAWS * round(CHECKED_SHARE * warmup / _CHUNK_DRAWS)
        work = _loops(static, _data(static, rows, held), states)
        early, *_, last = _run(work, warmup - checked, checked, label and "warming up")
        states = [jax.tree.map(itemgetter(chain), last) for chain in range(len(states))]
        return *_run(_loops(static, data, states), 0, draws, label)[:4], early

    values, stats, latents, state, early = found = run(list(numbers // size), 0)
    failed = _failed(program, values, stats, rows)
    if failed.any():
        sources = numbers[~failed] if not failed.all() else numbers
        again = run(list(np.resize(sources, failed.sum())), 1)
        for old, new in zip(jax.tree.leaves(found), jax.tree.leaves(again), strict=True):
            old[failed] = new
        if not _finite(values, stats).all():
            raise FloatingPointError("a posterior chain stopped being finite, twice")
    counts = int(failed.sum()), int(_failed(program, values, stats, rows).sum())
    latents = _of_first(latents, given)
    chains = Chains(values, stats, static.kernel.name, *counts, warmup, state, None, latents)
    yield chains if held is None else chains._replace(held_out=HeldOut(held, early))
    spare = static.kernel.spare_rounds(program, count_rows(rows)) if later else ()
    reach = draws + sum(later) + sum(spare)
    for number, draws in enumerate([*later, *spare], 1):
        chains = extend_chains(program, given, chains, draws, options.seed, options.progress)
        yield chains._replace(reach=reach) if number >= len(later) else chains


def extend_chains(
    program: Program, rows: Rows, chains: Chains, draws: int, seed: int, progress: bool
) -> Chains:
    """The chains with more draws. If their state is unknown, they warm up from their last draws."""
    given, rows = rows, written_out(program, rows)
    kernel, (count, done) = KERNELS[chains.sampler], chains.stats["lp"].shape
    static = _static(program, kernel, chains.warmup, count_rows(rows))
    data = _data(static, rows)
    shapes = _state_shapes(static, data, count_rows(rows))
    wanted = {name: (count, *x.shape) for name, x in _by_name(shapes).items()}
    known, states = wanted == {name: x.shape for name, x in chains.state.items()}, []
    for chain in range(count):
        if known:
            states.append(_from_names(shapes, take(chains.state, chain)))
        else:
            key = raw_key(seed, _GO_ON, done, chain)
            last = {name: x[chain, -1] for name, x in chains.draws.items()}
            z = with_row_latents(program, last, rows, np.random.default_rng(key))
            states.append(_first_state(static, data, z, key, chains.warmup))
    work, label = _loops(static, data, states), "more draws" if progress else None
    *more, latents, state, _ = _run(work, 0 if known else chains.warmup, draws, label)
    values, stats = jax.tree.map(lambda *x: np.hstack(x), [chains.draws, chains.stats], more)
    if not _finite(values, stats).all():
        raise FloatingPointError("a posterior chain stopped being finite")
    failed = int(_failed(program, values, stats, rows).sum())
    latents = _of_first(latents, given)
    latents |= {name: np.hstack([x, latents[name]]) for name, x in chains.latents.items()}
    return chains._replace(draws=values, stats=stats, failed=failed, state=state, latents=latents)


def brief_chains(
    program: Program,
    rows: Rows,
    starts: Sequence[Values],
    pools: Sequence[np.ndarray],
    label: str | None = None,
) -> Values:
    """Draws (pool, draw, ...) of a short exact chain on each pool of rows, from its start."""
    depth = max([1, *(block.depth for block in program.blocks)])
    warmup, draws = _BRIEF_WARMUP * depth, _BRIEF_DRAWS * depth
    static = _static(program, KERNELS["hmc"], warmup, count_rows(rows))
    data, states = _data(static, rows), []
    weights = [np.isin(np.arange(len(data.weight)), x).astype(data.weight.dtype) for x in pools]
    for chain, (z, weight) in enumerate(zip(starts, weights, strict=True)):
        own = data._replace(weight=jnp.asarray(weight))
        states.append(_first_state(static, own, z, raw_key(0, _BRIEF, chain), warmup))
    return _run(_loops(static, data, states, weights), warmup, draws, label)[0]


def compile_chains(program: Program, rows: Rows, options: Options) -> None:
    """Begin to compile the loop of `sample_chains`, while the trainer does its work."""
    rows = written_out(program, rows)
    static, *_ = _plan(program, count_rows(rows), options)
    # Several processes must compile in one order.
    if cores() == 1 or jax.process_count() > 1 or not threads_share_code():
        return
    data = _data(static, rows)
    shapes = _state_shapes(static, data, count_rows(rows))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    compile_ahead(_loops(static, data, [state] * options.chains))


def kernel_for(program: Program, count: int, options: Options) -> Kernel:
    """The kernel that `options.sampler` means for a model of so many rows."""
    sampler = options.sampler
    if sampler == "auto":
        sampler = next(name for name in options.kernels if KERNELS[name].suits(program, count))
    kernel = KERNELS[sampler]
    if program.live_sites and not kernel.row_latents:
        raise ValueError(
            f"sampler={sampler!r} cannot draw row latents, and this model has "
            f"{[site.name for site in program.live_sites]}. Use sampler='auto'."
        )
    return kernel


def _plan(program: Program, count: int, options: Options) -> tuple[_Static, int, tuple[int, ...]]:
    """What the loop is compiled for, the length of warm-up, and the draws in each round."""
    kernel = kernel_for(program, count, options)
    if isinstance(options.draws, str):
        rounds = kernel.rounds(program, count)
        warmup = rounds[0] * kernel.warmup_rounds(program)
    else:
        rounds, warmup = (options.draws,), options.draws
    warmup = _CHUNK_DRAWS * math.ceil(max(warmup, LEAST_WARMUP) / _CHUNK_DRAWS)
    return _static(program, kernel, warmup, count), warmup, rounds


def _static(program: Program, kernel: Kernel, warmup: int, count: int) -> _Static:
    fixed = None if kernel.warmup_in_state else warmup
    return _Static(program, kernel, fixed, kernel.steps(program, count), kernel.batch(count))


def _data(static: _Static, rows: Rows, held_out: np.ndarray | None = None) -> _Data:
    """`held_out` rows are never drawn, and the others then stand for the whole table."""
    program, count = static.program, count_rows(rows)
    size = count if program.live_sites else padded_size(count)
    if static.batch is None:
        return _Data(pad(rows, size), jnp.asarray(np.arange(size) < count, float))
    # Rows are drawn by their weights: a heavy row that came seldom would give a huge gradient.
    weights = np.pad(weights_of(rows), (0, size - count))
    total = weights.sum()
    if held_out is not None:
        weights[held_out] = 0
    ends = np.cumsum(weights) * total / weights.sum()
    return _Data(pad(without_weights(rows), size), jnp.asarray(ends, float))


def _loops(static: _Static, data: _Data, states: Sequence[Any], weights: Any = None) -> Loops:
    """`weights` (chain, row) stand in for the data's."""
    shared = np.asarray(data.weight) if static.batch is None else None

    def feed(chain: int, _: int) -> Any:
        return shared if weights is None else weights[chain]

    return Loops(_chunk, static, data, states, feed, static.kernel.is_brief(static.program))


def _run(work: Loops, warmup: int, draws: int, label: str | None) -> tuple[Any, ...]:
    """Draws, statistics and latents (chain, draw, ...), and the last states, by name and whole."""
    skipped = warmup // _CHUNK_DRAWS
    last, found = run_chunks(work, skipped + math.ceil(draws / _CHUNK_DRAWS), label, skip=skipped)
    found = jax.tree.map(lambda x: x.reshape(len(x), -1, *x.shape[3:])[:, :draws], found)
    return *found, {name: np.array(x) for name, x in _by_name(last).items()}, last


def _state_shapes(static: _Static, data: _Data, count: int) -> Any:
    start = {
        site.name: np.zeros((count,) * site.per_row + site.shape, jnp.result_type(float))
        for site in (*static.program.global_sites, *static.program.live_sites)
    }
    arguments = with_numbers_apart(1, (static, data, start, raw_key(0), LEAST_WARMUP))
    return _first_state.code(*arguments).out_info


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _by_name(state: Any) -> Values:
    return {_name(path): x for path, x in jax.tree.leaves_with_path(state)}


def _from_names(shapes: Any, arrays: Values) -> Any:
    return jax.tree.map_with_path(lambda path, x: np.asarray(arrays[_name(path)], x.dtype), shapes)


def _kernel(static: _Static, data: _Data) -> MCMCKernel:
    return static.kernel.build(
        Target(static.program, data.rows, data.weight, static.steps, static.batch)
    )


@compiled(static=1, brief=True)
def _first_state(static: _Static, data: _Data, start: Values, key: Array, warmup: int) -> Any:
    return _kernel(static, data).init(key, static.warmup or warmup, start, (), {})


def _chunk(static: _Static, data: _Data, state: Any, weight: Array | None) -> tuple[Any, Any]:
    kernel = _kernel(static, data if weight is None else data._replace(weight=weight))
    if static.warmup:  # NUTS builds its step here
        kernel.init(state.rng_key, static.warmup, state.z, (), {})

    program, (kept, stride) = static.program, _kept_latents(static.program, len(data.weight))

    def draw(state: Any, _: None) -> tuple[Any, tuple[Values, ...]]:
        state = kernel.sample(state, (), {})
        values = program.run(state.z, data.rows).values if kept else {}
        shared = {site.name: state.z[site.name] for site in program.global_sites}
        return state, (shared, static.kernel.stats(state), {name: values[name] for name in kept})

    state, (*found, latents) = jax.lax.scan(draw, state, length=_CHUNK_DRAWS)
    return state, (*found, take(latents, slice(stride - 1, None, stride)))


def _of_first(latents: Values, rows: Rows) -> Values:
    """Of a row that was written out, the first copy's latents stand for all."""
    return {name: x[:, :, : count_rows(rows)] for name, x in latents.items()}


def _kept_latents(program: Program, count: int) -> tuple[list[str], int]:
    """The sites, and the draws from one that is kept to the next. Wide layers may not fit."""

    def size(sites: Sequence[Site]) -> int:
        return count * sum(math.prod(site.shape) for site in sites)

    fits = size(program.live_sites) <= 2 * _CHUNK_DRAWS * _LATENTS_A_DRAW
    sites = program.live_sites if fits else program.own_row_sites
    stride = next((k for k in (1, 2, 5) if size(sites) <= k * _LATENTS_A_DRAW), _CHUNK_DRAWS)
    return [site.name for site in sites], stride


def _finite(values: Values, stats: Values) -> np.ndarray:
    arrays = [stats["lp"], *values.values()]
    return np.all([np.isfinite(x).reshape(len(x), -1).all(axis=1) for x in arrays], axis=0)


def _failed(program: Program, values: Values, stats: Values, rows: Rows) -> np.ndarray:
    """Which chains are not finite, mostly diverged, hardly moved, or lie far below the best.

    Sound chains in different modes differ by much less than one nat a row, but for row latents.
    """
    finite, count = _finite(values, stats), max(weights_of(rows).sum(), count_rows(rows))
    stuck = np.mean(np.diff(stats["lp"], axis=1) == 0, axis=1) > 0.9
    level = np.where(finite, stats["lp"].mean(axis=1), -np.inf)
    size = sum(math.prod(value.shape[2:]) for value in values.values())
    low = (level < level.max() - count - size / 2) & (not program.live_sites)
    return ~finite | (np.mean(stats["diverging"], axis=1) > 0.5) | stuck | low
