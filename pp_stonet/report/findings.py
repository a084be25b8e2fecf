"""The report's sections on what a fit found. Each yields its parts in order."""

from collections.abc import Iterator

import pandas as pd

from pp_stonet.report import accuracy, curves, evidence
from pp_stonet.report.drawing import network_figure
from pp_stonet.report.parts import Part, Text, frame_table, picture, table
from pp_stonet.results import effects
from pp_stonet.results.blocks import NotApplicable
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.fitted import Fit
from pp_stonet.results.formula import formula
from pp_stonet.results.importances import importance_table
from pp_stonet.results.network import agreement, sparse_network
from pp_stonet.results.scores import class_scores
from pp_stonet.tables.cells import listing

_MOST_EFFECTS = 6
_MOST_EDGES = 300
_MOST_GRADIENTS = 6


def calibration(fit: Fit, found: evidence.Calibration | NotApplicable) -> Iterator[Part]:
    if isinstance(found, NotApplicable):
        raise found
    if found.held_out:
        how = "" if fit._contents.has_posterior else ", by Eve's law"
        yield Text(f"On {found.rows:,} rows that were given as held out{how}.")
    else:
        yield Text(
            f"Estimated by leaving out each of {found.rows:,} training rows, with importance "
            "weights. That flatters a network that has memorised its rows, and rows that come in "
            "groups: held-out rows are the better check."
        )
        if found.unsure >= 0.01:
            yield Text(f"For {found.unsure:.0%} of the rows the estimate rests on very few draws.")
    yield [picture(accuracy.calibration_figure(found), "Calibration")]
    if found.coverage is not None:
        yield _coverage_table(found.coverage)
        yield Text(
            "The range is a 90% binomial interval for the coverage. Intervals for a response with "
            "few values, such as a small count, cover more than they state.",
            "note",
        )
    elif found.probabilities is not None and found.codes is not None:
        header = ["accuracy", "log loss", "Brier score", "calibration error", "its floor"]
        yield table(header, [list(class_scores(found.probabilities, found.codes).values())])
        yield Text("The floor is the error that exact probabilities would show by chance.", "note")


def predictions(fit: Fit, test: evidence.HeldOut | None) -> Iterator[Part]:
    found, target = evidence.predictions(fit, test), fit._contents.codec.target
    if not found.held_out:
        yield Text("The fit has seen these rows, so they look better than new rows will.")
    if target.classes is not None and not fit._contents.has_posterior:
        yield Text("These intervals come from Eve's law, and are much too narrow.", "caution")
    figure = accuracy.predictions_figure(found, target.name)
    yield [picture(figure, "Predictions with 90% intervals, against what was observed")]
    if found.observed.ndim > 1 and found.observed.shape[1] > accuracy.MOST_OUTPUTS:
        yield Text(f"The first {accuracy.MOST_OUTPUTS} outputs are shown.", "note")


def importances(fit: Fit) -> Iterator[Part]:
    found, units = fit.importance(), curves.output_units(fit._contents)
    yield Text(
        f"Selected: {len(fit.selected):,} of {len(found):,} inputs. This choice carries no error "
        "guarantee. An importance is the typical change of the output, in "
        f"{units}, for one standard deviation of the input. {_bands(fit, 'Lines')}"
    )
    yield [picture(curves.importance_figure(found, units), "The inputs' importances")]
    gradients = found.columns[found.columns.str.startswith("gradient")]
    if len(gradients) > _MOST_GRADIENTS:
        found = found.drop(columns=gradients)
    yield frame_table(found, "Every input, as a table" if len(found) > curves.MOST_BARS else None)


def effect_curves(fit: Fit) -> Iterator[Part]:
    contents = fit._contents
    ranked = sorted(
        (not row.selected, -row.importance, effects.input_name(contents, block, row.Index))
        for block in contents.program.blocks
        for row in importance_table(
            contents.tree, contents.codec, block, None, evidence.LEVEL
        ).itertuples()
    )
    # The selected inputs, or the first few if there are none.
    names = [name for left_out, _, name in ranked if not left_out or not fit.selected]
    shown, units = names[:_MOST_EFFECTS], curves.effect_units(contents)
    yield Text(
        f"Accumulated local effects on {units}: how the prediction moves as one input moves among "
        "rows that are otherwise alike, centred on 0. They describe the fit, and need not be "
        f"causal. {_bands(fit, 'Bands')}"
    )
    if not isinstance(contents.codec, TableCodec):
        yield Text("The inputs are as the block gets them, after any scaling.")
    figures, reasons = {}, []
    for name in shown:
        try:
            figures[name] = curves.effect_figure(effects.effect_table(contents, name), units)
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


def interactions(fit: Fit) -> Iterator[Part]:
    contents = fit._contents
    if not any(block.hidden for block in contents.program.blocks):
        raise NotApplicable("The network has no hidden layer, so its inputs cannot interact.")
    found, units = effects.interaction_table(contents), curves.output_units(contents)
    if found.dropna().empty:
        raise NotApplicable("There is no pair of inputs to rank.")
    yield Text(
        "What a pair adds to its two inputs' own effects, as a root mean square, for pairs of the "
        f"{effects.PAIRED_INPUTS} most important inputs at most. {_bands(fit, 'Lines')} A strength "
        "cannot be negative, so judge it by its size and not by whether its interval excludes 0."
    )
    yield [picture(curves.interaction_figure(found, units), "The strongest interactions")]
    *blocks, first, second = found.index[0]
    block = next(b for b in contents.program.blocks if blocks in ([], [b.name]))
    pair = [effects.input_name(contents, block, name) for name in (first, second)]
    surface = effects.effect_table(contents, pair, points=12)
    figure = curves.effect_figure(surface, curves.effect_units(contents))
    yield [picture(figure, f"The joint effect of {first} and {second}")]
    if isinstance(contents.codec, TableCodec) and contents.codec.target.classes is not None:
        yield Text(
            "The map is of a probability, which bends near 0 and 1: it can show a joint effect "
            "where the log-odds, which are ranked, have none.",
            "note",
        )


def network(fit: Fit) -> Iterator[Part]:
    contents = fit._contents
    sparse = sparse_network(contents, 0)
    yield Text(f"The first start's sparse estimate. {agreement(contents, 0)}")
    yield [picture(network_figure(sparse, contents.codec), "The sparse network")]
    edges = fit.edges()
    largest = edges.loc[edges["weight"].abs().nlargest(_MOST_EDGES).index.sort_values()]
    which = "The" if len(largest) == len(edges) else f"The {_MOST_EDGES} largest of the"
    yield frame_table(largest, f"{which} {len(edges):,} weights and biases, on the encoded scale")
    yield Text(str(formula(contents)), "formula")
    yield Text("The formula is of this one estimate, and carries no uncertainty.", "note")


def _bands(fit: Fit, what: str) -> str:
    if fit._contents.has_posterior:
        return f"{what} are 90% posterior intervals."
    return "There is no posterior, and so no measure of uncertainty."


def _coverage_table(coverage: pd.DataFrame) -> Part:
    shown = coverage.assign(
        level=coverage["level"].map("{:.0%}".format),
        covered=coverage["covered"].map("{:.1%}".format),
        low=[f"{line.low:.0%} to {line.high:.0%}" for line in coverage.itertuples()],
    )
    unused = ["high"] if coverage["output"].any() else ["high", "output"]
    return frame_table(shown.drop(columns=unused).rename(columns={"low": "range"}))
