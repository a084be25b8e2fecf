"""`specify`, the one function that turns a user's arguments into a model with no default left.

Every rule reads the training rows alone. The rules for the family and the network have files of
their own.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from pp_stonet.encoding.copies import under_rule
from pp_stonet.encoding.jacobian import learn_jacobian
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.model.censored import EXACT, INTERVAL
from pp_stonet.model.families import FAMILIES
from pp_stonet.model.families.base import Family, Noise
from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.model.summand import MEAN
from pp_stonet.model.user_priors import Replacements, as_replacements, distribution, require_range
from pp_stonet.runtime.folds import equal_rows, is_replicated
from pp_stonet.runtime.rows import (
    CENSORING,
    ENTRY,
    ERROR,
    LARGE_TABLE,
    TRIALS,
    UPPER,
    WEIGHT,
    Values,
    take,
    weights_of,
    without_weights,
)
from pp_stonet.spec.built_in import PILOTS_MEDIAN, scale_of
from pp_stonet.spec.censored_priors import following_the_noise
from pp_stonet.spec.default_family import Choice, choose_family, is_tied
from pp_stonet.spec.default_network import (
    default_network,
    is_piloted,
    is_wide,
    simple_net,
)
from pp_stonet.spec.reading import Reading
from pp_stonet.spec.request import Request
from pp_stonet.spec.table import TableDescription
from pp_stonet.spec.training import TrainingData, as_stored, constant_data
from pp_stonet.terms.base import Term, term_classes, with_entries
from pp_stonet.terms.coefficients import Coefficients
from pp_stonet.terms.context import Context, Priors, half_normal
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset
from pp_stonet.terms.side import RightSide, columns_of
from pp_stonet.terms.strata import Strata
from pp_stonet.terms.treatment import Treatment

_FEW_COPIES = 0.1  # of the rows


def specify(request: Request) -> tuple[TableDescription, TrainingData]:
    """The model for a request, and its encoded rows."""
    reading = Reading(request)
    choice = choose_family(reading)
    family, formulas = FAMILIES[choice.family], reading.formulas
    bars = formulas.sides[MEAN].bars if family.support in ("real", "positive", "unit") else ()
    table = under_rule(choice.table, request.copies, [bar.columns for bar in bars])
    rows = _first_rows(reading, table)
    jacobian, notes = learn_jacobian(table.columns, formulas.left.response, table.target, rows)
    rows, table = rows | jacobian, replace(table, notes=(*table.notes, *notes))
    _check_family(family, reading, table)

    stated = dict(request.prior) if isinstance(request.prior, Mapping) else {}
    by_name = as_replacements({name: x for name, x in stated.items() if name != "weights"})
    priors = Priors({name: (kind, arguments) for name, kind, arguments in by_name})
    predictors = {name: _predictor(name, family, reading, table, rows) for name in formulas.sides}
    context = Context(
        side=formulas.sides[MEAN],
        scale=scale_of(predictors[MEAN], family, table.target),
        table=table,
        columns=table.columns,
        priors=priors,
        network=default_network(reading, table),
        lone_net=reading.lone_net,
        mini_batches=is_wide(reading, table),
        piloted=is_piloted(reading, table),
        treatment=request.treatment,
        completion=reading.completion,
    )
    terms, rows = _learn_terms(context, reading, choice, predictors, rows)

    specification = Specification(
        family=choice.family,
        predictors=_with_followers(predictors, terms, reading.lone_net),
        terms=terms,
        noise=_noise(terms, context, family, rows, formulas.sides),
        classes=len(table.target.classes or ()),
        temperature=float(request.temperature),
        replaced=_site_priors(context, family, reading),
    )
    specification = following_the_noise(specification, rows)
    if specification.replaced:
        _check_site_priors(specification, rows, list(priors.chosen))
    description = _description(specification, reading, choice, context, rows)
    _check_further_formulas(description)
    if context.piloted and specification.term(Net) is not None:
        simple = [simple_net(x) if isinstance(x, Net) else x for x in terms]
        sharp = tuple(x.with_ranks(table.X) for x in terms if isinstance(x, Net))
        description = replace(description.with_terms(simple), wider=sharp)
    return description, _training_data(description, reading, table, rows)


def _first_rows(reading: Reading, table: Prepared) -> Values:
    """The entries that belong to no term."""
    left = reading.formulas.left
    given = None if left.censored else table.response
    rows = {"X": table.X} | left.observed(table.columns, table.target, given)
    if table.weights is not None:
        rows[WEIGHT] = table.weights.astype(np.float32)
    if reading.completion:
        rows |= take(reading.completion.entries, table.positions)
    return rows


def _check_family(family: Family, reading: Reading, table: Prepared) -> None:
    classes = table.target.classes or ()
    written = Offset.written_in(reading.formulas.sides[MEAN])
    shifted = bool(written or table.named.keys() & {"offset", "exposure"})
    family.check(table.target.name, classes, shifted)
    for name, side in reading.formulas.sides.items():
        if Strata.written_in(side) and not (family.stratified and name == MEAN):
            raise ValueError(
                "strata(...) belongs in the first formula, under family='royston_parmar'. For a "
                "spread that differs by level, give the family's parameter a formula, such as "
                "'alpha ~ C(g)'."
            )
    if reading.request.temperature != 1 and not classes:
        raise ValueError("temperature applies to classes only. Leave it out for regression.")
    if family.support == "ordered" and not reading.formulas.sides[MEAN].has_intercept:
        raise ValueError("The cutpoints are centred, so keep the intercept. Remove 0 or -1.")


def _predictor(
    name: str, family: Family, reading: Reading, table: Prepared, rows: Values
) -> Predictor:
    side, target = reading.formulas.sides[name], table.target
    if parameter := family.parameter(name):
        offsets = [table.columns.numbers(x).mean() for x in Offset.written_in(side)]
        if offsets and parameter.has_units:  # they then carry the response's units
            offsets.append(-np.log(target.output_scale))
        level = parameter.usual(target.spread) - np.round(sum(offsets))
        predictor = Predictor(name, level=float(level) + 0.0)
    else:
        level = table.level
        if TRIALS in rows:
            each = 1 if table.weights is None else table.weights
            share = (np.sum(each * table.y) + 0.5) / (np.sum(each * rows[TRIALS]) + 1)
            level += float(np.round(logit(share)))
        outputs = len(family.predictors(target.name, target.classes or ())) * len(target.each)
        predictor = Predictor(MEAN, outputs, level, target.spread)
    if side.has_intercept:
        return predictor
    scale = scale_of(predictor, family, target)
    return predictor._replace(constant=float(-scale.centre / scale.unit))


def _learn_terms(
    mean: Context, reading: Reading, choice: Choice, predictors: dict[str, Predictor], rows: Values
) -> tuple[tuple[Term, ...], Values]:
    """Every parameter's terms, and the rows with their entries. `mean` is the mean's context."""
    family, target, sides = FAMILIES[choice.family], mean.table.target, reading.formulas.sides
    followers = tuple(x.name for x in family.parameters if x.follows and x.name not in sides)
    # As in bambi, the coefficients of a zero-inflated family that is asked for leave psi alone:
    # counts seldom say more.
    copied = followers if reading.lone_net or family.support != "count" or choice.by_default else ()

    def learnt(kind: Any, context: Context, parameter: str) -> list[Term]:
        shared = followers if parameter == MEAN and kind.following == "shared" else ()
        context = replace(context, link=(family.parameter(parameter) or family).link)
        return [replace(x, parameter=parameter, followers=shared) for x in kind.learn(context)]

    written = [kind for kind in term_classes() if not kind.after_formulas]
    terms: list[Term] = []
    for kind in written:
        terms += learnt(kind, replace(mean, earlier=tuple(terms)), MEAN)
    for name in copied:
        context = replace(mean, scale=scale_of(Predictor(name), family, target))
        terms += [x for k in written if k.following == "copy" for x in learnt(k, context, name)]
    for name in list(sides)[1:]:
        context = replace(
            mean,
            side=sides[name],
            scale=scale_of(predictors[name], family, target),
            entry_prefix=f"{name}: ",
        )
        for kind in written:
            terms += learnt(kind, replace(context, earlier=tuple(terms)), name)
    rows = with_entries(rows, terms, mean.columns)
    for name, side in sides.items():
        _check_level(name, side, [x for x in terms if x.parameter == name], rows)

    for kind in (kind for kind in term_classes() if kind.after_formulas):
        added = learnt(kind, replace(mean, earlier=tuple(terms), rows=rows), MEAN)
        terms, rows = terms + added, with_entries(rows, added, mean.columns)
    return tuple(terms), rows


def _check_level(name: str, side: RightSide, terms: Sequence[Term], rows: Values) -> None:
    if all(isinstance(term, Offset) and name == MEAN for term in terms):
        left = "y" if name == MEAN else name
        raise ValueError(f"The formula has no term to estimate. Write at least {left} ~ 1.")
    if side.has_intercept or not side.calls_of(Net.call):
        return
    for term in (term for term in terms if isinstance(term, Coefficients)):
        if np.allclose(rows[term.entry] @ term.constant(rows), 1, atol=1e-3):
            return
    raise ValueError("A net is centred, so the formula needs its intercept. Remove 0 or -1.")


def _with_followers(
    predictors: dict[str, Predictor], terms: Sequence[Term], lone_net: bool
) -> tuple[Predictor, ...]:
    """A follower comes next to the mean, as in a net's outputs. It needs a term for its level."""
    fed = (x for term in terms for x in (term.parameter, *term.followers) if x not in predictors)
    levelled = {term.parameter for term in terms if isinstance(term, Coefficients)}
    followers = [
        Predictor(name, relative=not (lone_net or name in levelled)) for name in dict.fromkeys(fed)
    ]
    mean, *others = predictors.values()
    return mean, *followers, *others


def _noise(
    terms: Sequence[Term], context: Context, family: Family, rows: Values, written: Container[str]
) -> Noise:
    """Unless a formula says what the noise depends on, missing cells and a treatment move it."""
    large = context.mini_batches
    noise = Noise(steady_shape=not large, varying_tail=large, anchored=context.piloted)
    if ERROR in rows:  # they bound the noise from below, and say what it depends on
        return noise
    if family.stratified:
        noise = family.fitted_to(noise, *_events(rows), *_follow_up(rows))
    table, has_formula = context.table, "sigma" in written
    underdetermined = family.support == "real" and len(table.inputs.names) > len(table.y)
    if has_formula and underdetermined:
        raise ValueError(
            "With more inputs than rows a net can pass through every row, so the residuals cannot "
            "show how sigma varies. Leave out its formula, or give the nets fewer inputs."
        )
    if underdetermined or _needs_floor(terms, context, family, rows):
        targets = len(table.target.each)
        median = (PILOTS_MEDIAN,) * targets * underdetermined
        noise = noise._replace(least=(0.0,) * targets, median=median)
    if has_formula:
        return noise
    nets = [term for term in terms if isinstance(term, Net) and term.parameter == MEAN]
    if len(nets) == 1:
        positions = np.arange(context.table.X.shape[1])[nets[0].index]
        gaps = np.flatnonzero(np.isin(positions, context.table.inputs.gaps))
        noise = noise._replace(gaps=tuple(gaps.tolist()))
    for term in (term for term in terms if isinstance(term, Treatment) and term.levels):
        noise = noise._replace(arms=term.counts[0])
    return noise


def _follow_up(rows: Values) -> tuple[float, float]:
    """When some rows have entered, and when the last has left."""
    weights, entries = weights_of(rows), rows.get(ENTRY, np.zeros(len(rows["y"])))
    share = min(MIN_ROWS / weights.sum(), 1.0)
    start = np.quantile(entries, share, weights=weights, method="inverted_cdf")
    return float(start), float(rows[UPPER if UPPER in rows else "y"].max())


def _events(rows: Values) -> tuple[np.ndarray, np.ndarray]:
    """The responses that are seen, or else the limits, and their weights."""
    middles = (rows["y"].astype(float) + rows.get(UPPER, rows["y"])) / 2
    seen = np.isin(rows.get(CENSORING, np.full(len(middles), EXACT)), (EXACT, INTERVAL))
    seen |= not seen.any()
    return middles[seen], weights_of(rows)[seen]


def _needs_floor(terms: Sequence[Term], context: Context, family: Family, rows: Values) -> bool:
    """Whether the likelihood would reward a net without limit for passing through rows.

    Row latents add to the held-out error, which then says little of the noise.
    """
    noise, count = family.noise_parameter, len(rows["y"])
    with_nets = {term.parameter for term in terms if isinstance(term, Net)}
    flexible = MEAN in with_nets and context.network.hidden
    small = len(context.table.inputs.names) <= count <= LARGE_TABLE
    if not (noise and flexible and small) or context.completion or is_replicated(rows, "y"):
        return False
    copies = count - 1 - equal_rows(without_weights(rows)).max()
    if noise.name not in with_nets and any(term.parameter == noise.name for term in terms):
        # A few coefficients cannot single out a few copies, and a floor would bias them.
        return bool(copies > _FEW_COPIES * count)
    return bool(copies or (context.piloted and noise.name not in context.priors.stated))


def _site_priors(context: Context, family: Family, reading: Reading) -> Replacements:
    """The user's priors that no term took. Beside a formula, sigma's is in the table's units."""
    priors, formulas = context.priors, reading.formulas
    by_site = {name: x for name, x in priors.stated.items() if name not in priors.offered}
    has_sigma = family.parameter("sigma") or family.support == "real"
    if formulas.texts and has_sigma and "sigma" not in formulas.sides and not formulas.left.error:
        unit = context.scale.unit
        sigma = priors.choose(["sigma"], half_normal(unit), unit=unit)
        by_site |= {"sigma": sigma} if "sigma" in by_site else {}
    return tuple((site, *prior) for site, prior in sorted(by_site.items()))


def _check_site_priors(specification: Specification, rows: Values, named: Sequence[str]) -> None:
    sites = replace(specification, replaced=()).program(rows).global_sites
    known = list(dict.fromkeys([*named, *(site.name for site in sites if site.replaceable)]))
    if unknown := [site for site, *_ in specification.replaced if site not in known]:
        raise ValueError(
            f"prior names {unknown}, which this model lacks. Its sites are: {', '.join(known)}."
        )
    for site, kind, arguments in specification.replaced:
        if site == "sigma":  # the program needs its size, which only a positive prior has
            require_range(site, distribution((kind, arguments)), distribution(half_normal(1)))
    specification.program(rows)  # which checks each one's support


def _description(
    specification: Specification, reading: Reading, choice: Choice, context: Context, rows: Values
) -> TableDescription:
    table, family, formulas = context.table, specification.likelihood, reading.formulas
    terms: Sequence[Any] = specification.terms
    # Those that X gives back are kept too if a formula names them, so that `by=` has their values.
    kept = [name for name in reading.named if name in table.inputs.names]
    kept += columns_of(table.inputs.computed)
    kept += [name for term in terms for name in (*term.columns, *term.grouping)]
    decoded = {name for term in terms for name in term.decode(rows)} - set(reading.named)
    sigma = family.parameter("sigma")
    # Where sigma is no one number of the family's, the response's own spread stands for it.
    constant = bool(sigma and sigma.is_site) and not (
        reading.lone_net and family.name == "gaussian"
    )
    by_rows = "sigma" not in formulas.sides and (reading.lone_net or family.support == "real")
    return TableDescription(
        target=table.target,
        specification=specification,
        sigma_by_rows=by_rows and not (constant or formulas.left.error),
        grouped=table.groups is not None,
        copies=table.copies,
        notes=(*table.notes, *table.columns.notes, *formulas.left.notes(rows, table.target)),
        data_cautions=(*table.cautions, *context.cautions),
        written=table.conventions,
        formulas=formulas.texts,
        left=formulas.left,
        encoder=table.columns.encoder,
        inputs=table.inputs,
        named=table.named,
        kept_columns=tuple(name for name in dict.fromkeys(kept) if name not in decoded),
        priors=context.priors.chosen,
        groups=tuple(table.columns.given["groups"].texts) if table.named.get("groups") else (),
        tied=family.continuous and table.y.ndim == 1 and bool(is_tied(table.y, table.weights)),
        suited=choice.suited,
    )


def _check_further_formulas(description: TableDescription) -> None:
    for net in (term for term in description.terms if term.blocks and description.treatment):
        if net.parameter in description.of_the_mean[1:]:
            raise ValueError(
                f"The mean depends on {net.parameter}, and treatment= cannot keep that parameter's "
                f"net from shrinking the effect. Give {net.parameter} no net(...), or no formula."
            )


def _training_data(
    description: TableDescription, reading: Reading, table: Prepared, rows: Values
) -> TrainingData:
    """ArviZ is shown the cells as they were before any was imputed."""
    used = {*table.inputs.names, *description.kept_columns, *reading.beside_inputs}
    used |= set(reading.error_columns)
    seen = reading.frame[[name for name in reading.frame.columns if name in used]]
    if len(table.positions) < len(seen):
        seen = seen.iloc[table.positions]
    kept = [as_stored(table.columns.column(name).values) for name in description.kept_columns]
    return TrainingData(rows, table.index, constant_data(seen), table.groups, kept=kept)
