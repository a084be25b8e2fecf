"""The flags and checks that several commands share.

A flag that is left out takes the default of the Python function.
"""

import argparse
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pp_stonet import registry

if TYPE_CHECKING:
    import pandas as pd

    from pp_stonet.io.files import TableFile

DATA = ("drop", "categorical")
MODEL = ("family", "hidden", "activation", "prior", "trainer", "seed")
_READING = ("separator", "decimal", "encoding", "dates", "sheet", "last_year")
_NOT_CSV = (".parquet", ".pq", ".xlsx", ".xls")


def add_table(parser: argparse.ArgumentParser, target: bool = True, formula: bool = False) -> None:
    parser.add_argument("table", help="a CSV, Parquet, xlsx, Stata, SPSS or SAS file")
    if target:
        either = parser.add_mutually_exclusive_group(required=True) if formula else parser
        either.add_argument("--target", required=not formula, help="the column to predict")
        if formula:
            either.add_argument(
                "--formula",
                action="append",
                help="such as 'y ~ dose + net(.) + (1 | clinic)'; repeat it for a further "
                "parameter, as 'sigma ~ dose'",
            )
        for flag, text in (("--drop", "to leave out"), ("--categorical", "to read as levels")):
            parser.add_argument(
                flag, nargs="+", action="extend", metavar="COLUMN", help=f"columns {text}"
            )
    add_reading(parser)


def add_reading(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading the table (found from the file by default)")
    reading.add_argument("--separator", help="the character between cells")
    reading.add_argument("--decimal", help="the decimal mark, . or ,")
    reading.add_argument("--encoding", help="the text encoding, such as cp1252")
    reading.add_argument("--dates", help="day-first or month-first, for dates such as 01/02/2024")
    reading.add_argument("--last-year", type=int, help="the latest that two digits can stand for")
    reading.add_argument(
        "--na-values",
        nargs="*",
        action="extend",
        metavar="VALUE",
        help="codes for a missing cell; with none, it says that all values are real",
    )
    reading.add_argument(
        "--real",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns whose other values are real, though they look like such codes",
    )
    reading.add_argument("--sheet", help="the sheet of a workbook")


def add_model(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model and trainer")
    model.add_argument("--family", help=", ".join(registry.FAMILIES))
    model.add_argument(
        "--hidden", nargs="*", type=int, metavar="WIDTH", help="hidden layers; none is linear"
    )
    model.add_argument("--activation", help="tanh, sigmoid, relu, silu or mixed")
    model.add_argument("--prior", help=", ".join(registry.PRIORS))
    model.add_argument("--trainer", help="hmc (the default), sghmc, iro, lasso or sieve")
    model.add_argument("--seed", type=int, help="default 0")


def number_or_word(text: str) -> float | str:
    """A number, or a word that the Python function checks."""
    try:
        return float(text)
    except ValueError:
        return text


def penalty(text: str) -> float | str:
    return number_or_word(text)


def add_csv_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=csv_path, help="the CSV file to write, in place of standard output"
    )


def add_group_effects(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group-effects", help="average, over the population of groups; or zero, the typical group"
    )


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def table_file(arguments: Namespace, path: str | None = None) -> "TableFile":
    """The table with its settings, for a Python function to read."""
    from pp_stonet.io.files import TableFile

    codes = {None: arguments.na_values} | dict.fromkeys(arguments.real or (), ())
    return TableFile(path or arguments.table, **given(arguments, *_READING), na_values=codes)


def new_rows(
    arguments: Namespace, fit: Any, path: str | None = None, *, verbatim: bool = False
) -> "pd.DataFrame":
    """What the file leaves open is read as in the fit's training table."""
    from pp_stonet.results.fit import model_of

    description, file = model_of(fit).description, table_file(arguments, path)
    return file.read(description.known_levels, description.written, verbatim=verbatim)


def held_out_file(arguments: Namespace, path: str) -> "TableFile":
    """Rows that are needed after a fit. One that cannot be read stops the command before that."""
    file = table_file(arguments, path)
    if not Path(path).is_fifo():  # which can be read just once
        file.read({})
    return file


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def check_outputs(arguments: Namespace, flags: Sequence[str], *inputs: str | None) -> None:
    """Raise unless each of these flags names a file of its own that can be written."""
    from pp_stonet.runtime.files import check_writable

    sources = [Path(source) for source in inputs if source and Path(source).exists()]
    taken: dict[Path, str] = {}
    for flag, path in given(arguments, *flags).items():
        target = check_writable(path)
        if target.exists() and any(map(target.samefile, sources)):
            raise ValueError(f"Writing {path!r} would overwrite an input. Choose another name.")
        if (other := taken.setdefault(target.resolve(), flag)) != flag:
            raise ValueError(f"--{other} and --{flag} name the same file. Give each its own.")


def csv_path(text: str) -> str:
    if text.lower().endswith(_NOT_CSV):
        raise argparse.ArgumentTypeError(f"{text!r} would hold CSV. End it in .csv or .csv.gz.")
    return text
