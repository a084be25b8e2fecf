"""From the arguments of `ps.fit` to encoded rows, and the description of their model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pp_stonet.descriptions.default_family import REASONS, default_family, family_for_support
from pp_stonet.descriptions.formula_defaults import describe_formula
from pp_stonet.descriptions.formula_rows import Terms, implied_family, prepare_formula
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_defaults import describe_table, prepare_for, with_intercepts
from pp_stonet.model.user_priors import as_replacements
from pp_stonet.tables import Prepared, as_frame
from pp_stonet.tables.copies import without_copies
from pp_stonet.tables.formula_syntax import parse
from pp_stonet.train.options import as_trainer


class BySupport(str):
    """A family that the target's support chose. Passed as `family`, it is the default again."""


@dataclass(frozen=True)
class Specified:
    table: Prepared
    family: str
    terms: Terms | None  # of a formula
    suited: str | None  # as in the description
    treated: bool

    @property
    def by_support(self) -> bool:
        return isinstance(self.family, BySupport)


def specify(
    data: Any, target: Any, formula: str | None, options: Mapping[str, Any], **columns: Any
) -> Specified:
    """`options` may hold the family, prior, trainer, draws and treatment; see also `prepare`."""
    family, syntax = options.get("family"), None if formula is None else parse(formula)
    trainer, chains = as_trainer(options.get("trainer", "hmc")).name, options.get("draws") != 0
    data = as_frame(data) if isinstance(data, str | os.PathLike) else data
    treated = options.get("treatment") is not None
    if (syntax or treated) and (trainer != "hmc" or not chains):
        what = "A formula" if syntax else "treatment="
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

    def prepared(family: str | None) -> tuple[Prepared, Terms | None]:
        if syntax is None:
            return prepare_for(family, data, target, **columns), None
        return prepare_formula(syntax, family, data, **{"drop": (), "categorical": (), **columns})

    table, terms = prepared(family)
    suited = None if syntax and len(syntax.left) > 1 else family_for_support(table)
    if suited and not family and (syntax or not _presumes_normal_noise(table, options)):
        table, terms = prepared(suited)
        note = f"The family is {suited}, as {table.target.name!r} {REASONS[suited]}."
        table = replace(table, notes=(f"{note} To choose another, use family=.", *table.notes))
        return Specified(table, BySupport(suited), terms, None, treated)
    # Normal noise estimates a mean whatever the noise's true shape, and effects are on the mean.
    usual = (
        "gaussian" if (syntax or treated) and not table.target.classes else default_family(table)
    )
    if usual == "mixture" and isinstance(prior := options.get("prior"), Mapping):
        usual = "adaptive" if prior.keys() & {"noise_tail", "noise_skew"} else usual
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
    noise: float | Sequence[float],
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
    description = describe_table(table, as_trainer(trainer), *model, bool(terms), given.treated)
    description = replace(
        description, suited=given.suited, by_support=given.by_support and not terms
    )
    if terms:
        priors = {name: (kind, arguments) for name, kind, arguments in as_replacements(named)}
        # As in bambi, a zero-inflated family that is asked for has one psi: data seldom say more.
        family = description.family
        psi_terms = family.gated and (family.support != "count" or given.by_support)
        return table, describe_formula(description, terms, priors, psi_terms)
    if table.groups is not None and draws:
        return with_intercepts(table, description)
    return table, description
