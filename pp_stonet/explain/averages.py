"""Draws of a measure in several versions of some rows: in each row, or averaged within groups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy import sparse, special

from pp_stonet.encoding.outputs import in_units
from pp_stonet.explain.blocks import smoothed
from pp_stonet.explain.measures import Measure
from pp_stonet.explain.survival import NODES
from pp_stonet.model import evaluate
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import TRIALS, Rows, Values, count_rows, evenly, take
from pp_stonet.spec.fitted_model import FittedModel

# From arrays (version, draw, row or group, ...) to the results (draw, result, ...).
Combine = Callable[[np.ndarray], np.ndarray]

_BLOCK_CELLS = 2**22  # draws times rows, in memory at once
_MANY_ROWS = 50  # in an average, which then needs few draws of their latents
_MOST_NODES, _QUADRATURE_ERROR = 1024, 3e-4
# For `on_average`: the most work that is always done in full, about a second's; the draws that see
# every row; the least subset; and its error in a draw, over the posterior's standard deviation.
_ALWAYS_WHOLE, _REFERENCE_DRAWS, _LEAST_SUBSET, _SUBSET_ERROR = 2**26, 24, 64, 0.15
# The parameters that double a row's work, and the factor by which an integral multiplies it.
_PARAMETERS_A_UNIT, _AN_INTEGRAL = 200, 8
_BATCH_ROWS, _MOST_DRAWS, _ROUNDING = 1024, 1200, 1e-6
SKETCH_DRAWS, SKETCH_ROWS = 16 * _REFERENCE_DRAWS, 5000


class Comparison(NamedTuple):
    """Versions of some rows. A measure is divided by `run`, if they are for a slope."""

    rows: Values  # as they were
    versions: Sequence[Callable[[np.ndarray], Values]]  # each makes the rows with these numbers
    run: np.ndarray | None = None

    @property
    def usable(self) -> np.ndarray:
        return np.ones(count_rows(self.rows), bool) if self.run is None else self.run > 0

    @property
    def per_run(self) -> np.ndarray:
        run = np.ones(count_rows(self.rows)) if self.run is None else self.run
        return 1 / np.where(run > 0, run, np.inf)


def each_row(
    fitted: FittedModel, draws: Rows, comparison: Comparison, measure: Measure, combine: Combine
) -> Iterator[np.ndarray]:
    """The results (draw, result, ...) of one block of rows after another."""
    at = _Evaluator(fitted, draws, comparison, measure)
    cells = count_rows(draws) * len(comparison.versions)
    for block in _blocks(np.arange(count_rows(comparison.rows)), cells):
        found = np.array([at(version(block), block) for version in comparison.versions])
        per_run = comparison.per_run[block].reshape(-1, *[1] * (found.ndim - 3))
        yield combine(in_units(found, measure.units) * per_run)


def on_average(
    fitted: FittedModel,
    draws: Rows,
    comparison: Comparison,
    measure: Measure,
    combine: Combine,
    members: Any,
    *,
    exact: bool = True,
    apart: bool = False,
    sketch: bool = False,
) -> np.ndarray:
    """The results (draw, result, ...) of the averages. `members` (group, row) weigh the rows.

    Unless it must be `exact`, a large job averages over all rows at a few draws only. Those show
    how small a random subset of the rows gives nearly the same results, once their mean and spread
    are corrected. Up to 1,200 draws see that subset, and take its correction. If the versions are
    kept `apart`, and never compared, each has a subset of the size that it needs.

    A `sketch` takes that route for any job, with at most `SKETCH_DRAWS` draws. It averages over at
    most `SKETCH_ROWS` random rows. All sketches of one measure share their compiled code.
    """
    weights = comparison.usable * comparison.rows.get(TRIALS, 1)
    members = sparse.csr_array(members * weights[None])
    members.eliminate_zeros()
    if sketch:
        draws = take(draws, evenly(count_rows(draws), SKETCH_DRAWS))
        if members.nnz > SKETCH_ROWS:
            members = next(_subsets(members, fitted.seed, SKETCH_ROWS // members.shape[0], 1))
    rough = bool(fitted.program.live_sites) and np.diff(members.indptr).min() >= _MANY_ROWS
    count = len(comparison.versions)
    work = count_rows(draws) * members.nnz * count * _work_a_row(fitted, measure)
    subsets = []
    if sketch or not (exact or work <= _ALWAYS_WHOLE):
        subsets = list(_subsets(members, fitted.seed, _LEAST_SUBSET // members.shape[0], 0.5))
    if in_batches := sketch or bool(subsets):
        draws = take(draws, evenly(count_rows(draws), _MOST_DRAWS))
    at = _Evaluator(fitted, draws, comparison, measure, rough=rough, in_batches=in_batches)
    if not subsets:
        return combine(at.averages([members] * count))
    choices = [*subsets, members]
    stacked = at.averages([sparse.csr_array(sparse.vstack(choices))] * count, reference=True)
    parts = np.array(np.split(stacked, len(choices), axis=2))
    if not apart:
        k = _least_enough(results := [combine(part) for part in parts])
        return _corrected(combine(at.averages([choices[k]] * count)), results[k], results[-1])
    chosen = [_least_enough(own) for own in parts.swapaxes(0, 1)]
    found = at.averages([choices[k] for k in chosen])
    corrected = [_corrected(found[j], parts[k, j], parts[-1, j]) for j, k in enumerate(chosen)]
    return combine(np.array(corrected))


class _Piece(NamedTuple):
    """Some rows of one version, with their numbers and their weights (group, row)."""

    version: int
    rows: Values
    numbers: np.ndarray
    shares: Any


class _Evaluator:
    """A measure at the draws. In batches, the first is spread over them, and all share code."""

    def __init__(
        self,
        fitted: FittedModel,
        draws: Rows,
        comparison: Comparison,
        measure: Measure,
        *,
        rough: bool = False,
        in_batches: bool = False,
    ) -> None:
        self.fitted, self.comparison, self.units = fitted, comparison, measure.units
        self.at_row = evaluate.Rough(measure.at_row) if rough else measure.at_row
        self.count, self.size = count_rows(draws), evaluate.CHUNK_ROWS
        self.order = np.arange(self.count)[None]
        self._earlier: list[Values] = []  # later rows take their entries, and so share their code
        if in_batches:
            first = evenly(self.count, _REFERENCE_DRAWS)
            order = np.append(first, np.setdiff1d(self.order, first))
            self.order = np.resize(order, (-(-self.count // len(first)), len(first)))
            self.size = _BATCH_ROWS if np.size(measure.time) == 1 else self.size
        if comparison.run is not None:
            draws = smoothed(fitted.description, draws)
        draws = evaluate.numbered(evaluate.with_settings(draws, measure.settings))
        self.batches = jax.device_put([take(draws, own) for own in self.order])
        if NODES in measure.settings:
            self._refine(int(measure.settings[NODES]))

    def __call__(self, rows: Values, numbers: np.ndarray, reference: bool = False) -> np.ndarray:
        """(draw, row, ...) on the model's scale. A count of successes is for one trial."""
        if TRIALS in rows:
            rows = rows | {TRIALS: np.ones_like(rows[TRIALS])}
        at = partial(evaluate.on_grid, self.at_row, self.fitted.program)
        places = np.unique(self.order, return_index=True)[1]

        def at_chunk(chunk: Rows, keys: Array) -> Any:
            if reference or len(self.batches) == 1:
                return at(self.batches[0], chunk, keys)
            return np.concatenate([at(batch, chunk, keys) for batch in self.batches])[places]

        # A row has one key in all versions, so that its latents cancel.
        keys = np.column_stack([numbers, np.zeros_like(numbers)]).astype(np.uint32)
        return evaluate.over_chunks(at_chunk, rows, keys, 1, self.size)

    def averages(self, members: Sequence[Any], reference: bool = False) -> np.ndarray:
        """(version, draw, group, ...) in the measure's units, at all draws or the first batch.

        Each version has its own `members`.
        """
        cells = self.order.shape[1] if reference else self.count
        totals: list[Any] = [0.0] * len(self.comparison.versions)
        for some in _gathered(self._pieces(members, cells), _BLOCK_CELLS // cells):
            numbers = np.concatenate([piece.numbers for piece in some])
            rows = _joined([*self._earlier, *(piece.rows for piece in some)])
            found, self._earlier = self(rows, numbers, reference), [take(rows, slice(0))]
            ends = np.cumsum([len(piece.numbers) for piece in some])
            for piece, own in zip(some, np.split(found.swapaxes(0, 1), ends[:-1]), strict=True):
                sums = piece.shares @ own.reshape(len(own), -1)
                totals[piece.version] += sums.reshape(-1, *own.shape[1:])
        sizes = np.array([own.sum(axis=1) for own in members])
        with np.errstate(invalid="ignore"):
            return in_units((np.array(totals).T / sizes.T).T.swapaxes(1, 2), self.units)

    def _pieces(self, members: Sequence[Any], cells: int) -> Iterator[_Piece]:
        """Equal rows are merged, where the model is ours and draws nothing for them."""
        program, comparison = self.fitted.program, self.comparison
        merge = self.fitted.description.inputs_entry and not program.live_sites
        for k, (version, own) in enumerate(zip(comparison.versions, members, strict=True)):
            shares = sparse.csc_array(own * comparison.per_run)
            for block in _blocks(np.unique(own.indices), cells):
                piece = _Piece(k, version(block), block, shares[:, block])
                yield _merged(program, piece) if merge else piece

    def _refine(self, nodes: int) -> None:
        """Double an integral's nodes until that changes nothing in some rows of two versions."""
        numbers = evenly(count_rows(self.comparison.rows), self.size // 2)
        rows = _joined([self.comparison.versions[k](numbers) for k in (0, -1)])

        def set_nodes(nodes: int) -> None:
            counts = jax.device_put(np.full(self.order.shape[1], nodes, np.int32))
            self.batches = [batch | {NODES: counts} for batch in self.batches]

        coarse = self(rows, np.tile(numbers, 2), reference=True)
        while nodes < _MOST_NODES:
            set_nodes(2 * nodes)
            fine = self(rows, np.tile(numbers, 2), reference=True)
            if np.abs(fine - coarse).mean() <= _QUADRATURE_ERROR * fine.mean():
                break
            coarse, nodes = fine, 2 * nodes
        set_nodes(nodes)


def _work_a_row(fitted: FittedModel, measure: Measure) -> float:
    """Roughly, with a plain regression's as the unit."""
    integrals = fitted.changes.grouping, fitted.program.live_sites, NODES in measure.settings
    each = 1 + fitted.program.size / _PARAMETERS_A_UNIT
    return each * np.size(measure.time) * _AN_INTEGRAL ** sum(map(bool, integrals))


def _merged(program: Program, piece: _Piece) -> _Piece:
    digests = evaluate.row_keys(program, piece.rows, 0, distinct=False).view(np.uint64)[:, 0]
    _, first, codes = np.unique(digests, return_index=True, return_inverse=True)
    same = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    return _Piece(piece.version, take(piece.rows, first), piece.numbers[first], piece.shares @ same)


def _blocks(numbers: np.ndarray, cells: int) -> list[np.ndarray]:
    """Whole chunks of rows, each of which takes so many `cells` of memory."""
    size = evaluate.CHUNK_ROWS * max(_BLOCK_CELLS // cells // evaluate.CHUNK_ROWS, 1)
    return np.split(numbers, range(size, len(numbers), size))


def _gathered(pieces: Iterable[_Piece], rows: int) -> Iterator[list[_Piece]]:
    """Lists of pieces that hold about so many rows, so that small ones share a chunk."""
    some: list[_Piece] = []
    for piece in pieces:
        if some and sum(len(x.numbers) for x in (*some, piece)) > rows:
            yield some
            some = []
        some.append(piece)
    yield some


def _joined(parts: Sequence[Values]) -> Values:
    """An entry that only some parts need, as for far rows or new groups, is 0 in the others."""
    entries = {name: x for part in parts for name, x in part.items()}

    def own(part: Values, name: str) -> np.ndarray:
        like = entries[name]
        return part.get(name, np.zeros((count_rows(part), *like.shape[1:]), like.dtype))

    return {name: np.concatenate([own(part, name) for part in parts]) for name in entries}


def _subsets(members: Any, seed: int, each: int, most: float) -> Iterator[Any]:
    """The members among `each` random rows of every group, then twice as many, and so on.

    It stops before they exceed the share `most` of all members.
    """
    entries = members.tocoo()
    order = np.lexsort([np.random.default_rng(seed).random(members.nnz), entries.row])
    ranks = np.argsort(order) - members.indptr[entries.row]
    each = max(each, 1)
    while (kept := ranks < each).mean() <= most:
        places = entries.row[kept], entries.col[kept]
        yield sparse.csr_array((entries.data[kept], places), members.shape)
        each *= 2


def _least_enough(parts: Any) -> int:
    """The first of ever larger subsets whose results are near those of the last, the whole."""
    whole = parts[-1]
    allowed = _SUBSET_ERROR * whole.std(axis=0) + _ROUNDING * np.abs(whole[0])
    errors = ((_corrected(part, part, whole) - whole).std(axis=0) for part in parts[:-1])
    return next((k for k, error in enumerate(errors) if not (error > allowed).any()), -1)


def _corrected(values: np.ndarray, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`values` under the map that gives `part` the mean and the spread of `whole`.

    The spread matters, as a subset's error is correlated with the result. The map is linear on a
    scale that keeps any bounds of 0 and 1.
    """
    each = np.concatenate([values, part, whole])
    positive, below_one = (each > 0).all(axis=0), (each < 1).all(axis=0)

    def linear(values: np.ndarray, part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        spread = part.std(axis=0)
        factor = np.where(spread > 0, whole.std(axis=0) / spread, 1)
        return whole.mean(axis=0) + factor * (values - part.mean(axis=0))

    with np.errstate(all="ignore"):
        of_odds = special.expit(linear(*map(special.logit, (values, part, whole))))
        of_logs = np.exp(linear(*map(np.log, (values, part, whole))))
        return np.where(
            positive, np.where(below_one, of_odds, of_logs), linear(values, part, whole)
        )
