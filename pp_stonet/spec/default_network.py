"""The network that a model's nets get, where the user leaves it to us."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pp_stonet import checks
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.model.activations import ACTIVATIONS
from pp_stonet.model.block import noise_by_layer
from pp_stonet.model.embedding import Embedded, Knots, knots_of
from pp_stonet.model.priors import PRIORS
from pp_stonet.model.shape import NEGLIGIBLE_NOISE
from pp_stonet.runtime.rows import LARGE_TABLE, evenly
from pp_stonet.spec.reading import Reading
from pp_stonet.terms.context import Network
from pp_stonet.terms.net import Net

_SMALL_WIDTHS, _SHARP_WIDTHS = (16, 48), (32, 48)
_EXACT_WIDTHS = 8, 16  # with which chains can read every row of a large table
_MOST_FIRST_WEIGHTS, _LEAST_FIRST_WIDTH = 2**15, 8
_WIDTH_UNIT, _LEAST_WIDTH, _MOST_WIDTH = 32, 64, 128
_FEW_VALUES, _MOST_PERIODIC, _ROWS_FOR_KNOTS = 10, 16, 50_000
# A network can tell fewer values apart by itself, and with fewer repeats a vector is just noise.
_MANY_VALUES, _LEAST_REPEATS = 32, 4
_NET_SITE = re.compile(r"(\w+_)?(f|net\d+)_(w|b|scale|input_scale|unit_scale|sparsity)(\d*|skip)")
_MOST_VALUES = 2000  # of all inputs together, as every draw holds their vectors


def default_network(reading: Reading, table: Prepared) -> Network:
    """Given widths make exactly the paper's network, with no skip path and no embeddings."""
    request, wide = reading.request, is_wide(reading, table)
    hidden = request.trainer.hidden if request.hidden is None else request.hidden
    ours = hidden is None
    widths = _widths(reading, table) if hidden is None else checks.widths(hidden)

    prior = request.prior.get("weights") if isinstance(request.prior, Mapping) else request.prior
    if prior is None:
        prior = request.trainer.prior
        if prior == "hierarchical" and not (wide and request.hidden is not None):
            prior = "dense" if wide else "shares" if is_piloted(reading, table) else "ard"
    activation = request.activation or ("mixed" if ours and wide else "tanh")

    noise = noise_by_layer(request.noise, len(widths))
    learns_noise = isinstance(request.noise, str)
    if learns_noise and not (widths and table.inputs.names):
        raise ValueError('noise="learn" needs a network with a hidden layer. Leave it out.')
    embedded = _embedded_inputs(table) if ours and wide and prior == "dense" else Embedded()
    return Network(
        hidden=widths,
        activation=checks.one_of("activation", activation, ACTIVATIONS),
        prior=checks.one_of("prior", prior, PRIORS),
        skip=ours,
        noise=str(request.noise) if learns_noise else noise,
        embedded=embedded if any(embedded) else None,
    )


def is_wide(reading: Reading, table: Prepared) -> bool:
    """Whether the model is a large table's, whose chains draw mini-batches.

    Effects and row latents need exact chains, and so keep a network that those can afford.
    """
    return len(table.y) > LARGE_TABLE and _is_plain(reading)


def is_piloted(reading: Reading, table: Prepared) -> bool:
    """Whether held-out rows choose the widths of the model's nets.

    A user's priors for weights, and a noise for each layer, presume sites that are known.
    """
    request, rows = reading.request, len(table.y)
    stated = request.prior if isinstance(request.prior, Mapping) else {}
    own_prior = isinstance(request.prior, str) or any(
        name == "weights" or _NET_SITE.fullmatch(str(name)) for name in stated
    )
    left_to_us = request.hidden is None and not (own_prior or np.ndim(request.noise))
    by_chains = request.has_chains and not request.by_a_papers_method
    small = len(table.inputs.names) <= rows <= LARGE_TABLE
    return left_to_us and by_chains and small and not _has_row_latents(reading)


def simple_net(sharp: Net) -> Net:
    """The net for a simple truth, which the pilot tries first: just the first layer.

    One layer cannot take every monotone shape, so a monotone net keeps both, at half their widths.
    """
    network = sharp.network
    hidden = tuple(x // 2 for x in network.hidden) if sharp.signs else network.hidden[:1]
    noise = noise_by_layer(np.max(network.noise), len(hidden))
    return replace(sharp, network=network._replace(hidden=hidden, noise=noise))


def _is_plain(reading: Reading) -> bool:
    """Whether the model is one free net, with no effect to estimate and no row latents."""
    plain = reading.lone_net and not reading.has_monotone_nets
    return plain and reading.request.treatment is None and not _has_row_latents(reading)


def _has_row_latents(reading: Reading) -> bool:
    noise = reading.request.noise
    noisy = max(noise_by_layer(noise, np.size(noise)), default=0) > NEGLIGIBLE_NOISE
    return noisy or bool(reading.completion)


def _widths(reading: Reading, table: Prepared) -> tuple[int, ...]:
    first, last = _SHARP_WIDTHS if is_piloted(reading, table) else _SMALL_WIDTHS
    # A row's effect has the errors of two means, so a treatment's one net is always narrow.
    treated = reading.lone_net and reading.request.treatment is not None
    if is_wide(reading, table):
        first = last = _large_width(len(table.y))
    elif treated or len(table.y) > LARGE_TABLE:
        first, last = _EXACT_WIDTHS
    affordable = max(_MOST_FIRST_WEIGHTS // max(table.X.shape[1], 1), _LEAST_FIRST_WIDTH)
    return min(first, 2 ** (affordable.bit_length() - 1)), last


def _large_width(count: int) -> int:
    """About two thirds of the square root of the rows."""
    return min(max(_WIDTH_UNIT * round(count**0.5 / 48), _LEAST_WIDTH), _MOST_WIDTH)


def _embedded_inputs(table: Prepared) -> Embedded:
    numeric, owner = np.isfinite(table.inputs.per_unit), np.array(table.inputs.owner)
    values = {j: np.unique(table.X[:, j]) for j in np.flatnonzero(numeric).tolist()}
    periodic = _most_telling(table, [j for j, own in values.items() if len(own) > _FEW_VALUES])
    most = len(table.y) / _LEAST_REPEATS
    repeated = sorted((len(x), j) for j, x in values.items() if _MANY_VALUES <= len(x) <= most)
    room = np.cumsum([count for count, _ in repeated]) <= _MOST_VALUES
    by_value = tuple((j, tuple(values[j].tolist())) for _, j in repeated[: room.sum()])
    many = np.flatnonzero(np.bincount(owner) >= _MANY_VALUES)
    return Embedded(
        periodic, by_value, tuple(tuple(np.flatnonzero(owner == i).tolist()) for i in many)
    )


def _most_telling(table: Prepared, columns: list[int]) -> tuple[Knots, ...]:
    """The columns' knots; of too many, of those whose bins explain most of the target."""
    some, found = evenly(len(table.y), _ROWS_FOR_KNOTS), []
    y, classes = table.y[some], table.target.classes
    y = y[:, None] == np.arange(len(classes)) if classes else y.reshape(len(some), -1)
    for j in columns:
        knots = knots_of(j, table.X[some, j])
        bins = np.searchsorted(knots.values, table.X[some, j])
        sums = np.array([np.bincount(bins, own - own.mean()) for own in y.T])
        found.append((-(sums**2 / np.maximum(np.bincount(bins), 1)).sum(), knots))
    return tuple(sorted(knots for _, knots in sorted(found)[:_MOST_PERIODIC]))
