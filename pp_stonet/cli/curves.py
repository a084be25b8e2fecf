"""Give the mean response along one or two inputs, or survival along time, as CSV."""

from argparse import ArgumentParser, Namespace

from pp_stonet.cli import comparing, shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    parser.add_argument("input", help="the column to set, or the time of a Surv response")
    parser.add_argument("other", nargs="?", help="a second column to set")
    for flag, owner in (("--values", "the input's"), ("--other-values", "the second column's")):
        parser.add_argument(
            flag, nargs="+", action="extend", metavar="VALUE", help=f"{owner} values"
        )
    parser.add_argument("--points", type=int, help="the most training values to take (default 25)")
    comparing.add_flags(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.results.fit import model_of

    if arguments.other_values and not arguments.other:
        raise ValueError("--other-values are those of a second column. Name it after the first.")
    fit, options = comparing.load(arguments)
    values = {arguments.input: arguments.values, arguments.other: arguments.other_values}
    options |= {"values": {name: own for name, own in values.items() if own}}
    found = fit.curves(
        arguments.input, arguments.other, **options, **shared.given(arguments, "points")
    )

    def figure() -> object:
        from pp_stonet.report.curves import curves_figure

        return curves_figure(model_of(fit), found, arguments.by, arguments.rows is None)

    comparing.write(arguments, found, figure)
