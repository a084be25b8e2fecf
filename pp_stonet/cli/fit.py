"""Fit a table, print a summary, and save the fit."""

import sys
from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet import registry
from pp_stonet.cli import shared

_FITTING = ("penalty", "chains", "draws", "sampler", "copies", "formula", "missing", "noise")
_ROLES = {
    "treatment": "an input whose effect is wanted, and not shrunk",
    "groups": "says which rows belong together",
    "weights": "each row's frequency",
    "offset": "adds to the linear predictor",
    "exposure": "multiplies the mean, under a log link",
}


def configure(parser: ArgumentParser) -> None:
    shared.add_table(parser, formula=True)
    parser.add_argument("--out", required=True, help="the netCDF file to write")
    parser.add_argument(
        "--other-targets",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="further numeric targets",
    )
    for role, text in _ROLES.items():
        parser.add_argument(f"--{role}", metavar="COLUMN", help=text)
    parser.add_argument(
        "--copies", help="rows that repeat others: auto (keep, with a note), keep or drop"
    )
    parser.add_argument("--missing", help="auto (the default), indicator, or model, which imputes")
    parser.add_argument(
        "--measured",
        nargs=2,
        action="append",
        metavar=("COLUMN", "ERROR"),
        help="an input with its standard error, or a column of them; repeat it for others",
    )
    parser.add_argument("--held-out", metavar="TABLE", help="rows to conformalize the fit on")
    shared.add_model(parser)
    fitting = parser.add_argument_group("fitting")
    fitting.add_argument("--penalty", type=shared.penalty, help="lambda, or auto (the default)")
    fitting.add_argument("--noise", type=shared.number_or_word, help="the latent noise, or learn")
    fitting.add_argument("--chains", type=int, help="starts and chains (default 4)")
    fitting.add_argument(
        "--draws",
        type=int,
        help="draws for each chain; 0 for none (default: until converged, within a budget)",
    )
    fitting.add_argument("--sampler", help=", ".join(("auto (the default)", *registry.KERNELS)))
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.cli.output import describe
    from pp_stonet.runtime.checkpoint import discarding_later

    shared.check_outputs(arguments, ["out"], arguments.table, arguments.held_out)
    options = shared.given(arguments, *shared.DATA, *shared.MODEL, *_FITTING, *_ROLES)
    others = arguments.other_targets
    target = [arguments.target, *others] if others else arguments.target
    table = shared.table_file(arguments)
    if arguments.measured:
        options["measured"] = {
            name: shared.number_or_word(error) for name, error in arguments.measured
        }
    held_out = arguments.held_out and shared.held_out_file(arguments, arguments.held_out)
    checkpoint = f"{arguments.out}.checkpoint"
    with discarding_later():
        quiet = arguments.quiet
        result = ps.fit(table, target, progress=not quiet, checkpoint=checkpoint, **options)
        result.save(arguments.out)  # first, so that bad held-out rows do not lose the fit
    if held_out is not None:
        result = result.conformalize(held_out)
        result.save(arguments.out)
    describe(result)
    print(f"Saved the fit as {arguments.out}", file=sys.stderr)
