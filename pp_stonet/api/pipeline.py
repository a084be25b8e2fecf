"""What every fit goes through: sparse estimates, then chains, then the verdict."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import pp_stonet
from pp_stonet.api.options import Options
from pp_stonet.model.inspect import signature
from pp_stonet.model.program import Program, Rows
from pp_stonet.model.rows import WEIGHT, weights_of
from pp_stonet.posterior.chains import compile_chains, sample_chains
from pp_stonet.results.codecs import Codec
from pp_stonet.results.fitted import Fit
from pp_stonet.results.labels import Labels
from pp_stonet.results.storage import to_json
from pp_stonet.results.summary import warn_if_untrusted
from pp_stonet.results.tree import build_tree
from pp_stonet.train.checkpoint import checkpointing, discard
from pp_stonet.train.estimate import as_trainer, estimate
from pp_stonet.train.groups import discount
from pp_stonet.train.search import Search

_LEAST_GROUPS = 3


def fit_program(
    program: Program,
    rows: Rows,
    codec: Codec,
    labels: Labels,
    options: Options,
    described: Mapping[str, Any] | None = None,
    groups: np.ndarray | None = None,
    search: Search | None = None,
    revise: Callable[[Program, Rows, Search], Program] | None = None,
) -> Fit:
    """Train, sample and judge. `described` are further settings to record.

    `search` is a choice of lambda that the caller has already made. `revise` gives the model
    that the chains sample, once rows have been held out.
    """
    _check_counting(program, rows, groups)
    folder = None if options.checkpoint is None else Path(options.checkpoint).expanduser()
    settings = {**options.to_dict(), **(described or {})}
    fingerprint = _fingerprint(program, rows, groups, settings) if folder else ""
    with diverged(), checkpointing(folder, fingerprint):
        if options.draws and revise is None:
            alike = _counted(rows, groups, 0.0)
            compile_chains(program, alike, options.chains, options.draws, options.sampler)
        estimates = estimate(
            program,
            rows,
            trainer=as_trainer(options.trainer),
            penalty=options.penalty,
            starts=options.chains,
            seed=options.seed,
            progress=options.progress,
            groups=groups,
            search=search,
            hold_out=revise is not None,
        )
        if revise and estimates.search:
            program = revise(program, rows, estimates.search)
        correlation = estimates.search.correlation if estimates.search else None
        counted = _counted(rows, groups, correlation or 0.0)
        chains = None
        if options.draws:
            chains = sample_chains(
                program,
                counted,
                estimates.trained.values,
                draws=options.draws,
                sampler=options.sampler,
                seed=options.seed,
                progress=options.progress,
            )
    fit = Fit(
        program, build_tree(program, codec, rows, labels, estimates, chains, settings, counted)
    )
    discard(folder)
    warn_if_untrusted(fit.diagnostics, stacklevel=3)
    return fit


@contextmanager
def diverged() -> Iterator[None]:
    """Turn a numerical failure into an error that names the remedies."""
    try:
        yield
    except FloatingPointError as error:
        raise ValueError(
            f"The fit diverged: {error}. Look for extreme values in the data. In a model of your "
            "own, scale the inputs and the output to about 1; with a trainer's settings of your "
            "own, take smaller steps."
        ) from error


def _counted(rows: Rows, groups: np.ndarray | None, correlation: float) -> Rows:
    """The rows with the weights that the chains give them."""
    if groups is None:
        return rows
    return {**rows, WEIGHT: discount(weights_of(rows), groups, correlation).astype(np.float32)}


def _fingerprint(
    program: Program, rows: Rows, groups: np.ndarray | None, settings: Mapping[str, Any]
) -> str:
    """A digest of all that decides the result, which is the same in another process."""
    digest = hashlib.sha256(
        to_json([pp_stonet.__version__, dict(program.fixed), settings]).encode()
    )
    for values in (signature(program, rows), *rows.values(), () if groups is None else groups):
        digest.update(np.asarray(values).tobytes())
    return digest.hexdigest()


def _check_counting(program: Program, rows: Rows, groups: np.ndarray | None) -> None:
    if program.live_sites and (WEIGHT in rows or groups is not None):
        raise ValueError(
            f"weights and groups cannot be used with row latents, and this model has "
            f"{[site.name for site in program.live_sites]}. Repeat the rows, or model the groups."
        )
    if groups is not None and groups.max() + 1 < _LEAST_GROUPS:
        raise ValueError(
            f"groups has {groups.max() + 1} distinct value(s), and holding one out needs "
            f"{_LEAST_GROUPS}. With so few, make the group an input."
        )
