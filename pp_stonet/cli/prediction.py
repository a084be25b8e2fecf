"""Predict a table's rows with intervals, as CSV."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    shared.add_table(parser, target=False)
    parser.add_argument("--level", type=float, help="the intervals' level (default 0.9)")
    parser.add_argument("--of", help="observation (the default) or mean")
    parser.add_argument("--method", help="posterior (the default), eve or conformal")
    parser.add_argument("--out", help="the CSV file to write, in place of standard output")


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import write_csv

    shared.check_output(arguments.out, arguments.table, arguments.fit)
    options = shared.given(arguments, "level", "of", "method")
    write_csv(ps.load(arguments.fit).predict(shared.read(arguments), **options), arguments.out)
