"""The built-in model for a table, with every default set by a rule on the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pp_stonet import checks
from pp_stonet.descriptions.default_family import default_family, is_tied
from pp_stonet.descriptions.large_defaults import embedded_inputs, large_width
from pp_stonet.descriptions.linear_terms import Varying
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.encoding.design import INTERCEPT, Regressor
from pp_stonet.encoding.grouping import group_entries, group_labels
from pp_stonet.encoding.preparation import Prepared, prepare
from pp_stonet.io.cells import Column
from pp_stonet.model.block import noise_by_layer
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.terms.base import PSI_TERMS
from pp_stonet.model.terms.group_effects import Population
from pp_stonet.model.user_priors import as_replacements
from pp_stonet.runtime.rows import LARGE_TABLE, OFFSET, SLOPES, WEIGHT
from pp_stonet.train.base import Trainer

_SMALL_WIDTHS = 16, 48
_EXACT_WIDTHS = 8, 16  # with which chains can read every row of a large table
# A prior that names such a site is for the model that has them.
_OF_HIERARCHICAL, _OF_VALUE_EFFECTS = "f_unit_scale", {"value_scale", "value_effect"}
_MOST_FIRST_WEIGHTS = 2**15
_LEAST_WIDTH = 8
_MANY_A_GROUP = 10
_LEAST_DISPERSION = 1e-9  # which no count up to the limit can tell from 0


def prepare_for(family: str | None, data: Any, target: Any, **columns: Any) -> Prepared:
    """Encode a table, reading its target as the family needs."""
    support = (
        None if family is None else FAMILIES[checks.one_of("family", family, FAMILIES)].support
    )
    # Where the call needs or implies a single log-odds, two classes stay two.
    single = columns.get("offset") is not None or "required" in columns
    least = 3 if family == "bernoulli" or (family is None and single) else 2
    return prepare(data, target, support=support, least_classes=least, **columns)


def table_rows(table: Prepared) -> dict[str, np.ndarray]:
    rows = {"X": table.X, "y": table.y, **table.entries}
    if table.offset is not None:
        rows[OFFSET] = table.offset
    if table.weights is not None:
        rows[WEIGHT] = table.weights.astype(np.float32)
    return rows


def describe_table(
    table: Prepared,
    trainer: Trainer,
    family: str | None,
    hidden: Sequence[int] | None,
    activation: str | None,
    prior: str | Mapping[str, Any] | None,
    noise: float | Sequence[float] | str,
    temperature: float,
    formula: bool = False,
    treated: bool = False,
    latents: bool = False,
) -> TableDescription:
    """The built-in model for a table, with every default filled in from the training rows.

    For a formula, a treatment or row `latents`, it stays small enough for exact HMC at any size.
    """
    family, target = family or default_family(table), table.target
    chosen, classes = FAMILIES[family], target.classes or ()
    chosen.check(target.name, classes, table.offset is not None)
    if checks.number("temperature", temperature) != 1 and not classes:
        raise ValueError("temperature applies to classes only. Leave it out for regression.")
    if temperature != 1 and trainer.name != "hmc":
        raise ValueError(
            f"trainer={trainer.name!r} does not use temperature. For 'sghmc' and 'iro', give it "
            "as the last of the trainer's variances."
        )
    replaced = dict(prior) if isinstance(prior, Mapping) else {"weights": prior}
    kind, large = replaced.pop("weights", None), len(table.y) > LARGE_TABLE
    usual = (large_width(len(table.y)),) * 2 if large else _SMALL_WIDTHS
    # A row's effect has the errors of two means, so a treatment's network is always lean.
    lean = (large and (formula or latents)) or (treated and not formula)
    if lean:
        usual, large = _EXACT_WIDTHS, False
    if kind is None:
        named = any(site.startswith(_OF_HIERARCHICAL) for site in replaced)
        named |= large and "f_sparsity" in replaced
        kind = trainer.prior
        if kind == "hierarchical" and not (named or (large and hidden is not None)):
            kind = "dense" if large else "ard"
    outputs = len(chosen.predictors(target.name, classes)) * len(target.each)
    hidden = trainer.hidden if hidden is None else hidden
    widths = _default_widths(usual, table.X.shape[1]) if hidden is None else checks.widths(hidden)
    arguments = {
        "inputs": tuple(table.inputs.names[i] for i in table.inputs.owner),
        "hidden": widths,
        "outputs": outputs,
        "activation": activation or ("mixed" if hidden is None and large else "tanh"),
        "noise": noise if isinstance(noise, str) else noise_by_layer(noise, len(widths)),
        "prior": kind,
        "skip": hidden is None,
        "varying_tail": large,
        "steady_shape": not large,
        "family": family,
        "temperature": float(temperature),
        "classes": len(classes),
        "far_columns": table.X.shape[1],
        "gaps": table.inputs.gaps,
        "level": table.level,
        "spread": table.target.spread,
        "replaced": as_replacements(replaced),
        "least_dispersion": _LEAST_DISPERSION,
    }
    if hidden is None and large:
        embedded = embedded_inputs(table)
        if replaced.keys() & _OF_VALUE_EFFECTS and embedded.by_value:
            values = ((j, np.array(own, np.float32)) for j, own in embedded.by_value)
            arguments["value_effects"], embedded = tuple(values), embedded._replace(by_value=())
        if kind == "dense":
            arguments["embedded"] = tuple(embedded)
    return TableDescription(
        target=target,
        arguments=arguments,
        grouped=table.groups is not None,
        copies=table.copies,
        notes=table.notes,
        data_cautions=table.cautions,
        written=table.conventions,
        inputs=table.inputs,
        named=table.named,
        tied=chosen.continuous and table.y.ndim == 1 and bool(is_tied(table.y, table.weights)),
        groups=Column("", table.given["groups"]).texts if table.named.get("groups") else (),
    )


def _default_widths(usual: tuple[int, int], columns: int) -> tuple[int, ...]:
    """The usual ones, but for a first layer that very many columns would make too large."""
    first, last = usual
    affordable = 2 ** (max(_MOST_FIRST_WEIGHTS // max(columns, 1), _LEAST_WIDTH).bit_length() - 1)
    return min(first, affordable), last


def with_intercepts(
    table: Prepared, description: TableDescription
) -> tuple[Prepared, TableDescription]:
    """An intercept for each of the table's groups. Trainers leave them at 0, as for a new group."""
    column = Column(table.named["groups"] or "groups", table.given["groups"])
    labels = group_labels(column)
    entries = group_entries([(column, labels)], len(table.y))
    entries[SLOPES] = np.ones((len(table.y), 1), np.float32)
    # Mini-batch chains hardly move along the ridge of spread * z, which many rows a group make.
    centred = len(table.y) > max(LARGE_TABLE, _MANY_A_GROUP * len(labels))
    population = Population(len(labels), (("HalfNormal", (("scale", 1.0),)),), False, centred)
    varying = Varying((column.name,), labels, (Regressor(INTERCEPT, "", ()),))
    terms = {"group_effects": (tuple(population),)}
    description = description.with_arguments(
        **terms, **{PSI_TERMS: terms} if description.family.gated else {}
    )
    return replace(table, entries=entries), replace(description, varying=(varying,))
