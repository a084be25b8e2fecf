"""Select the inputs that matter, with the false discovery rate controlled, as CSV."""

import sys
from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared

_DATA = ("drop", "categorical", "groups", "weights", "input_groups")
_TESTS = ("fdr", "collinear", "hidden", "penalty", "seed")


def configure(parser: ArgumentParser) -> None:
    shared.add_table(parser)
    parser.add_argument("--fdr", type=float, help="the false discovery rate; default 0.1")
    parser.add_argument("--groups", metavar="COLUMN", help="labels rows that belong together")
    parser.add_argument("--weights", metavar="COLUMN", help="each row's frequency")
    parser.add_argument(
        "--input-group",
        dest="input_groups",
        nargs="+",
        action="append",
        metavar="COLUMN",
        help="inputs to test together; repeat the flag for each group",
    )
    parser.add_argument(
        "--collinear",
        type=float,
        metavar="SHARE",
        help="test an input together with others that explain this share of it; default 0.99",
    )
    shared.add_csv_output(parser)
    networks = parser.add_argument_group("networks")
    networks.add_argument(
        "--hidden", nargs="*", type=int, metavar="WIDTH", help="hidden layers; default 32 16"
    )
    networks.add_argument("--penalty", type=shared.penalty, help="lambda, or auto (the default)")
    networks.add_argument("--seed", type=int, help="default 0")
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import write_csv

    shared.check_outputs(arguments, ["out"], arguments.table)
    options = shared.given(arguments, *_DATA, *_TESTS)
    result = ps.select(
        shared.table_file(arguments), arguments.target, progress=not arguments.quiet, **options
    )
    # The summary holds the assumptions, so it is always shown, but never mixed into the CSV.
    print(result.summary(), file=sys.stdout if arguments.out else sys.stderr)
    write_csv(result.table.reset_index(), arguments.out)
