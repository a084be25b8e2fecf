"""The built-in model: a family, and a sum of terms for each of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from pp_stonet import checks
from pp_stonet.model.censored import Censored
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Family, Noise, Setting, rate
from pp_stonet.model.linear import total
from pp_stonet.model.program import NUMBERS, Program, Recorder
from pp_stonet.model.summand import MEAN, AtRows, Slot, Summand, prefix_of
from pp_stonet.model.tracing import build_program
from pp_stonet.model.user_priors import Replacements, ReplacePriors, restored, standardised
from pp_stonet.model.widening import Widening
from pp_stonet.runtime.rows import (
    CENSORING,
    ENTRY,
    ERROR,
    LINK,
    STRATA,
    TREATMENT,
    TRIALS,
    UPPER,
    Rows,
    Values,
)
from pp_stonet.saved import saved

_Kind = TypeVar("_Kind")
SCALES = "scales"  # among the numbers: each predictor's level, spread and constant
_SIGMA = "sigma"  # the one replaced site whose prior may be stated in the table's units


@saved
class Predictor(NamedTuple):
    """One parameter on the scale of its link:

        level + spread * (constant + standardised terms) + other terms.

    The first two numbers give the standardised terms a size near 1. `constant` takes the level
    back out of a formula that has no intercept.
    """

    parameter: str = MEAN
    outputs: int = 1  # one for each class or target
    level: float = 0.0
    spread: float = 1.0
    constant: float = 0.0
    # Whether the terms only move the parameter around a value that the family samples.
    relative: bool = False

    def at(self, level: Any, spread: Any, constant: Any) -> "Predictor":
        return self._replace(level=level, spread=spread, constant=constant)


@saved
@dataclass(frozen=True, kw_only=True)
class Specification:
    """A model with every choice made. It takes encoded rows."""

    family: str
    predictors: tuple[Predictor, ...]  # the mean's first; a constant parameter has none
    terms: tuple[Summand, ...]  # the mean's nets first
    noise: Noise = Noise()
    classes: int = 0
    # For classes, the output variance of equation (2). It divides the cross-entropy.
    temperature: float = 1.0
    replaced: Replacements = ()  # the user's priors, by site
    widening: Widening | None = None

    @property
    def likelihood(self) -> Family:
        return FAMILIES[checks.one_of("family", self.family, FAMILIES)]

    def predictor(self, parameter: str) -> Predictor | None:
        return next((x for x in self.predictors if x.parameter == parameter), None)

    def terms_of(self, parameter: str) -> list[Any]:
        """The terms that add to a parameter."""
        return [term for term in self.terms if parameter in (term.parameter, *term.followers)]

    def term(self, kind: type[_Kind]) -> _Kind | None:
        """The first term of a class, if there is one."""
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def program(self, rows: Rows) -> Program:
        """The model, traced on some of its rows."""
        return build_program(regression, rows, self.fixed, "y")

    @property
    def fixed(self) -> Values:
        """The arguments of `regression` beside the rows."""
        of_terms = tuple(term.numbers for term in self.terms)
        floor = {name: getattr(self.noise, name) for name in ("least", "median", "knots", "lead")}
        floor = {name: np.array(sizes, np.float32) for name, sizes in floor.items() if sizes}
        bare = replace(self, noise=self.noise._replace(least=(), median=(), knots=(), lead=()))
        bare = replace(bare, predictors=tuple(x.at(0.0, 1.0, 0.0) for x in self.predictors))
        scales = np.array([(x.level, x.spread, x.constant) for x in self.predictors])
        numbers: Values = {"terms": of_terms, "floor": floor, SCALES: scales}
        bare = replace(bare, terms=tuple(term.without_numbers() for term in self.terms))
        priors = {site: (kind, arguments) for site, kind, arguments in self.replaced}
        if _SIGMA in priors:
            priors[_SIGMA], numbers[_SIGMA] = standardised(priors[_SIGMA])
            bare = replace(bare, replaced=tuple((site, *x) for site, x in priors.items()))
        if self.widening:
            bare = replace(bare, widening=Widening(self.widening.entry))
            numbers["widening"] = [np.array(x, np.float32) for x in self.widening[1:]]
        return {"specification": bare, NUMBERS: numbers}


def regression(y: Array | None = None, *, specification: Specification, **rows: Any) -> None:
    """The NumPyro model of a specification, for an encoded response `y` and the terms' entries."""
    data = rows.pop(NUMBERS)
    noise, numbers = specification.noise._replace(**data["floor"]), data["terms"]
    widening = specification.widening and Widening(specification.widening.entry, *data["widening"])
    scaled = tuple(x.at(*data[SCALES][k]) for k, x in enumerate(specification.predictors))
    specification = replace(specification, predictors=scaled, noise=noise, widening=widening)
    replaced = tuple(
        (site, *restored((kind, arguments), data[site]))
        if site == _SIGMA
        else (site, kind, arguments)
        for site, kind, arguments in specification.replaced
    )
    with ReplacePriors(replaced), (called := Recorder()):
        for term, own in zip(specification.terms, numbers, strict=True):
            rows |= term.true_rows(rows | {NUMBERS: own})
        functions, sampled = _sample_terms(specification, rows, numbers)
        predictors = _linear_predictors(specification, rows, functions)
        nets = [name for term in specification.terms_of(MEAN) for name in term.blocks]
        first_pass = called.passes[nets[0]] if nets else None
        mean = predictors.pop(MEAN)
        setting = _setting(specification, rows, predictors, first_pass and first_pass.net.layout)
        response = specification.likelihood.sample(setting._replace(sampled=sampled))(
            first_pass, mean
        )

    numpyro.deterministic(LINK, specification.likelihood.linked(mean, response))
    if CENSORING in rows:
        response = Censored(response, rows[CENSORING], rows.get(UPPER), rows.get(ENTRY))
    with numpyro.handlers.scale(scale=1 / specification.temperature):
        numpyro.sample("y", response, obs=y)


def _sample_terms(
    specification: Specification, rows: Rows, numbers: Sequence[Any]
) -> tuple[list[AtRows], Values]:
    """Each term's function of the rows, and the family's sites that their priors depend on."""
    terms, columns = specification.terms, _regressions(specification)
    family, widening = specification.likelihood, specification.widening

    def sample(k: int, factor: Any = 1.0) -> AtRows:
        slot = _slot(specification, terms[k], columns)
        return terms[k].sample(slot._replace(numbers=numbers[k], widening=factor))

    if not (widening and (noise := family.noise_parameter)):
        return [sample(k) for k in range(len(terms))], {}
    setting, first, sampled = _setting(specification, rows, {}, None), {}, {}
    if widening.entry:
        k = [getattr(term, "entry", None) for term in terms].index(widening.entry)
        first[k] = sample(k)
        value = rate(widening.level + first[k]({widening.entry: widening.average_row[None]})[0])
    else:
        value = sampled[noise.name] = family.sample_noise(setting, widening.usual)
        if len(floor := specification.noise.least):
            value = noise.floored(value, floor[0])
    factor = widening.factor(family.noise_scale(value, setting))
    return [first.get(k) or sample(k, factor) for k in range(len(terms))], sampled


def _linear_predictors(
    specification: Specification, rows: Rows, functions: Sequence[AtRows]
) -> Values:
    """By parameter: its terms' sum (row, ...), on the scale of its link."""
    count, columns = len(rows["X"]), _regressions(specification)
    standard: Values = {}
    for predictor in specification.predictors:
        standard[predictor.parameter] = jnp.full(
            (count, *_shape(predictor.outputs)), predictor.constant
        )
    known: Values = dict.fromkeys(standard, 0.0)

    with numpyro.plate("row", count):
        values = [at_rows(rows) for at_rows in functions]
    for term, value in zip(specification.terms, values, strict=True):
        if value is None:
            continue
        sums = standard if term.standardised else known
        parts = value.T if term.followers else [value]
        for parameter, part in zip((term.parameter, *term.followers), parts, strict=True):
            sums[parameter] = _add(sums[parameter], part)

    if columns:
        standard |= _through_total(standard, columns, specification)
    return {
        x.parameter: x.level + x.spread * standard[x.parameter] + known[x.parameter]
        for x in specification.predictors
    }


def _regressions(specification: Specification) -> list[str]:
    """The parameters whose linear terms exact HMC all but integrates out, as `linear.py` says.

    One that has a net of its own is left out, so that the others' regressions follow its value. So
    is noise that the mean's priors depend on.
    """
    mean = specification.predictors[0]
    several = len(specification.likelihood.linear_outputs(mean.outputs)) > 1
    if several or not any(term.linear for term in specification.terms):
        return []
    left_out = {term.parameter for term in specification.terms if term.blocks} - {MEAN}
    if specification.widening and (noise := specification.likelihood.noise_parameter):
        left_out.add(noise.name)
    return [x.parameter for x in specification.predictors if x.parameter not in left_out]


def _slot(specification: Specification, term: Summand, columns: Sequence[str]) -> Slot:
    def slot_for(parameter: str) -> Slot:
        outputs = specification.predictors[0].outputs if parameter == MEAN else 1
        if term.linear and parameter == MEAN:
            outputs = len(specification.likelihood.linear_outputs(outputs))
        column = columns.index(parameter) if parameter in columns else None
        return Slot(prefix_of(parameter), _shape(outputs), column)

    return slot_for(term.parameter)._replace(followers=tuple(map(slot_for, term.followers)))


def _add(sums: Any, part: Any) -> Any:
    """A linear term has no value for the first class, and adds to the last columns."""
    if jnp.ndim(sums) == 2 and jnp.ndim(part) and part.shape != sums.shape:
        part = part.reshape(len(part), -1)
        return sums.at[:, -part.shape[1] :].add(part)
    return sums + part


def _through_total(
    standard: Values, columns: Sequence[str], specification: Specification
) -> Values:
    """The same sums, once effect handlers have seen them. Of two classes' it shows the second."""
    mean = standard[MEAN]
    shown = standard | {MEAN: mean if mean.ndim == 1 else mean[:, -1]}
    has_net = any(term.blocks for term in specification.terms_of(MEAN))
    marked = total(jnp.column_stack([shown[name] for name in columns]), holds_first_block=has_net)
    found = dict(zip(columns, marked.T, strict=True))
    return found if mean.ndim == 1 else found | {MEAN: mean.at[:, -1].set(found[MEAN])}


def _setting(specification: Specification, rows: Rows, others: Values, layout: Any) -> Setting:
    mean, arms = specification.predictors[0], specification.noise.arms
    relative = {x.parameter for x in specification.predictors if x.relative}
    return Setting(
        layout=layout,
        shape=_shape(mean.outputs),
        classes=specification.classes,
        spread=mean.spread,
        noise=specification.noise,
        predicted={name: value for name, value in others.items() if name not in relative},
        shifts={name: others[name] for name in relative & others.keys()},
        trials=rows.get(TRIALS),
        arms=rows[TREATMENT][:, :arms] if arms else None,
        level=mean.level,
        errors=rows.get(ERROR),
        strata=rows.get(STRATA),
    )


def _shape(outputs: int) -> tuple[int, ...]:
    return (outputs,) * (outputs > 1)
