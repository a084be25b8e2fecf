"""A NumPyro model as our algorithms use it: densities and forward passes, through handlers."""

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers, validation_enabled
from numpyro.distributions import Distribution, Unit, biject_to
from numpyro.primitives import Messenger, apply_stack

from pp_stonet.model.block import ADDED, BESIDE, MESSAGE, Pass
from pp_stonet.model.distributions import from_standard
from pp_stonet.model.holding import HELD
from pp_stonet.model.layout import Layout
from pp_stonet.model.linear import LINEAR, TOTAL, Linear
from pp_stonet.model.sites import Factor, Information
from pp_stonet.runtime.rows import WEIGHT, Rows, Values, count_rows, without_weights

# An entry beside the sites' values, for `key_of_draw`.
DRAW = "draw number"
# A fixed argument whose arrays compiled code takes as data, so that other tables can share it.
NUMBERS = "the numbers"
# NumPyro has one stack of handlers for all threads, so whoever uses it holds this.
HANDLERS = threading.RLock()
_LIGHT_SIZE = 600


@dataclass(frozen=True)
class Site:
    """A latent sample site. `shape` is unconstrained, and leaves out the row axis."""

    name: str
    shape: tuple[int, ...]
    per_row: bool
    # Of a block: "weight", "bias", "scale", "noise" or "latent". Of a family or a term:
    # "parameter", "coefficient", "spread", or "effect" for the standardised level of a hierarchy.
    # Those of `cells.py` for the true values of inputs. None for a user's own.
    role: str | None
    held: bool  # whether trainers keep it at one value
    positive: bool
    separable: bool  # whether its prior makes the entries of its first axis independent
    factors: tuple[Factor, ...]
    most: Information
    standard: bool = False  # of a row latent: whether it is a known map of standard normal ones
    replaceable: bool = True  # whether `prior=` may name it
    shares: bool = False  # whether it is `SharedScales`


class Run:
    """One execution of a model on some rows. A density is traced only if it is asked for."""

    def __init__(self, program: "Program", trace: Values, setter: "_Setter", rows: Rows) -> None:
        self._rows, self._target, self._jacobians = rows, program.target, setter.log_jacobian
        self._shared = {site.name for site in program.global_sites}
        self._sites = {
            name: site
            for name, site in trace.items()
            if site["type"] == "sample" and name not in setter.held
        }
        self.response: Distribution = trace[program.target]["fn"]
        self.passes, self.linear, self.total = setter.passes, setter.linear, setter.total
        self._added, self._beside = setter.added, setter.beside
        # Every latent and deterministic site, constrained.
        self.values = {
            name: site["value"]
            for name, site in trace.items()
            if site["type"] in ("sample", "deterministic")
        }

    def prior(self, site: str) -> Any:
        return self._sites[site]["fn"]

    def output_at(self, block: Layout, X: Array) -> Array:
        """A block's output (row, output) at other columns, without latent noise."""
        return self.output_of(self.passes[block.name].net.forward(X))

    def output_of(self, called: Pass) -> Array:
        """(row, output), with what the family adds to it."""
        value, part = called.layers[-1].value, self._added.get(called.net.layout.name)
        return value + part(called).reshape(value.shape) if part else value

    def has_terms_beside(self, block: Layout) -> bool:
        return block.name in self._beside

    def beside(self, block: Layout, X: Array) -> Array:
        """(row, output): what the terms that belong with a block add to it, at its columns."""
        total = jnp.zeros((len(X), block.outputs))
        for part in self._beside.get(block.name, ()):
            value = part(self.values, X)
            total = total.at[:, -value.shape[1] :].add(value)
        return total

    @cached_property
    def log_prior(self) -> Values:
        """By global site: the log density of its unconstrained value."""
        with HANDLERS, validation_enabled(False):  # these values are on their supports
            return {
                name: log_density(site).sum() + jnp.sum(self._jacobians.get(name, 0.0))
                for name, site in self._sites.items()
                if name in self._shared
            }

    @property
    def log_latents(self) -> Array:
        """(row,), with the rows' weights."""
        names = [n for n in self._sites if n not in self._shared and n not in self._observed]
        jacobians = [self._jacobians[name] for name in names if name in self._jacobians]
        return self._weighted(self._total(names, jacobians))

    @cached_property
    def log_likelihood(self) -> Array:
        """(row,), with the model's own scaling and masks, and the rows' weights."""
        return self._weighted(self._total(self._observed))

    @property
    def log_factors(self) -> Array:
        """(row,): the part of the log likelihood from numpyro.factor, unweighted."""
        return self._total(self._factors)

    @property
    def log_others(self) -> Array:
        """(row,): and its part from observed sites other than the target."""
        return self._total([n for n in self._observed if n not in (self._target, *self._factors)])

    @property
    def log_rows(self) -> Array:
        """Each row's joint log density of its latents and its response."""
        return self.log_latents + self.log_likelihood

    @property
    def _observed(self) -> list[str]:
        return [n for n, site in self._sites.items() if site["is_observed"] or n == self._target]

    @property
    def _factors(self) -> list[str]:
        return [name for name in self._observed if isinstance(self._sites[name]["fn"], Unit)]

    def _weighted(self, by_row: Array) -> Array:
        return by_row * self._rows[WEIGHT] if WEIGHT in self._rows else by_row

    def _total(self, names: Sequence[str], more: Sequence[Array] = ()) -> Array:
        count = count_rows(self._rows)
        terms = [*(log_density(self._sites[name]) for name in names), *more]
        return sum((by_row(term, count) for term in terms), jnp.zeros(count))


@dataclass(frozen=True)
class Program:
    """A model with its fixed arguments and its sites. Equal programs share compiled code."""

    model: Callable[..., Any]
    fixed: Mapping[str, Any] = field(compare=False)
    fingerprint: Hashable  # stands for `fixed`, and for any globals that the model reads
    target: str
    sites: tuple[Site, ...]
    blocks: tuple[Layout, ...]
    derived: tuple[str, ...]  # the deterministic sites that have no row axis
    by_row: tuple[str, ...]  # every site that has one, but the target, factors and latent noise
    called_once: bool  # whether the model calls no block twice
    linear: tuple[tuple[str, int], ...] = ()  # the sites that `linear.py` announces, with outputs
    two_parts: bool = False  # whether the response is zero-inflated or has a hurdle
    columns: int = 0  # of the total that those sites add to
    totals_first_block: bool = True  # whether that total, if there is one, holds the first block
    few_rows: bool = False  # whether the training rows are so few that a pass over them is cheap
    digest: Hashable = None  # of `numbers`, for which the fingerprint has only the shapes

    @property
    def numbers(self) -> Any:
        return self.fixed.get(NUMBERS)

    def with_numbers(self, numbers: Any) -> "Program":
        """For `runtime/compiled.py`: without its numbers, or with traced ones."""
        return replace(self, fixed={**self.fixed, NUMBERS: numbers}, digest=None)

    @property
    def global_sites(self) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if not site.per_row)

    @property
    def size(self) -> int:
        """The entries of the global sites."""
        return sum(math.prod(site.shape) for site in self.global_sites)

    @property
    def is_light(self) -> bool:
        """Whether a gradient's time goes to starting its operations, and not to their numbers."""
        return self.few_rows and self.size <= _LIGHT_SIZE and not self.live_sites

    @property
    def row_sites(self) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if site.per_row)

    @property
    def own_row_sites(self) -> tuple[Site, ...]:
        """The row latents other than a block's latent noise."""
        return tuple(site for site in self.row_sites if site.role != "latent")

    @property
    def live_sites(self) -> tuple[Site, ...]:
        """The row latents that chains and predictions draw: all but negligible latent noise."""
        negligible = {
            block.latent(layer + 1)
            for block in self.blocks
            for layer in range(block.depth)
            if not block.noisy
        }
        return tuple(site for site in self.row_sites if site.name not in negligible)

    def run(
        self,
        values: Mapping[str, Array],
        rows: Rows,
        *,
        key: Array | None = None,
        draw: tuple[Site, ...] = (),
        called: Pass | None = None,
        total: Array | None = None,
        standard: Mapping[str, Array] | None = None,
    ) -> Run:
        """Run the model at unconstrained `values`, which may include row latents.

        The sites in `draw` are sampled from their priors with `key`. Any other site without a
        value takes the value at which the trainer holds it, and latent noise is then zero.
        If `rows` lacks the target, the log likelihood is that of a simulated response.
        `called` gives its block's layers their values, which needs `called_once`. `total` stands in
        for the sums that hold the linear sites, and `standard` for the normal variables that draw
        some sites.
        """
        setter = _Setter(values, {site.name for site in draw}, called, total, standard or {})
        seed = jax.random.key(0) if key is None else key
        with HANDLERS, handlers.trace() as trace, handlers.seed(rng_seed=seed), setter:
            self.model(**{self.target: None, **without_weights(rows)}, **self.fixed)
        return Run(self, trace, setter, rows)

    def draw_latents(
        self, values: Mapping[str, Array], rows: Rows, key: Array, sites: tuple[Site, ...]
    ) -> Values:
        """Unconstrained draws of `sites` from their priors, given the other sites' `values`."""
        return self.unconstrained(values, rows, sites, key=key, draw=sites)

    def unconstrained(
        self, values: Mapping[str, Array], rows: Rows, sites: tuple[Site, ...], **options: Any
    ) -> Values:
        """The unconstrained values that `sites` take in `run(values, rows, **options)`."""
        with HANDLERS, handlers.trace() as trace:
            self.run(values, rows, **options)
        return {
            site.name: biject_to(trace[site.name]["fn"].support).inv(trace[site.name]["value"])
            for site in sites
        }


def key_of_draw(stream: int) -> Array:
    """A random key that is the same for all rows of a posterior draw, and differs between draws.

    It is for what only new rows have. The data say nothing of that, so chains need not sample it.
    """
    number = apply_stack({"type": DRAW, "value": 0})["value"]
    return jax.random.fold_in(jax.random.key(stream), number)


def log_density(site: dict[str, Any]) -> Array:
    """The log density of a traced sample site, with any scaling that handlers applied."""
    density = site["fn"].log_prob(site["value"])
    return density if site["scale"] is None else site["scale"] * density


def by_row(density: Array, count: int) -> Array:
    """Sum a log density whose first axis is the row over its other axes."""
    return density.reshape(count, -1).sum(axis=1)


class Recorder(Messenger):
    """Collects the passes of a model's blocks and its linear summands, by name."""

    def __init__(self) -> None:
        super().__init__()
        self.passes: dict[str, Pass] = {}
        self.linear: dict[str, Linear] = {}
        self.added: dict[str, Callable[[Pass], Array]] = {}
        self.beside: dict[str, list[Callable[[Values, Array], Array]]] = {}
        self.total: Any = None
        self.totals_first_block = True
        self.calls = 0

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] in ("sample", "deterministic"):  # no variable of a netCDF file has a slash
            msg["name"] = msg["name"].replace("/", ".")

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == MESSAGE:
            self.passes[msg["value"].net.layout.name] = msg["value"]
            self.calls += 1
        elif msg["type"] == LINEAR:
            self.linear[msg["value"].site] = msg["value"]
        elif msg["type"] == ADDED:
            self.added |= msg["value"]
        elif msg["type"] == BESIDE:
            self.beside.setdefault(msg["value"][0], []).append(msg["value"][1])
        elif msg["type"] == TOTAL:
            self.total, self.totals_first_block = msg["value"]


class _Setter(Recorder):
    """Gives each latent site its value, mapped onto the site's support."""

    def __init__(
        self, values: Rows, draw: set[str], called: Pass | None, total: Any, standard: Rows
    ) -> None:
        super().__init__()
        self.values, self.draw, self.called, self.total = values, draw, called, total
        self.standard = standard
        self.log_jacobian: Values = {}
        self.held: set[str] = set()

    def process_message(self, msg: dict[str, Any]) -> None:
        super().process_message(msg)
        given = self.called
        if msg["type"] == TOTAL and self.total is not None:
            msg["value"] = msg["value"]._replace(value=self.total)
        if msg["type"] == DRAW:
            msg["value"] = self.values.get(DRAW, 0)
        if msg["type"] == MESSAGE and given and given.net.layout == msg["value"].net.layout:
            layers = zip(msg["value"].layers, given.layers, strict=True)
            taken = (own._replace(design=x.design, value=x.value) for own, x in layers)
            msg["value"] = msg["value"]._replace(layers=tuple(taken))
        if msg["type"] == "sample" and msg["name"] in self.standard:
            msg["value"] = from_standard(msg["fn"], self.standard[msg["name"]])
        if msg["type"] != "sample" or msg["is_observed"] or msg["name"] in self.draw:
            return
        name, fn = msg["name"], msg["fn"]
        if name in self.values:
            transform = biject_to(fn.support)
            msg["value"] = transform(self.values[name])
            self.log_jacobian[name] = transform.log_abs_det_jacobian(
                self.values[name], msg["value"]
            )
            return
        hold = 0.0 if msg["infer"].get("stonet") == "latent" else msg["infer"].get("hold")
        if hold is not None:
            msg["value"] = jnp.full(fn.shape(), hold)
            msg[HELD] = True
            self.held.add(name)
