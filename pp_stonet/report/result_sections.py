"""The report's sections on what a fit found. Each yields its parts in order."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from pp_stonet.explain.blocks import NotApplicable, by_block
from pp_stonet.explain.edges import edge_table
from pp_stonet.explain.effects import PAIRED_INPUTS, effect_table, input_name, interaction_table
from pp_stonet.explain.formula import formula
from pp_stonet.explain.importance import importance_table, selected_names
from pp_stonet.explain.network import agreement, sparse_network
from pp_stonet.intervals.scores import class_scores
from pp_stonet.io.cells import listing
from pp_stonet.model.summand import MEAN
from pp_stonet.report import accuracy
from pp_stonet.report.calibration import Calibration, shown_predictions
from pp_stonet.report.checked_rows import CheckedRows
from pp_stonet.report.effects import MOST_BARS, effect_figure, importance_figure, interaction_figure
from pp_stonet.report.network import network_figure
from pp_stonet.report.parts import Number, Part, Text, frame_table, picture, table
from pp_stonet.results.coefficients import coefficient_table
from pp_stonet.results.priors import prior_table
from pp_stonet.results.summary import selection_rule
from pp_stonet.runtime.rows import CENSORING
from pp_stonet.spec.fitted_model import FittedModel

_MOST_EFFECTS = 6
_MOST_EDGES = 300
_MOST_GRADIENTS = 6


def estimates(fitted: FittedModel) -> Iterator[Part]:
    if not fitted.has_posterior or (found := coefficient_table(fitted, 0.9, effects=False)).empty:
        raise NotApplicable("This fit has no posterior of parameters that a reader can interpret.")
    yield from (Text(line, "formula") for line in fitted.description.model_lines())
    yield Text("Posterior means, 90% intervals and standard deviations, in the data's units.")
    yield frame_table(found, f"All {len(found):,} parameters" if len(found) > MOST_BARS else None)
    if len(effects := coefficient_table(fitted, 0.9, effects=True)):
        yield frame_table(effects, f"The {len(effects):,} group effects")
    yield frame_table(
        prior_table(fitted.description, fitted.program, fitted.rows).astype(str), "The priors"
    )


def calibration(fitted: FittedModel, found: Calibration | NotApplicable) -> Iterator[Part]:
    if isinstance(found, NotApplicable):
        raise found
    if found.held_out:
        how = "" if fitted.has_posterior else ", by Eve's law"
        yield Text(f"On {found.rows:,} rows that were given as held out{how}.")
    else:
        yield Text(
            f"Estimated by leaving out each of {found.rows:,} training rows, with importance "
            "weights (PSIS). That is optimistic for related rows: held-out rows check better."
        )
        if found.unsure >= 0.01:
            yield Text(f"For {found.unsure:.0%} of the rows Pareto k says that it is unreliable.")
    yield [picture(accuracy.calibration_figure(found), "Calibration")]
    if found.coverage is not None:
        yield _coverage_table(found.coverage)
        yield Text(
            "The range is a 90% binomial interval for the coverage. Intervals for a response with "
            "few values, such as a small count, cover more than they state.",
            "note",
        )
        if CENSORING in fitted.rows:
            yield Text("A censored row counts by the chance that its response is inside.", "note")
    elif found.probabilities is not None and found.codes is not None:
        header = ["accuracy", "log loss", "Brier score", "calibration error", "its floor"]
        scores = class_scores(found.probabilities, found.codes, False, found.cells)
        yield table(header, [list(scores.values())])
        yield Text("The floor is the error that exact probabilities would show by chance.", "note")


def predictions(checked: CheckedRows) -> Iterator[Part]:
    found, fitted, target = shown_predictions(checked), checked.fitted, checked.fitted.target
    if not found.held_out:
        yield Text("The fit has seen these rows, so they look better than new rows will.")
    if target.classes is not None and not fitted.has_posterior:
        yield Text("These intervals come from Eve's law, and are much too narrow.", "caution")
    figure = accuracy.predictions_figure(found, target.name)
    yield [picture(figure, "Predictions with 90% intervals, against what was observed")]
    if found.observed.ndim > 1 and found.observed.shape[1] > accuracy.MOST_OUTPUTS:
        yield Text(f"The first {accuracy.MOST_OUTPUTS} outputs are shown.", "note")


def importances(fitted: FittedModel, of: str = MEAN) -> Iterator[Part]:
    found = by_block(fitted, partial(importance_table, fitted, of=of), of)
    selected, units = selected_names(fitted, of), fitted.description.units(of)[1]
    yield Text(
        f"An importance is the typical change of the output, in {units}, for one standard "
        f"deviation of the input. {_bands(fitted, 'Lines')}"
    )
    yield Text(f"Selected: {len(selected):,} of {len(found):,} inputs.")
    yield from (Text(line, "note") for line in selection_rule(fitted) if of == MEAN)
    yield [picture(importance_figure(found, units), "The inputs' importances")]
    gradients = found.columns[found.columns.str.startswith("gradient")]
    if len(gradients) > _MOST_GRADIENTS or found[gradients].isna().all(axis=None):
        found = found.drop(columns=gradients)
    yield frame_table(found, "Every input, as a table" if len(found) > MOST_BARS else None)


def effect_curves(fitted: FittedModel) -> Iterator[Part]:
    ranked = sorted(
        (not row.selected, -row.importance, input_name(fitted, block, row.Index))
        for block in fitted.blocks
        for row in importance_table(fitted, block).itertuples()
    )
    # The selected inputs, or the first few if there are none.
    names = [name for left_out, _, name in ranked if not left_out or not selected_names(fitted)]
    shown, units = names[:_MOST_EFFECTS], fitted.description.units()[0]
    yield Text(
        f"Accumulated local effects on {units}: how the prediction moves as one input moves among "
        "rows that are otherwise alike, centred on 0. They describe the fit, and need not be "
        f"causal. {_bands(fitted, 'Bands')}"
    )
    if note := fitted.description.inputs_note:
        yield Text(f"{note.capitalize()}.")
    figures, reasons = {}, []
    for name in shown:
        try:
            figures[name] = effect_figure(effect_table(fitted, name), units)
        except NotApplicable as reason:
            reasons.append(str(reason))
    # On one scale, so that a small effect looks small.
    limits = [end for figure in figures.values() for end in figure.axes[0].get_ylim()]
    for figure in figures.values():
        figure.axes[0].set_ylim(min(limits), max(limits))
    yield [picture(figure, f"The effect of {name}") for name, figure in figures.items()]
    yield from (Text(reason, "note") for reason in dict.fromkeys(reasons))
    if len(shown) < len(ranked):
        yield Text(f"Shown: {listing(shown)}. fit.effect(name) gives any other input's.", "note")


def interactions(fitted: FittedModel) -> Iterator[Part]:
    if not any(block.hidden for block in fitted.blocks):
        raise NotApplicable("The network has no hidden layer, so its inputs cannot interact.")
    found, units = interaction_table(fitted), fitted.description.units()[1]
    if found.dropna().empty:
        raise NotApplicable("There is no pair of inputs to rank.")
    yield Text(
        "What a pair adds to its two inputs' own effects, as a root mean square, for pairs of the "
        f"{PAIRED_INPUTS} most important inputs at most. {_bands(fitted, 'Lines')} A strength "
        "cannot be negative, so judge it by its size and not by whether its interval excludes 0."
    )
    yield [picture(interaction_figure(found, units), "The strongest interactions")]
    *blocks, first, second = found.index[0]
    block = next(b for b in fitted.blocks if blocks in ([], [b.name]))
    pair = [input_name(fitted, block, name) for name in (first, second)]
    surface = effect_table(fitted, pair, points=12)
    figure = effect_figure(surface, fitted.description.units()[0])
    yield [picture(figure, f"The joint effect of {first} and {second}")]
    if fitted.description.inputs_entry and fitted.target.classes is not None:
        yield Text(
            "The map is of a probability, which bends near 0 and 1: it can show a joint effect "
            "where the log-odds, which are ranked, have none.",
            "note",
        )


def network(fitted: FittedModel) -> Iterator[Part]:
    sparse = sparse_network(fitted, 0)
    yield Text(f"The first start's sparse estimate. {agreement(fitted, 0)}")
    yield [picture(network_figure(sparse, fitted.description), "The sparse network")]
    edges = edge_table(fitted, 0, None, False)
    largest = edges.loc[edges["weight"].abs().nlargest(_MOST_EDGES).index.sort_values()]
    which = "The" if len(largest) == len(edges) else f"The {_MOST_EDGES} largest of the"
    yield frame_table(largest, f"{which} {len(edges):,} weights and biases, on the encoded scale")
    yield Text(str(formula(fitted)), "formula")
    yield Text("The formula is of this one estimate, and carries no uncertainty.", "note")


def _bands(fitted: FittedModel, what: str) -> str:
    if fitted.has_posterior:
        return f"{what} are 90% posterior intervals."
    return "There is no posterior, and so no measure of uncertainty."


def _coverage_table(coverage: pd.DataFrame) -> Part:
    shown = coverage.assign(
        level=[Number(f"{x:.0%}") for x in coverage["level"]],
        covered=[Number(f"{x:.1%}") for x in coverage["covered"]],
        low=[Number(f"{line.low:.0%} to {line.high:.0%}") for line in coverage.itertuples()],
    )
    unused = ["high"] if coverage["output"].any() else ["high", "output"]
    return frame_table(shown.drop(columns=unused).rename(columns={"low": "range"}))
