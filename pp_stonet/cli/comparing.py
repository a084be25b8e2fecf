"""The flags and the output that `curves` and `contrast` share."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

import pp_stonet as ps
from pp_stonet.cli import shared

_SHARED = ("by", "of", "time", "group_effects", "level")
_BESIDE_ROWS = ("weights", "offset", "exposure")


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", nargs="+", action="extend", metavar="COLUMN", help="average within these groups"
    )
    parser.add_argument(
        "--of",
        help="mean, link, a parameter such as sigma, survival or restricted_mean; the default is "
        "the mean, and for a Surv response the restricted mean",
    )
    parser.add_argument(
        "--time",
        type=float,
        help="of survival, or the end of the restricted mean (default: the last event)",
    )
    shared.add_group_effects(parser)
    parser.add_argument("--rows", metavar="TABLE", help="in place of the training rows")
    for name in _BESIDE_ROWS:
        parser.add_argument(f"--{name}", metavar="COLUMN", help=f"of --rows, for their {name}")
    parser.add_argument("--level", type=float, help="the intervals' level (default 0.9)")
    parser.add_argument(
        "--draws", action="store_true", help="write the posterior draws in place of their summary"
    )
    parser.add_argument("--plot", metavar="PICTURE", help="also draw them, as png, svg, pdf or jpg")
    shared.add_reading(parser)
    shared.add_csv_output(parser)


def load(arguments: Namespace) -> tuple[Any, dict[str, Any]]:
    """The fit, and the arguments that those flags stand for."""
    shared.check_outputs(arguments, ["out", "plot"], arguments.rows, arguments.fit)
    if arguments.plot:
        from pp_stonet.report.style import check_format

        check_format(arguments.plot)
        if arguments.draws:
            raise ValueError("--plot draws the summary. Leave out either it or --draws.")
    fit, options = ps.load(arguments.fit), shared.given(arguments, *_SHARED, *_BESIDE_ROWS)
    rows = arguments.rows and shared.new_rows(arguments, fit, arguments.rows)
    return fit, options | {"rows": rows, "draws": arguments.draws}


def write(arguments: Namespace, found: Any, figure: Callable[[], Any]) -> None:
    from pp_stonet.cli.output import write_csv

    if arguments.time is None and "time" in found.attrs:
        note = f"the restricted mean is up to {found.attrs['time']:g}, the last event."
        print(f"pp-stonet: {note} --time sets another end.", file=sys.stderr)
    if arguments.plot:
        from pp_stonet.report.style import save_figure

        save_figure(figure(), arguments.plot)
    table = found.to_series() if arguments.draws else found
    write_csv(table.reset_index(allow_duplicates=True), arguments.out)
