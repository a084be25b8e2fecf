"""Fit a table, print a summary, and save the fit."""

import sys
from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared

_FITTING = ("penalty", "chains", "draws", "sampler")


def configure(parser: ArgumentParser) -> None:
    shared.add_table(parser)
    parser.add_argument("--out", required=True, help="the netCDF file to write")
    shared.add_model(parser)
    fitting = parser.add_argument_group("fitting")
    fitting.add_argument("--penalty", type=_penalty, help="lambda, or auto (the default)")
    fitting.add_argument("--chains", type=int, help="starts and chains (default 4)")
    fitting.add_argument("--draws", type=int, help="draws for each chain (default 250; 0 for none)")
    fitting.add_argument("--sampler", help="auto (the default), nuts or langevin")
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import describe

    shared.check_output(arguments.out, arguments.table)
    options = shared.given(arguments, *shared.DATA, *shared.MODEL, *_FITTING)
    result = ps.fit(
        shared.read(arguments), arguments.target, progress=not arguments.quiet, **options
    )
    result.save(arguments.out)
    describe(result)
    print(f"Saved the fit as {arguments.out}", file=sys.stderr)


def _penalty(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
