"""Run a saved fit's chains on from where they stopped, and print the new summary."""

import sys
from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    parser.add_argument("--draws", type=int, help="further draws for each chain (default 1000)")
    parser.add_argument("--out", help="the netCDF file to write, in place of the fit's own")
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import describe
    from pp_stonet.runtime.files import check_writable

    out, fit = arguments.out or arguments.fit, ps.load(arguments.fit)
    check_writable(out)
    result = fit.extend(**shared.given(arguments, "draws"), progress=not arguments.quiet)
    result.save(out)
    describe(result)
    print(f"Saved the fit as {out}", file=sys.stderr)
