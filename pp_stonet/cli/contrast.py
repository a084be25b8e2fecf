"""Compare the mean response at two values of an input, or give its slope, as CSV."""

from argparse import ArgumentParser, Namespace

from pp_stonet.cli import comparing, shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    parser.add_argument("input", help="the column to change")
    parser.add_argument("first", nargs="?", help="its value to compare with")
    parser.add_argument("second", nargs="?", help="its other value; of two, both may be left out")
    parser.add_argument("--pairs", help="all, or first: each value against the first")
    parser.add_argument("--slope", action="store_true", help="the derivative, in place of values")
    parser.add_argument("--scale", help="difference (the default), ratio, odds_ratio or link")
    parser.add_argument("--between", action="store_true", help="compare the groups of --by")
    parser.add_argument(
        "--rope",
        nargs="+",
        type=float,
        metavar="END",
        help="add the probabilities below, inside and above a region; 0 gives the direction",
    )
    parser.add_argument("--each-row", action="store_true", help="a line for each row")
    comparing.add_flags(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.results.fit import model_of

    compared = shared.given(arguments, "first", "second", "pairs")
    if arguments.slope and compared:
        raise ValueError("A slope takes no values and no --pairs. Leave them out.")
    fit, options = comparing.load(arguments)
    options |= shared.given(arguments, "scale", "between", "rope")
    method = fit.slope if arguments.slope else fit.contrast
    found = method(arguments.input, average=not arguments.each_row, **compared, **options)

    def figure() -> object:
        from pp_stonet.report.contrasts import asked_contrast_figure

        change = f"one unit of {arguments.input}" if arguments.slope else arguments.input
        return asked_contrast_figure(model_of(fit), found, change, options)

    comparing.write(arguments, found, figure)
