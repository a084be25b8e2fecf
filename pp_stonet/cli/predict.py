"""Predict a table's rows with intervals, as CSV."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("fit", help="a file written by `pp-stonet fit`")
    shared.add_table(parser, target=False)
    parser.add_argument("--level", type=float, help="the intervals' level (default 0.9)")
    parser.add_argument(
        "--of", help="observation (the default), mean, link, or a parameter such as sigma"
    )
    parser.add_argument("--method", help="posterior (the default), eve or conformal")
    shared.add_group_effects(parser)
    parser.add_argument(
        "--sets",
        action="store_true",
        help="for classes: write each row's set of labels, as a column in_set[c] for each class",
    )
    parser.add_argument(
        "--keep", nargs="+", action="extend", metavar="COLUMN", help="copy these into the output"
    )
    shared.add_csv_output(parser)


def run(arguments: Namespace) -> None:
    import pandas as pd

    from pp_stonet.cli.output import write_csv
    from pp_stonet.io.frames import find_columns
    from pp_stonet.results.fit import model_of

    shared.check_outputs(arguments, ["out"], arguments.table, arguments.fit)
    if arguments.sets and arguments.of:
        raise ValueError("A set holds labels of new observations. Leave out --of.")
    options = shared.given(arguments, "level", "of", "method", "group_effects")
    fit, keys = ps.load(arguments.fit), pd.DataFrame()
    new = shared.new_rows(arguments, fit)
    if arguments.keep:
        names = find_columns(new, arguments.keep, "--keep")
        keys = shared.new_rows(arguments, fit, verbatim=True)[list(dict.fromkeys(names))]
    if arguments.sets:
        sets = fit.predict_set(new, **options)
        labels = model_of(fit).target.classes or ()
        table = pd.DataFrame({f"in_set[{c}]": [c in own for own in sets] for c in labels})
    else:
        table = fit.predict(new, **options)
    if taken := [name for name in keys.columns if name in table.columns]:
        raise ValueError(f"--keep names {taken[0]!r}, as a result does. Rename the column.")
    parts = [part.reset_index(drop=True) for part in (keys, table)]
    write_csv(pd.concat(parts, axis="columns"), arguments.out)
