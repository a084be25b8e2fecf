"""What the descriptions of a `Specification` share: the names and the units of its results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pp_stonet.encoding.design import INTERCEPT
from pp_stonet.encoding.inputs import InputEncoder
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.model import evaluate
from pp_stonet.model.families.base import Family
from pp_stonet.model.layout import Layout
from pp_stonet.model.program import Program
from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.model.summand import MEAN, prefix_of
from pp_stonet.runtime.rows import LARGE_TABLE, LINK, Rows, Values, count_rows
from pp_stonet.spec.description import Description, Quantity
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.labels import Sample, Scale, Variable, with_prefix
from pp_stonet.terms.net import Net

PILOTS_MEDIAN = 0.5  # of a log-normal sigma, until the noise floor is known
_LEAST_EXCESS = 0.1  # of the floor; an estimate of the noise cannot lie on it


def scale_of(predictor: Predictor, family: Family, target: TargetEncoder) -> Scale:
    """What takes a parameter's standardised terms to its link, in the table's units."""
    if parameter := family.parameter(predictor.parameter):
        units = np.log(target.output_scale) if parameter.has_units else 0.0
        return Scale(prefix_of(parameter.name), predictor.level + units, 1.0)
    fed = family.linear_outputs(predictor.outputs)
    axis = {"predictor": [str(target.labels[k]) for k in fed]} if len(fed) > 1 else {}
    if family.link == "log":
        return Scale("", predictor.level + np.log(target.scale), target.spread, axis)
    return Scale("", target.centres + predictor.level, target.scales, axis)


@dataclass(frozen=True, kw_only=True, eq=False)
class BuiltIn(Description):
    specification: Specification
    # Whether `posterior` holds the response's root mean square noise as its sigma.
    sigma_by_rows: bool
    wider: tuple[Net, ...] | None = None  # the nets for a sharp truth, until a pilot has chosen

    @property
    def family(self) -> Family:
        return self.specification.likelihood

    @property
    def terms(self) -> Sequence[Any]:
        return self.specification.terms

    @property
    def net_inputs(self) -> InputEncoder | None:
        """How the nets' inputs were made from a table's columns, if they were."""
        return None

    def program(self, rows: Rows) -> Program:
        return self.specification.program(rows)

    def with_terms(self, terms: Sequence[Any]) -> Self:
        return replace(self, specification=replace(self.specification, terms=tuple(terms)))

    def with_net_noise(self, noise: Any) -> Self:
        """The same model with another latent noise in each net."""

        def changed(net: Net) -> Net:
            return replace(net, network=net.network._replace(noise=noise))

        return self.with_terms([changed(x) if isinstance(x, Net) else x for x in self.terms])

    @property
    def reads_ranks(self) -> bool:
        return any(term.ranked for term in self.terms if isinstance(term, Net))

    @property
    def awaits_widths(self) -> bool:
        return self.wider is not None

    def sized(self, *, widen: bool) -> Self:
        chosen = {net.blocks: net for net in self.wider or () if widen}
        return replace(self.with_terms([chosen.get(x.blocks, x) for x in self.terms]), wider=None)

    @property
    def noise_floor(self) -> tuple[float, ...]:
        return self.specification.noise.least

    def with_noise_floor(self, sizes: tuple[float, ...]) -> Self:
        noise = self.specification.noise
        median = noise.median and tuple(size or PILOTS_MEDIAN for size in sizes)
        noise = noise._replace(least=sizes, median=median)
        return replace(self, specification=replace(self.specification, noise=noise))

    def above_floor(self, starts: Rows) -> Values:
        return self._with_noise_size(starts, np.maximum)

    def less_floor(self, estimates: Rows) -> Values:
        def excess(size: np.ndarray, floor: np.ndarray) -> np.ndarray:
            return np.sqrt(np.maximum(size**2 - floor**2, (_LEAST_EXCESS * floor) ** 2))

        return self._with_noise_size(estimates, excess)

    def _with_noise_size(self, values: Rows, change: Callable[..., np.ndarray]) -> Values:
        """Unconstrained values, whose noise has the size `change(size, floor)`."""
        noise = self.family.noise_parameter
        if not (noise and any(self.noise_floor) and noise.name in values):
            return dict(values)
        logs, floor = values[noise.name], np.maximum(self.noise_floor, 1e-6).squeeze()
        size = change(np.exp(noise.power * logs.astype(float)), floor)
        return {**values, noise.name: (np.log(size) / noise.power).astype(logs.dtype)}

    @property
    def has_varying_noise(self) -> bool:
        return self.specification.predictor("sigma") is not None

    def scale(self, parameter: str) -> Scale:
        predictor = self.specification.predictor(parameter) or Predictor(parameter)
        return scale_of(predictor, self.family, self.target)

    def term_of(self, block: Layout) -> Any:
        return next(term for term in self.terms if block.name in term.blocks)

    def parameters_of(self, block: Layout) -> tuple[str, ...]:
        term = self.term_of(block)
        return term.parameter, *term.followers

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return MEAN, *(parameter.name for parameter in self.family.parameters)

    @property
    def of_the_mean(self) -> tuple[str, ...]:
        return self.family.of_the_mean

    @property
    def has_identity_link(self) -> bool:
        return self.family.link == "identity"

    def variable(self, block: Layout, name: str) -> str:
        parameter = self.term_of(block).parameter
        nets = [term for term in self.terms if term.blocks and term.parameter == parameter]
        return f"{block.name}_{name}" if len(nets) > 1 else prefix_of(parameter) + name

    def output_suffixes(self, block: Layout) -> list[str]:
        if followers := self.term_of(block).followers:
            return ["", *(f"[{name}]" for name in followers)]
        return super().output_suffixes(block)

    def quantities(self, program: Program) -> dict[str, Quantity]:
        found = super().quantities(program) | {LINK: self._link()}
        for parameter in self.family.parameters:
            scaled = parameter.has_units and self.family.link == "identity"
            each = [
                TargetEncoder(x.name, scale=x.scale if scaled else 1.0) for x in self.target.each
            ]
            units = TargetEncoder(parameter.name, parts=tuple(each)) if len(each) > 1 else each[0]
            value = evaluate.OfResponse(parameter.value)
            found[parameter.name] = Quantity(value, replace(units, name=parameter.name))
        return found

    def _link(self) -> Quantity:
        target, units = self.target, self.target
        if self.family.link != "identity":
            units = TargetEncoder(LINK, centre=float(np.log(target.scale)))
            followers = [TargetEncoder(x.name) for x in self.family.parameters if x.follows]
            if followers:
                units = TargetEncoder(LINK, parts=(replace(units, name=target.name), *followers))
            elif self.specification.predictors[0].outputs > 1:
                units = TargetEncoder(
                    LINK, parts=tuple(TargetEncoder(str(x)) for x in target.labels)
                )
        return Quantity(evaluate.SiteValue(LINK), units)

    def parameters(self, program: Program, draws: Rows, rows: Rows) -> dict[str, Variable]:
        """Coefficients first, then the family's parameters, and then what varies by group."""
        averaged = self.net_inputs is not None and (
            count_rows(rows) <= LARGE_TABLE or any(getattr(x, "centred", 0) for x in self.terms)
        )
        values, net_means = evaluate.summaries(program, draws, rows, average_blocks=averaged)
        if self.noise_floor and (noise := self.family.noise_parameter) and noise.name in values:
            least = np.squeeze(self.noise_floor)
            values[noise.name] = noise.floored(values[noise.name], least, np.hypot)
        first: dict[str, Variable] = {}
        last: dict[str, Variable] = {}
        for predictor in self.specification.predictors:
            name, terms = predictor.parameter, self.specification.terms_of(predictor.parameter)
            nets = [term for term in terms if term.blocks]
            share = partial(self._share, predictor, nets[0].followers if nets else ())
            means = [share(net_means[x]) for net in nets for x in net.blocks if averaged]
            sample = Sample(
                values=values,
                scale=self.scale(name),
                net_mean=np.sum(means, axis=0) if means else None,
                share=share,
                alone=self.treatment is None,
                inputs=self.net_inputs,
                program=program,
                draws=draws,
                rows=rows,
            )
            for term in terms:
                sample = term.identified(sample)
            for term in terms:
                variables = with_prefix(prefix_of(name), term.variables(sample))
                (last if term.grouping else first).update(variables)
                if isinstance(term, Coefficients) and name == MEAN:
                    first |= self._ratios(term, sample)
        return self._with_the_familys(first, program, values) | last

    def _share(self, predictor: Predictor, followers: tuple[str, ...], outputs: Any) -> np.ndarray:
        """A parameter's part of a net's outputs (..., output), as its linear terms count."""
        if followers:
            return outputs[..., (MEAN, *followers).index(predictor.parameter)]
        if predictor.outputs > len(self.family.linear_outputs(predictor.outputs)) > 0:
            outputs = outputs[..., 1:] - outputs[..., :1]
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs

    def _ratios(self, term: Coefficients, sample: Sample) -> dict[str, Variable]:
        slopes = [k for k, regressor in enumerate(term.regressors) if regressor.parts]
        names = [term.regressors[k].name for k in slopes]
        ratios = self.family.ratios(term.in_units(sample)[:, slopes], sample.values)
        return {name: Variable(x, {f"{name}_dim": names}) for name, x in ratios.items() if slopes}

    def _with_the_familys(
        self, coefficients: dict[str, Variable], program: Program, values: Values
    ) -> dict[str, Variable]:
        constant = [x.name for x in self.family.parameters if x.is_site and not x.follows]
        latent_noise = [site.name for site in program.global_sites if site.role == "noise"]
        shown = *constant, *latent_noise, *self.family.derived
        found = coefficients | {name: Variable(values[name]) for name in shown if name in values}
        if "sigma" in constant and "sigma" in values:
            found["sigma"] = Variable(self.scale(MEAN).unit * values["sigma"])
        if self.family.support == "ordered" and self.specification.term(Coefficients) is not None:
            level = found.pop(INTERCEPT).draws[:, None]  # as in R's polr, the cutpoints hold it
            found["cutpoints"] = Variable(values["cutpoints"] - level)
        return found

    @property
    def summaries(self) -> tuple[str, ...]:
        return ("sigma",) * (self.sigma_by_rows and self.target.support != "real")

    def row_averages(self, variance: Any, gate: Any) -> Values:
        found = {} if gate is None else self.family.averages(gate)
        if variance is None or not self.sigma_by_rows:
            return found
        return {"sigma": self.target.scales * np.sqrt(variance.mean(axis=1, dtype=float))} | found

    def cautions(self, parameters: Mapping[str, Variable]) -> list[str]:
        """A copy for a follower would only repeat the mean's."""
        followers = {name for term in self.terms for name in term.followers}
        return [
            text
            for term in self.terms
            if term.parameter not in followers
            for text in term.cautions(
                parameters, self.scale(term.parameter), self.specification.terms_of(term.parameter)
            )
        ]

    @property
    def jump_sites(self) -> list[str]:
        return [site for term in self.terms for site in term.jump_sites]

    @property
    def nuisance_sites(self) -> list[str]:
        return [site for term in self.terms for site in term.nuisance_sites]
