"""Inputs whose true values are latents, as their cells are missing or measured with error.

Each such input has a score, and its encoded columns are piecewise linear in that. `cells.py` gives
the scores' distribution. The first inputs have a latent in each row. Those that are constant within
groups follow, and have one in each group, as a global site.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from pp_stonet.model.cells import (
    ROLE,
    SITE,
    STEPPED,
    Joint,
    Seen,
    sample_regressions,
    sample_scales,
)
from pp_stonet.model.program import NUMBERS
from pp_stonet.model.sites import tag
from pp_stonet.model.unseen_groups import at_point, fresh_effects
from pp_stonet.runtime.rows import (
    ABSENT,
    CENTRE,
    DRAWN,
    KNOWN,
    PARTS,
    POINT,
    SHIFT,
    SPREAD,
    Rows,
    Values,
)
from pp_stonet.saved import saved

INTERCEPTS = f"{SITE}_intercepts"
# A site for groups has these entries of the rows. The first (row, input) is the training group that
# each cell belongs to, or -1. If any is -1, the others are a number for the row's label, and what
# the row itself says of its group.
OWNER, LABEL, GUESS = "the owner of {}", "the label for {}", "the guess for {}"


@saved
class Fill(NamedTuple):
    """The columns of one entry of the rows that follow from one score each."""

    entry: str
    columns: tuple[int, ...]
    inputs: tuple[int, ...]


@saved
class Product(NamedTuple):
    """A regressor that is a product of columns of the rows' parts."""

    entry: str
    column: int
    parts: tuple[int, ...]


@saved
class GroupCells(NamedTuple):
    """The inputs that are constant within the groups of one factor.

    They depend on the group's means of the other inputs. A new row only gives a guess of those.
    """

    joint: Joint
    seen: Seen  # of the training groups
    scatter: Any  # (axis, axis): a root of the covariance of that guess's error


@saved
class Intercepts(NamedTuple):
    """What each group adds to the scores of some inputs that vary within groups too.

    An intercept is `centre + spread z`. Those two only place z near 0.
    """

    onto: Any  # (such input, input): 1 at its place
    size: Any  # (such input,): the pilot's standard deviation
    centre: Any  # (group, such input)
    spread: Any


@saved
class Numbers(NamedTuple):
    """The model's `NUMBERS`."""

    joint: Joint | None  # of the inputs that have a latent in each row, if there are any
    cuts: Any  # (input, cut): the scores between the segments
    lines: tuple[Any, ...]  # for each fill: the intercepts and the slopes (2, column, segment)
    sizes: tuple[Any, ...]  # for each product: its centre and scale, and its parts' (1 + part, 2)
    groups: tuple[GroupCells, ...] = ()
    intercepts: Intercepts | None = None


def group_site(number: int) -> str:
    return f"{SITE}_group{number}"


def with_true_inputs(
    given: Rows, fills: Sequence[Fill], products: Sequence[Product], stepped: Sequence[bool]
) -> Values:
    """Sample the cells. Returns the rows' entries, with the cells' true values.

    `stepped` says of each of the numbers' `groups` whether an input takes only a few values.
    """
    own = given[NUMBERS]
    parts = [] if own.joint is None else [_in_rows(given, own.joint, own.intercepts)]
    for number, (cells, in_steps) in enumerate(zip(own.groups, stepped, strict=True)):
        start = sum(z.shape[1] for z in parts)
        parts.append(_in_groups(given, group_site(number), cells, start, stepped=in_steps))

    scores = given[CENTRE] + given[SPREAD] * jnp.hstack(parts) + given[SHIFT]
    segment = (scores[:, :, None] >= own.cuts[None]).sum(axis=2)
    found = dict(given)
    for (entry, *places), lines in zip(fills, own.lines, strict=True):
        (columns, inputs), old = np.array(places), jnp.asarray(found[entry])
        at = np.arange(len(columns))[None], segment[:, inputs]
        values = jnp.asarray(lines[0])[at] + jnp.asarray(lines[1])[at] * scores[:, inputs]
        values = jnp.where(given[DRAWN][:, inputs] > 0, values, old[:, columns])
        found[entry] = _with_columns(old, columns, values)
    for (entry, column, factors), sizes in zip(products, own.sizes, strict=True):
        values = sizes[None, 1:, 0] + sizes[None, 1:, 1] * found[PARTS][:, np.array(factors)]
        values = (values.prod(axis=1, keepdims=True) - sizes[0, 0]) / sizes[0, 1]
        found[entry] = _with_columns(jnp.asarray(found[entry]), np.array([column]), values)
    return found


def _in_rows(given: Rows, joint: Joint, intercepts: Intercepts | None) -> Array:
    """z (row, input)"""
    count = joint.means.shape[1]
    seen = Seen(given[KNOWN], *(given[name][:, :count] for name in (CENTRE, SPREAD, ABSENT)))
    if intercepts is not None:
        seen = seen._replace(centre=seen.centre - _intercepts(given, intercepts) @ intercepts.onto)
    fn = sample_regressions(SITE, joint).cells(seen)
    with numpyro.plate("row", len(seen.known)):
        return numpyro.sample(SITE, fn, infer=tag(ROLE, 0.0))


def _intercepts(given: Rows, own: Intercepts) -> Array:
    """(row, such input). A new group's have the mean and the spread that the row suggests."""
    size = own.size * sample_scales(INTERCEPTS, len(own.size))
    prior = dist.Normal(-own.centre / own.spread, size[None] / own.spread).to_event()
    z = numpyro.sample(INTERCEPTS, prior, infer=tag("effect", 0.0, replaceable=False))
    new = None
    if (guess := given.get(GUESS.format(INTERCEPTS))) is not None:
        new = guess[:, 0] + guess[:, 1] * _fresh(given, INTERCEPTS)
    return _of_owners(given, INTERCEPTS, own.centre + own.spread * z, new)


def _in_groups(given: Rows, site: str, own: GroupCells, start: int, *, stepped: bool) -> Array:
    """z (row, input), for the inputs from `start` on."""
    regressions = sample_regressions(site, own.joint)
    infer = tag(STEPPED if stepped else "effect", 0.0, replaceable=False)
    z = numpyro.sample(site, regressions.cells(own.seen).to_event(1), infer=infer)
    new = None
    if (guess := given.get(GUESS.format(site))) is not None:
        places = slice(start, start + z.shape[1])
        centre, spread, absent = (given[name][:, places] for name in (CENTRE, SPREAD, ABSENT))
        seen = Seen(guess, centre, spread, absent * (spread > 0))
        new = regressions.blurred(own.scatter).cells(seen).from_standard(_fresh(given, site))
    return _of_owners(given, site, z, new)


def _fresh(given: Rows, site: str) -> Array:
    """Standard normal variables (row, input), which the rows of a new group share."""
    shape = given[OWNER.format(site)].shape
    if POINT in given:
        return at_point(site, jnp.ones(shape), given[POINT], log_link=False)
    return fresh_effects(site, given[LABEL.format(site)], shape[1:])


def _of_owners(given: Rows, site: str, by_group: Array, new: Array | None) -> Array:
    owner = given[OWNER.format(site)]
    known = jnp.take_along_axis(by_group, jnp.maximum(owner, 0), axis=0)
    return known if new is None else jnp.where(owner < 0, new, known)


def _with_columns(old: Array, columns: np.ndarray, new: Array) -> Array:
    """By a gather, which a CPU runs much faster than a scatter."""
    order = np.arange(old.shape[1])
    order[columns] = old.shape[1] + np.arange(len(columns))
    return jnp.hstack([old, new.astype(old.dtype)])[:, order]
