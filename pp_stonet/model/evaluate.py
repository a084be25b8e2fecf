"""Evaluate a program at many draws on many rows, in chunks of bounded memory."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from pp_stonet.model.cells import SITE
from pp_stonet.model.distributions import is_categorical, offers, unmasked
from pp_stonet.model.latents import Integral, RowLatents, log_density
from pp_stonet.model.program import DRAW, Program, Run
from pp_stonet.runtime.compiled import accelerated, compiled, cores, threads_share_code
from pp_stonet.runtime.keys import as_key
from pp_stonet.runtime.rows import (
    CELL_DRAWS,
    EXTRAPOLATION,
    MARGINAL,
    ONWARD,
    POINT,
    POINTS,
    UNSHIFTED,
    WEIGHT,
    Rows,
    Values,
    chunks,
    count_rows,
    sample_of,
    take,
)

# Chunks are padded to one size, so that a row's result does not depend on how many came with it.
CHUNK_ROWS = 256
_LARGER_CHUNKS, _DRAWS_AT_ONCE = 8, 128  # on an accelerator
# For integrating a row's latents out, as `latents.py` does.
PAIRS, FEW_PAIRS, _LINES = 32, 4, 16
_SIMULATED = 128  # responses, for a mean that their distribution does not offer
_KEYS, _PLACE = "row keys", "place among the draws"
_MOST_AVERAGED = 2**16
_MOST_THREADS = 8  # each holds a chunk at every draw

# `draws` are unconstrained global sites, each (draw, ...).
OneRow = Callable[[Program, Values, Rows, Array], Any]


def over_chunks(
    evaluate: Callable[[Rows, Array], Any],
    rows: Rows,
    keys: np.ndarray,
    axis: int,
    size: int = CHUNK_ROWS,
) -> Any:
    """Call `evaluate(rows, keys)` on each chunk, and join the results along their row `axis`."""
    keyed, size = {**rows, _KEYS: keys}, size * (_LARGER_CHUNKS if accelerated() else 1)
    empty = count_rows(rows) == 0
    if empty:  # one made-up row gives the results their shape
        keyed = {name: np.zeros((1, *x.shape[1:]), x.dtype) for name, x in keyed.items()}

    def started(padded: tuple[dict[str, Array], int]) -> tuple[Any, int]:
        chunk, real = padded
        chunk_keys = chunk.pop(_KEYS)
        return evaluate(chunk, chunk_keys), real

    def finished(found: Any, real: int) -> Any:
        keep = partial(np.take, indices=np.arange(0 if empty else real), axis=axis)
        return jax.tree.map(keep, jax.device_get(found))

    def one(padded: tuple[dict[str, Array], int]) -> Any:
        return finished(*started(padded))

    # The first chunk goes alone, so that the threads find its code compiled.
    waiting = chunks(keyed, size)
    parts: list[Any] = []
    first = started(next(waiting))
    several = count_rows(keyed) > size and threads_share_code()
    threads = min(cores(), _MOST_THREADS) if several else 1
    with ThreadPoolExecutor(threads) as pool:
        done = pool.submit(finished, *first)
        while some := list(islice(waiting, 8 * threads)):
            parts += (pool.map if threads > 1 else map)(one, some)
    parts.insert(0, done.result())
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis), *parts)


def evaluate(
    fn: OneRow, program: Program, draws: Rows, rows: Rows, seed: int = 0, size: int = CHUNK_ROWS
) -> Any:
    """`fn(program, values, row, key)` for every draw and row: a tree of (draw, row, ...)."""
    on_device = jax.device_put(dict(draws))
    keys = row_keys(program, rows, seed, distinct=True)
    return over_chunks(partial(on_grid, fn, program, on_device), rows, keys, 1, size)


@compiled(static=2)
def on_grid(fn: OneRow, program: Program, draws: Rows, rows: Rows, keys: Array) -> Any:
    """`fn` at every draw and row of one chunk. Its `row` is a batch of one.

    `keys` has one for each row, or is a single key. Rows then share their random numbers, which
    is quicker, but gives them all the same simulation error.
    """

    def at_draw(values: Values) -> Any:
        def at_row(row: Rows, raw: Array) -> Any:
            key = jax.random.fold_in(as_key(raw), values[DRAW])
            return fn(program, values, jax.tree.map(lambda x: x[None], row), key)

        return jax.vmap(at_row, (0, 0 if keys.ndim == 2 else None))(dict(rows), keys)

    return map_draws(at_draw, numbered(draws))


def numbered(draws: Rows) -> Values:
    """The draws with their positions, so that any subset of them gives the results that all do."""
    numbers = np.arange(count := count_rows(draws), dtype=np.int32)
    return {DRAW: numbers, _PLACE: ((numbers + 0.5) / count).astype(np.float32), **draws}


def with_settings(draws: Rows, settings: Rows) -> Values:
    """The draws with the same further entries in each, which compiled code takes as data."""
    count = count_rows(draws)
    return {**draws, **{k: np.broadcast_to(x, (count, *x.shape)) for k, x in settings.items()}}


def map_draws(fn: Callable[[Any], Any], draws: Any, chunks: int = 1) -> Any:
    """`fn` at each draw: one at a time on a CPU, in batches on an accelerator.

    The batches are smaller if `fn` needs the memory of several `chunks` of rows.
    """
    size = max(_DRAWS_AT_ONCE // chunks, 1)
    return jax.lax.map(fn, draws, batch_size=size if accelerated() else None)


def row_keys(program: Program, rows: Rows, seed: int, *, distinct: bool) -> np.ndarray:
    """A random key (row, 2) made from each row's inputs, and so not from its position.

    With `distinct`, the repeats of one row get different keys, as joint draws need.
    """
    rng = np.random.default_rng(seed)
    count = count_rows(rows)
    digest = np.full(count, rng.integers(2**63), np.uint64)
    for name in sorted(rows.keys() - {program.target, WEIGHT, EXTRAPOLATION, ONWARD}):
        value = np.asarray(rows[name], np.float32)
        words = value.reshape(count, int(np.prod(value.shape[1:]))).view(np.uint32)
        digest += words @ rng.integers(2**64, size=words.shape[1], dtype=np.uint64)
    if distinct:
        order = np.argsort(digest, kind="stable")
        repeat = np.arange(count) - np.searchsorted(digest[order], digest[order])
        digest[order] += repeat.astype(np.uint64)
    return digest.view(np.uint32).reshape(count, 2)


def run_row(program: Program, values: Values, row: Rows, key: Array) -> Run:
    """Run the model on one row, with its latents drawn from their prior."""
    return program.run(values, row, key=key, draw=program.live_sites)


def response(program: Program, values: Values, row: Rows, key: Array) -> Distribution:
    """The response's distribution, given one draw of the row's latents."""
    return unmasked(run_row(program, values, row, key).response)


def response_shape(program: Program, values: Rows, rows: Rows) -> Distribution:
    """The response's distribution at one row, with shapes in place of its numbers."""
    row = take(rows, slice(1))
    return jax.eval_shape(partial(response, program), values, row, jax.random.key(0))


def observation(program: Program, values: Values, row: Rows, key: Array) -> Array:
    """A new response."""
    latent_key, own_key = jax.random.split(key)
    return response(program, values, row, latent_key).sample(own_key)[0]


def mean(
    program: Program,
    values: Values,
    row: Rows,
    key: Array,
    run: Run | None = None,
    pairs: int = PAIRS,
) -> Array:
    """E[y | x], or the probability of each class, over `pairs` of draws of any latents.

    Here and below, a `run` of the row spares a pass through the model where it has no latents.
    """
    return each(mean_given, program, values, row, key, run, pairs).mean(axis=0)


def each(
    given: Callable[[Run, Array], Any],
    program: Program,
    values: Values,
    row: Rows,
    key: Array,
    run: Run | None = None,
    pairs: int = PAIRS,
) -> Any:
    """`given(run, key)` at equally likely values of all that a row's mean is over.

    Those are its latents and any population of groups. They lie along a new first axis.
    """
    if CELL_DRAWS in row:
        own = row[CELL_DRAWS][:, (values[_PLACE] * row[CELL_DRAWS].shape[1]).astype(int)]
        values, row = values | {SITE: own}, {k: x for k, x in row.items() if k != CELL_DRAWS}
    if MARGINAL in row and POINT not in row:

        def at(point: Array) -> Any:
            own = jax.random.fold_in(key, point[0]) if program.live_sites else key
            return each(given, program, values, {**row, POINT: point}, own, pairs=1)

        return jax.tree.map(
            lambda x: jax.lax.collapse(x, 0, 2), jax.vmap(at)(jnp.arange(POINTS)[:, None])
        )
    if all(site.name in values for site in program.live_sites):
        found = given(run or program.run(values, row, key=key), key)
        return jax.tree.map(lambda x: jnp.asarray(x)[None], found)
    return RowLatents(program, values, row, key, pairs).each(given)


def unshifted(row: Rows) -> Rows:
    """The row, for an average over groups of something that does not grow as exp(effects)."""
    return {**row, UNSHIFTED: row[MARGINAL]} if MARGINAL in row else row


@dataclass(frozen=True)
class Rough:
    """A function like `mean` from few draws of the latents, for an average over rows or draws."""

    at_row: Callable[..., Array]

    def __call__(self, program: Program, values: Values, row: Rows, key: Array) -> Array:
        return self.at_row(program, values, row, key, pairs=FEW_PAIRS)


rough_mean = Rough(mean)


def mean_given(run: Run, key: Array) -> Array:
    """The mean at one value of the latents."""
    fn = unmasked(run.response)
    if is_categorical(fn):
        return fn.probs[0]
    return fn.mean[0] if offers(fn, "mean") else fn.sample(key, (_SIMULATED,)).mean(0)[0]


def log_likelihood(
    program: Program, values: Values, row: Rows, key: Array, run: Run | None = None
) -> Array:
    """log p(y | x) with the row's latents integrated out, and without any temperature or weight."""
    return with_error(program, values, row, key, run).log_likelihood


def with_error(
    program: Program,
    values: Values,
    row: Rows,
    key: Array,
    run: Run | None = None,
) -> Integral:
    """The same, and its Monte Carlo error."""
    if program.live_sites:
        return RowLatents(program, values, row, key, lines=_LINES).integral()
    found = log_density(run or run_row(program, values, row, key), row[program.target])
    return Integral(found, jnp.zeros_like(found))


@dataclass(frozen=True)
class SiteValue:
    """A function like those above, for the value of a named site that has a row axis."""

    name: str

    def __call__(self, program: Program, values: Values, row: Rows, key: Array) -> Array:
        return self.given(run_row(program, values, row, key), key)

    def given(self, run: Run, _: Array) -> Array:
        return run.values[self.name][0]


@dataclass(frozen=True)
class OfResponse:
    """Likewise, for a parameter of the response's distribution, averaged over any latents."""

    value: Callable[[Distribution], Array]

    def __call__(self, program: Program, values: Values, row: Rows, key: Array) -> Array:
        own = {name: x for name, x in row.items() if name != MARGINAL}
        return each(self.given, program, values, own, key).mean(axis=0)

    def given(self, run: Run, _: Array) -> Array:
        fn = unmasked(run.response)
        return jnp.broadcast_to(self.value(fn), fn.shape())[0]


@compiled(static=1, brief=True)
def output_layers(program: Program, draws: Rows, row: Rows) -> tuple[Array, Array]:
    """The weights and the bias of the first block's last layer, at each draw."""

    def at_draw(values: Values) -> tuple[Array, Array]:
        layer = program.run(values, row).passes[program.blocks[0].name].layers[-1]
        return layer.weight, layer.bias

    return map_draws(at_draw, dict(draws))


def summaries(
    program: Program, draws: Rows, rows: Rows, *, average_blocks: bool
) -> tuple[Values, Values]:
    """At each draw: the constrained sites outside the blocks, and the deterministic ones.

    With `average_blocks`, also each block's outputs (draw, output), averaged over the rows.
    """
    if average_blocks and program.blocks:
        some, share = sample_of(rows, _MOST_AVERAGED)
    else:
        some, share = take(rows, slice(1)), None
    values, means = jax.device_get(_summaries(program, dict(draws), some, share))
    return values, {name: mean.astype(float) for name, mean in means.items()}


@compiled(static=1)
def _summaries(program: Program, draws: Rows, rows: Rows, share: Any) -> tuple[Values, Values]:
    of_blocks = ("weight", "bias", "scale", "effect")
    names = *(x.name for x in program.global_sites if x.role not in of_blocks), *program.derived
    own = tuple(site for site in program.own_row_sites if not site.held)

    def at_draw(values: Values) -> tuple[Values, Values]:
        run = program.run(values, rows, draw=own)
        passes = {} if share is None else run.passes
        means = {name: share @ called.layers[-1].value for name, called in passes.items()}
        return {name: run.values[name] for name in names}, means

    return map_draws(at_draw, draws)
