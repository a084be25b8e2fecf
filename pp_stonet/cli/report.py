"""Write a saved fit's report, as one HTML page."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    parser.add_argument("--out", required=True, help="the HTML file to write")
    parser.add_argument(
        "--test", dest="table", help="held-out rows with their target, to check the fit on"
    )
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    shared.check_outputs(arguments, ["out"], arguments.fit, arguments.table)
    fit = ps.load(arguments.fit)
    test = None if arguments.table is None else shared.new_rows(arguments, fit)
    fit.report(arguments.out, test)
