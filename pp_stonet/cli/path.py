"""Trace each input's average output gradient along lambda, as CSV."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    shared.add_table(parser)
    parser.add_argument("--penalties", nargs="+", type=float, metavar="LAMBDA", help="default: 16")
    parser.add_argument("--groups", metavar="COLUMN", help="labels rows that belong together")
    parser.add_argument("--test", metavar="TABLE", help="held-out rows; by default a fifth")
    parser.add_argument("--plot", help="a picture to write")
    shared.add_csv_output(parser)
    shared.add_model(parser)
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    import pandas as pd

    from pp_stonet.cli.output import write_csv

    shared.check_outputs(arguments, ["out", "plot"], arguments.table, arguments.test)
    if arguments.plot:
        from pp_stonet.report.style import check_format, save_figure

        check_format(arguments.plot)
    options = shared.given(arguments, *shared.DATA, *shared.MODEL, "penalties", "groups")
    if arguments.test:
        options["test"] = shared.held_out_file(arguments, arguments.test)
    result = ps.path(
        shared.table_file(arguments), arguments.target, progress=not arguments.quiet, **options
    )
    parts = [result.held_out]
    for kind, part in (("gradient", result.gradient), ("importance", result.importance)):
        keys = (key if isinstance(key, tuple) else (key,) for key in part.columns)
        parts.append(part.set_axis([kind + "".join(f"[{k}]" for k in key) for key in keys], axis=1))
    write_csv(pd.concat(parts, axis=1).reset_index(), arguments.out)
    if arguments.plot:
        save_figure(result.plot(), arguments.plot)
