"""Compare the mean response at two values of an input, or give its slope, as CSV."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    parser.add_argument("input", help="the column to change")
    parser.add_argument("first", nargs="?", help="its value to compare with")
    parser.add_argument("second", nargs="?", help="its other value; of two, both may be left out")
    parser.add_argument("--slope", action="store_true", help="the derivative, in place of values")
    parser.add_argument("--scale", help="difference (the default), ratio or odds_ratio")
    parser.add_argument(
        "--by", nargs="+", action="extend", metavar="COLUMN", help="average within these groups"
    )
    parser.add_argument("--rows", metavar="TABLE", help="in place of the training rows")
    parser.add_argument("--each-row", action="store_true", help="a line for each row")
    parser.add_argument("--level", type=float, help="the intervals' level (default 0.9)")
    shared.add_reading(parser)
    shared.add_csv_output(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import write_csv

    shared.check_outputs(arguments, ["out"], arguments.rows, arguments.fit)
    compared = shared.given(arguments, "first", "second", "scale")
    if arguments.slope and compared:
        raise ValueError("A slope takes no values and no --scale. Leave them out.")
    fit, options = ps.load(arguments.fit), shared.given(arguments, "by", "level")
    options |= {"rows": arguments.rows and shared.new_rows(arguments, fit, arguments.rows)}
    method = fit.slope if arguments.slope else fit.contrast
    table = method(arguments.input, average=not arguments.each_row, **compared, **options)
    write_csv(table.reset_index(allow_duplicates=True), arguments.out)
