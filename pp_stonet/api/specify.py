"""From the arguments of `ps.fit` to encoded rows, and the description of their model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.descriptions.default_family import (
    REASONS,
    default_family,
    family_for_support,
    holds_counts,
)
from pp_stonet.descriptions.formula_defaults import describe_formula
from pp_stonet.descriptions.formula_rows import Terms, implied_family, prepare_formula, spelt_as_in
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_defaults import describe_table, prepare_for, with_intercepts
from pp_stonet.descriptions.uncertain_columns import (
    Completion,
    complete,
    is_asked_for,
    missing_advice,
)
from pp_stonet.encoding.copies import without_copies
from pp_stonet.encoding.formula_syntax import Syntax, callee, parse
from pp_stonet.encoding.preparation import Prepared, as_names
from pp_stonet.io.frames import as_frame
from pp_stonet.model.block import noise_by_layer
from pp_stonet.model.shape import NEGLIGIBLE_NOISE
from pp_stonet.model.user_priors import as_replacements
from pp_stonet.train.options import as_trainer


class BySupport(str):
    """A family that the target's support chose. Passed as `family`, it is the default again."""


_TO_CHOOSE = "To choose another, use family=."


@dataclass(frozen=True)
class Specified:
    table: Prepared
    family: str
    terms: Terms | None  # of a formula
    suited: str | None  # as in the description
    treated: bool
    completion: Completion | None = None  # if some inputs' true values are latents

    @property
    def by_support(self) -> bool:
        return isinstance(self.family, BySupport)

    def as_seen(self, table: Prepared) -> pd.DataFrame:
        """The inputs of its rows before any cell was filled, with their standard errors."""
        if self.completion is None:
            return table.frame
        names = dict.fromkeys([*table.frame, *self.completion.error_columns])
        seen = self.completion.seen.iloc[table.positions]
        return pd.DataFrame(
            {x: (seen if x in seen else table.frame)[x].array for x in names}, table.index
        )


def specify(
    data: Any, target: Any, formula: str | None, options: Mapping[str, Any], **columns: Any
) -> Specified:
    """`options` may hold the family, prior, trainer, draws, treatment, missing and measured.

    For `columns`, see `prepare`.
    """
    family, syntax = options.get("family"), None if formula is None else parse(formula)
    trainer, chains = as_trainer(options.get("trainer", "hmc")).name, options.get("draws") != 0
    data = as_frame(data) if isinstance(data, str | os.PathLike) else data
    treated = options.get("treatment") is not None
    uncertain = is_asked_for(options)
    if (syntax or treated or uncertain) and (trainer != "hmc" or not chains):
        what = "A formula" if syntax else "treatment=" if treated else "A model of the inputs"
        raise ValueError(f"{what} needs chains, and the default trainer. Leave both as they are.")
    if syntax:
        if target is not None:
            raise ValueError("The formula names the response, so leave target out.")
        family, data = implied_family(syntax, family), as_frame(data)
    elif isinstance(target, str) and "~" in target and target not in as_frame(data).columns:
        raise ValueError(f"The target looks like a formula. Pass it as formula={target!r}.")
    if family == "binomial" and not (syntax and "trials" in syntax.left):
        raise ValueError(
            "family='binomial' needs the trials: formula='p(successes, trials) ~ ...'. For "
            "single trials use family='bernoulli'."
        )

    completion, data = None, as_frame(data) if uncertain else data
    if uncertain:
        data = spelt_as_in(syntax, data) if syntax else data
        completion = complete(data, target, syntax, options, columns)
    if completion:
        data = completion.filled
        columns["drop"] = [*as_names(columns.get("drop")), *completion.error_columns]
    found = _specified(data, target, syntax, family, options, columns, bool(completion))
    table, cautions = found.table, completion.cautions if completion else []
    notes = completion.notes if completion else missing_advice(table) * (not uncertain)
    table = replace(table, notes=(*table.notes, *notes), cautions=(*table.cautions, *cautions))
    return replace(found, table=table, completion=completion)


def _specified(
    data: Any,
    target: Any,
    syntax: Syntax | None,
    family: str | None,
    options: Mapping[str, Any],
    columns: Mapping[str, Any],
    uncertain: bool,
) -> Specified:
    treated = options.get("treatment") is not None

    def prepared(family: str | None, **changed: Any) -> tuple[Prepared, Terms | None]:
        given = {"drop": (), "categorical": (), **columns, **changed}
        if syntax is None:
            return prepare_for(family, data, target, **given), None
        return prepare_formula(syntax, family, data, **given)

    logged = syntax and len(syntax.left) == 1 and "log" in map(callee, syntax.offsets)
    rates = not family and (logged or columns.get("exposure") is not None)
    if rates and holds_counts(prepared(None, exposure=None)[0]):
        table, terms = prepared("negbinomial")
        note = f"The family is negbinomial, as {table.target.name!r} holds counts with an exposure."
        table = replace(table, notes=(f"{note} {_TO_CHOOSE}", *table.notes))
        return Specified(table, "negbinomial", terms, None, treated)

    table, terms = prepared(family)
    suited = None if syntax and len(syntax.left) > 1 else family_for_support(table)
    if suited and not family and (syntax or not _presumes_normal_noise(table, options)):
        table, terms = prepared(suited)
        note = f"The family is {suited}, as {table.target.name!r} {REASONS[suited]}."
        table = replace(table, notes=(f"{note} {_TO_CHOOSE}", *table.notes))
        return Specified(table, BySupport(suited), terms, None, treated)
    # Normal noise estimates a mean whatever the noise's true shape, and effects are on the mean.
    usual = (
        "gaussian" if (syntax or treated) and not table.target.classes else default_family(table)
    )
    prior = options.get("prior")
    named = isinstance(prior, Mapping) and prior.keys() & {"noise_tail", "noise_skew"}
    # Chains over uncertain inputs read every row, and under a mixture cost more and mix worse.
    usual = "adaptive" if usual == "mixture" and (named or uncertain) else usual
    return Specified(table, family or usual, terms, suited, treated)


def _presumes_normal_noise(table: Prepared, options: Mapping[str, Any]) -> bool:
    """As Eve's law alone does, and the papers' trainers, an offset's units, and wide tables."""
    prior, trainer = options.get("prior"), as_trainer(options.get("trainer", "hmc"))
    named = isinstance(prior, Mapping) and any(k.startswith(("sigma", "noise")) for k in prior)
    wide = len(table.inputs.names) > len(table.y)
    papers = options.get("draws") == 0 or trainer.name != "hmc"
    return named or wide or papers or table.offset is not None


def describe(
    given: Specified,
    copies: str,
    draws: int | str,
    trainer: Any,
    hidden: Sequence[int] | None,
    activation: str | None,
    prior: str | Mapping[str, Any] | None,
    noise: float | Sequence[float] | str,
    temperature: float,
) -> tuple[Prepared, TableDescription]:
    """The table without its copies, and its model."""
    terms, named = given.terms, {}
    flexible = terms is None or bool(terms.nets)
    table = without_copies(given.table, copies if flexible or copies != "auto" else "keep")
    if terms and isinstance(prior, Mapping):
        named = {k: x for k, x in prior.items() if k != "weights"}
        prior = prior.get("weights")
    model = str(given.family), hidden, activation, prior, noise, temperature
    trainer, sizes = as_trainer(trainer), noise_by_layer(noise, np.size(noise))
    if isinstance(noise, str) and trainer.name != "hmc":
        raise ValueError(f'trainer={trainer.name!r} cannot learn the noise. Use trainer="hmc".')
    latents = bool(given.completion) or max(sizes, default=0) > NEGLIGIBLE_NOISE
    description = describe_table(table, trainer, *model, bool(terms), given.treated, latents)
    description = replace(
        description, suited=given.suited, by_support=given.by_support and not terms
    )
    if isinstance(noise, str) and not (flexible and description.arguments["hidden"]):
        raise ValueError('noise="learn" needs a network with a hidden layer. Leave it out.')
    if terms:
        priors = {name: (kind, arguments) for name, kind, arguments in as_replacements(named)}
        # As in bambi, a zero-inflated family that is asked for has one psi: data seldom say more.
        family = description.family
        psi_terms = family.gated and (family.support != "count" or given.by_support)
        return table, describe_formula(description, terms, priors, psi_terms)
    if table.groups is not None and draws:
        return with_intercepts(table, description)
    return table, description
