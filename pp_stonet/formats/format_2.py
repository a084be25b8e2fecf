"""From format 2 to format 3.

Format 2 held a built-in model as the keyword arguments of one function, and left out those that
had their default. The defaults here are that function's, and must never change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet import registry
from pp_stonet.encoding.design import Regressor, parts_of
from pp_stonet.encoding.encoder import Columns, Encoder
from pp_stonet.encoding.encodings import Date, Encoding, Levels, Number
from pp_stonet.encoding.expressions import Expression, columns_in, tree_of
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.left_side import LeftSide
from pp_stonet.encoding.scores import Score
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.encoding.uncertain import UncertainInputs
from pp_stonet.formats import sampler_state
from pp_stonet.formats.retired_encodings import LevelsWithNull
from pp_stonet.formats.retired_terms import IndependentExtrapolation, ValueEffects
from pp_stonet.io.conventions import Conventions
from pp_stonet.model.cells import Joint, Root
from pp_stonet.model.embedding import Embedded, Knots
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Noise
from pp_stonet.model.population import Population
from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.model.summand import MEAN
from pp_stonet.model.true_inputs import Fill, Numbers, Product
from pp_stonet.runtime.rows import DESIGN, GROUP
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import GIVEN, LABELS, OWN_GROUP, UNITS
from pp_stonet.spec.grammar import parse
from pp_stonet.terms.base import Term
from pp_stonet.terms.base_logits import BaseLogits
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.context import Network
from pp_stonet.terms.extrapolation import Extrapolation
from pp_stonet.terms.group_effects import GroupEffects, Grouping
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset
from pp_stonet.terms.propensity import Propensity
from pp_stonet.terms.side import RightSide, columns_of
from pp_stonet.terms.treatment import Treatment
from pp_stonet.terms.uncertain_inputs import TrueInputs

Saved = Mapping[str, Any]
_FORMULA_OFFSET = "offset(...)"  # the column that stood for a formula's offsets
_GAPS = "cutpoint_gap", "Gamma", (("concentration", 2.0), ("rate", 1.0))  # their default prior


def to_format_3(tree: xr.DataTree, about: dict[str, Any]) -> dict[str, Any]:
    saved, own = about["description"], tree[OWN_GROUP]
    if LABELS not in own.data_vars:
        labels, count = tree["observed_data"].dataset["row"].values, own.sizes["training_row"]
        own[LABELS] = xr.Variable("training_row", labels if len(labels) == count else range(count))
    if "sampler_state" in tree.children:
        state, sampler = tree["sampler_state"].to_dataset(), about["diagnostics"]["sampler"]
        names = sampler_state.new_names(sampler, list(map(str, state)))
        tree["sampler_state"] = xr.DataTree(state.rename_vars(names))
        shapes = {str(k): x.shape[2:] for k, x in tree["unconstrained_posterior"].data_vars.items()}
        if not sampler_state.can_go_on(sampler, shapes, own.sizes["training_row"]):
            del tree["sampler_state"]

    kind = "table" if saved["kind"] == "formula" else saved["kind"]
    fields = {
        "target": target_of(saved["target"]),
        "grouped": saved["grouped"],
        "copies": saved.get("copies", 0),
        "notes": saved["notes"],
        "data_cautions": saved.get("data_cautions", ()),
        "written": Conventions.from_dict(saved.get("written") or {}),
        "dims": saved["dims"],
    }
    if kind == "table":
        fields |= _Table(saved, own).fields()
    elif kind == "post":
        fields |= _post(saved, fields["target"], own)
    else:
        fields |= {k: saved[k] for k in ("model", "arguments", "arrays", "optional", "signature")}
    description = registry.find(registry.DESCRIPTIONS[kind], Description)(**fields)
    return about | {"description": description}


def target_of(saved: Saved) -> TargetEncoder:
    if "classes" in saved:
        return TargetEncoder(saved["name"], tuple(saved["classes"]))
    numbers = {k: saved[k] for k in ("name", "centre", "scale", "unit", "support", "spread")}
    return TargetEncoder(**numbers, parts=tuple(map(target_of, saved["parts"])))


def _joint(means: np.ndarray, whitening: np.ndarray) -> Joint:
    """Every input leads."""
    return Joint(means, Root(whitening, np.zeros_like(whitening[0])))


def _encoding(saved: Saved) -> Encoding:
    fields: Any = {k: tuple(x) if isinstance(x, list) else x for k, x in saved.items()}
    return {kind.kind: kind for kind in (Number, Date, Levels)}[fields.pop("kind")](**fields)


def _input(saved: Saved) -> Encoding:
    own = _encoding(saved)
    guesses = isinstance(own, Levels) and not own.missing and len(own.lost_to_pandas) == 1
    return LevelsWithNull(**vars(own)) if guesses else own


def inputs_of(saved: Saved) -> InputEncoder:
    return InputEncoder(tuple(map(_input, saved["inputs"])), tuple(saved["layout"]))


def _network(arguments: Saved) -> Network:
    embedded = None
    if any(arguments.get("embedded", ())):
        periodic, by_value, by_level = arguments["embedded"]
        embedded = Embedded(tuple(Knots(*knots) for knots in periodic), by_value, by_level)
    return Network(
        hidden=tuple(arguments["hidden"]),
        activation=arguments.get("activation", "tanh"),
        prior=arguments["prior"],
        skip=arguments["skip"],
        noise=arguments["noise"],
        embedded=embedded,
    )


def specification_of(
    arguments: Saved, terms: Sequence[Term], followers: Sequence[Predictor] = ()
) -> Specification:
    """The model that these arguments stood for, given its terms."""
    mean = Predictor(
        outputs=1 if followers else arguments["outputs"],
        level=arguments.get("level", 0.0),
        spread=arguments.get("spread", 1.0),
        constant=arguments.get("constant", 0.0),
    )
    noise = Noise(
        gaps=tuple(arguments.get("gaps", ())),
        arms=arguments.get("arms", 0),
        steady_shape=arguments.get("steady_shape", False),
        varying_tail=arguments.get("varying_tail", False),
        least=arguments.get("least_noise", ()),
        median=arguments.get("median_noise", ()),
        least_dispersion=arguments.get("least_dispersion", 1e-3),
    )
    replaced = arguments.get("replaced", ())
    if arguments["family"] == "ordinal" and all(site != _GAPS[0] for site, *_ in replaced):
        replaced = (_GAPS, *replaced)
    return Specification(
        family=arguments["family"],
        predictors=(mean, *followers),
        terms=tuple(terms),
        noise=noise,
        classes=arguments.get("classes", 0),
        temperature=arguments.get("temperature", 1.0),
        replaced=replaced,
    )


def flexible_terms(arguments: Saved, followers: tuple[str, ...] = ()) -> list[Term]:
    """The nets, and any effects of single values."""
    inputs, network = tuple(arguments["inputs"]), _network(arguments)
    if "nets" not in arguments:
        terms: list[Term] = [Net(inputs=inputs, network=network, followers=followers)]
    else:
        terms = [
            Net(
                name=name,
                inputs=tuple(inputs[j] for j in positions),
                positions=positions,
                network=network,
                centred=True,
                followers=followers,
            )
            for name, positions in arguments["nets"]
        ]
    if repeated := arguments.get("value_effects"):
        values = tuple((column, tuple(own.tolist())) for column, own in repeated)
        terms.append(ValueEffects(repeated=values, followers=followers))
    return terms


def _post(saved: Saved, target: TargetEncoder, own: Any) -> dict[str, Any]:
    arguments = dict(saved["arguments"])
    terms = flexible_terms(arguments)
    if "rows_logits" in own.data_vars:
        base = BaseLogits(
            net=terms.pop(),  # type: ignore[arg-type]
            first_log_temperature=arguments["first_log_temperature"],
            biased=tuple(arguments.get("biased", ())),
            keep_order=arguments.get("keep_order", False),
            classes=tuple(map(str, target.labels)),
        )
        terms, arguments["outputs"] = [base], len(target.labels)
    elif "rows_offset" in own.data_vars:
        terms.append(Offset(text="base"))
    same = {k: saved[k] for k in ("width", "names", "base", "temperature", "centre", "scale")}
    same["scales"] = same.pop("scale")
    return same | {"specification": specification_of(arguments, terms), "sigma_by_rows": True}


class _Table:
    """The description of a table or of a formula."""

    def __init__(self, saved: Saved, own: Any) -> None:
        self.saved, self.arguments, self.own = saved, saved["arguments"], own
        self.left, self.side = LeftSide(), RightSide()
        if "formula" in saved:
            self.left, self.side = parse(saved["formula"])
        self.levels: Mapping[str, list[str]] = saved.get("reader", {}).get("levels", {})
        products = (*self.side.products, *(x for bar in self.side.bars for x in bar.effects))
        self.calls = {part.text: part for product in products for part in product if part.computed}
        self.psi = self.arguments.get("psi_terms", {})

    def fields(self) -> dict[str, Any]:
        saved, family = self.saved, FAMILIES[self.arguments["family"]]
        two_parts = bool(family.parameter("psi"))
        shares_nets = two_parts and self.arguments["outputs"] > 1
        terms = self._terms(("psi",) * shares_nets)
        relative = "nets" in self.arguments and "coefficients" not in self.psi
        followers = [Predictor("psi", relative=relative)] * shares_nets

        inputs = inputs_of(saved["inputs"])
        arguments = (x for call in self.side.calls_of("net") for x in call.arguments)
        computed = {x: None for x in arguments if x.computed and x.text in inputs.names}
        inputs = replace(inputs, computed=tuple(computed))
        kept = self._kept_columns(inputs, terms)
        if saved["grouped"] and (name := f"rows_{GROUP}") in self.own.data_vars:
            self._number_the_groups(name)

        sigma = family.parameter("sigma")
        constant = bool(sigma and sigma.is_site)
        of_formula = family.support == "real" and not constant
        return {
            "specification": specification_of(self.arguments, terms, followers),
            "sigma_by_rows": of_formula if "formula" in saved else not (two_parts and constant),
            "formulas": (saved["formula"],) if "formula" in saved else (),
            "left": self.left,
            "encoder": self._encoder(inputs, kept),
            "inputs": inputs,
            "named": {k: x for k, x in saved["named"].items() if x != _FORMULA_OFFSET},
            "kept_columns": kept,
            "priors": saved.get("priors", {}),
            "groups": tuple(saved["groups"]),
            "tied": saved.get("tied", False),
            "suited": saved.get("suited"),
        }

    def _terms(self, followers: tuple[str, ...]) -> list[Term]:
        terms = flexible_terms(self.arguments, followers)
        for k, call in enumerate(self.side.calls_of("net")):
            terms[k] = replace(terms[k], text=call.text)
        terms += self._linear_terms(MEAN, self.arguments) + self._linear_terms("psi", self.psi)

        named, written = self.saved["named"], Offset.written_in(self.side)
        roles = tuple(
            x for x in ("offset", "exposure") if named.get(x, _FORMULA_OFFSET) != _FORMULA_OFFSET
        )
        if written or roles:
            texts = [call.text for call in self.side.calls_of("offset")] + list(roles)
            unit = target_of(self.saved["target"]).offset_unit
            terms.append(
                Offset(text=" + ".join(texts), expressions=written, roles=roles, unit=unit)
            )
        if self.saved.get("treatment"):
            terms.append(self._treatment(followers * ("treatment" in self.psi)))
        extrapolation = (
            Extrapolation if "far_columns" in self.arguments else IndependentExtrapolation
        )
        terms.append(extrapolation(followers=followers))
        return terms + ([self._true_inputs()] if self.saved.get("uncertain") else [])

    def _regressors(self, saved: Sequence[Any]) -> tuple[Regressor, ...]:
        """A part was a text and the position of its level, or -1 for a number."""

        def part(text: str, level: int) -> tuple[Expression, str | None]:
            expression = self.calls.get(text, Expression(text))._replace(as_levels=level >= 0)
            return expression, self.levels[text][level] if level >= 0 else None

        return tuple(
            Regressor(term, label, tuple(part(*pair) for pair in parts), centre, scale)
            for term, label, parts, centre, scale in saved
        )

    def _linear_terms(self, parameter: str, arguments: Saved) -> list[Term]:
        terms: list[Term] = []
        if "coefficients" in arguments:
            regressors = self._regressors(self.saved["regressors"])
            coefficients = Coefficients(
                parameter=parameter,
                text=" + ".join(dict.fromkeys(regressor.term for regressor in regressors)),
                expressions=parts_of(regressors),
                entry=DESIGN,
                priors=arguments["coefficients"],
                regressors=regressors,
                stated=tuple(self.saved["own_priors"]),
            )
            terms.append(coefficients)
        if "group_effects" in arguments:
            groupings, by_formula = [], "formula" in self.saved
            for factor, labels, effects in self.saved["varying"]:
                new = not by_formula or ":".join(factor) == self.saved["by_groups"]
                groupings.append(Grouping(factor, tuple(labels), self._regressors(effects), new))
            group_effects = GroupEffects(
                parameter=parameter,
                text=" + ".join(name for grouping in groupings for name in grouping.names),
                expressions=parts_of([x for grouping in groupings for x in grouping.effects]),
                entry_prefix="",
                populations=tuple(Population(*own) for own in arguments["group_effects"]),
                groupings=tuple(groupings),
                averaged=not by_formula,
            )
            terms.append(group_effects)
        return terms

    def _treatment(self, followers: tuple[str, ...]) -> Treatment:
        fields = dict(self.saved["treatment"])
        if saved := fields["propensity"]:
            model = specification_of(saved["arguments"], flexible_terms(saved["arguments"]))
            columns = saved["columns"], saved["regressors"]
            fields["propensity"] = Propensity(*columns, model, saved["estimates"])
        counts = self.arguments.get("treatment", (0, 0))
        text = f"treatment={fields['name']!r}"
        return Treatment(text=text, counts=counts, followers=followers, **fields)

    def _true_inputs(self) -> TrueInputs:
        saved, (fills, products) = self.saved["uncertain"], self.arguments["true_inputs"]
        scores = tuple(Score(**x | {"encoding": _encoding(x["encoding"])}) for x in saved["scores"])
        parts = self._regressors(self.saved.get("parts", ()))
        means, whitening, *tables = self.arguments["the numbers"]
        pilot = _joint(saved["means"], saved["whitening"])
        return TrueInputs(
            expressions=parts_of(parts),
            fills=tuple(Fill(*own) for own in fills),
            products=tuple(Product(*own) for own in products),
            inputs=UncertainInputs(scores, inputs_of(saved["known"]), saved["axes"], pilot),
            parts=parts,
            tables=Numbers(_joint(means, whitening), *tables),
        )

    def _kept_columns(self, inputs: InputEncoder, terms: Sequence[Term]) -> tuple[str, ...]:
        """The file holds them by position, in this order."""
        if "formula" not in self.saved:
            return ()
        names = [column for name in inputs.names for column in inputs.sources(name)]
        for term in terms:
            for regressors in term.designs.values():
                names += [name for regressor in regressors for name in sorted(regressor.columns)]
        names += columns_of(Offset.written_in(self.side))
        names += sorted({name for term in terms for name in term.grouping})
        named = {*self.side.columns, *self.left.columns}
        return tuple(x for x in dict.fromkeys(names) if x in named or x not in inputs.names)

    def _encoder(self, inputs: InputEncoder, kept: Sequence[str]) -> Encoder:
        """A formula's own readings come before those of its nets."""
        reader = self.saved.get("reader", {})
        varying = self.saved.get("varying", ())
        factors = [name for factor, *_ in varying for name in (*factor, ":".join(factor))]
        encoder = Encoder(
            categorical=tuple(reader.get("categorical", ())),
            exact=tuple(dict.fromkeys(factors)),
            moments={text: tuple(x) for text, x in reader.get("moments", {}).items()},
        )
        for encoding in inputs.encodings:
            readings: Any = encoder.factors if isinstance(encoding, Levels) else encoder.quantities
            readings[encoding.name] = encoding
        unscaled: Any = {"centre": 0.0, "scale": 1.0}
        for name, unit in reader.get("units", {}).items():
            encoder.quantities[name] = Number(name=name, unit=unit, **unscaled)
        for name, day_first in reader.get("day_first", {}).items():
            encoder.quantities[name] = Date(name=name, day_first=day_first, **unscaled)

        by_column = {":".join(factor): labels for factor, labels, _ in varying}
        for text, levels in sorted(self.levels.items(), key=lambda pair: pair[0] in kept):
            name = text if text in kept or text in inputs.names else columns_in(tree_of(text))[0]
            by_column[name] = by_column.get(name) if name in factors else levels
        for name, levels in by_column.items():
            if levels:
                encoder.factors[name] = Levels(
                    name=name, levels=tuple(levels), shares=(0.0,) * len(levels)
                )

        # The columns of a factor such as a:b had no levels of their own.
        frame = pd.DataFrame({name: self.own[f"{GIVEN}{k}"].values for k, name in enumerate(kept)})
        for name in set(factors) & set(kept):
            Columns(encoder, frame).factor(name)
        return encoder

    def _number_the_groups(self, entry: str) -> None:
        titles = [":".join(factor) for factor, *_ in self.saved["varying"]]
        title = self.saved["named"]["groups"]
        column = titles.index(title) if title in titles else -1
        self.own[UNITS] = xr.Variable("training_row", self.own[entry].values[:, column])
