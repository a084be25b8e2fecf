"""The command's arguments. A flag that is left out takes the default of the Python function."""

import argparse
from importlib.metadata import version


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pp-stonet",
        description="Sparse neural networks with honest uncertainty.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=version("pp-stonet"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    demo = command("demo", "Fit scikit-learn's diabetes table, and check it on held-out rows.")
    demo.add_argument("--plot", default="pp-stonet-demo.png", help="the picture to write")
    _quiet(demo)

    fit = command("fit", "Fit a table, print a summary, and save the fit.")
    _table(fit)
    fit.add_argument("--out", required=True, help="the netCDF file to write")
    _model(fit)
    fitting = fit.add_argument_group("fitting")
    fitting.add_argument("--penalty", type=_penalty, help="lambda, or auto (the default)")
    fitting.add_argument("--chains", type=int, help="starts and chains (default 4)")
    fitting.add_argument("--draws", type=int, help="draws for each chain (default 250; 0 for none)")
    fitting.add_argument("--sampler", help="auto (the default), nuts or langevin")
    _quiet(fit)

    predict = command("predict", "Predict a table's rows with intervals, as CSV.")
    predict.add_argument("fit", help="a file written by `pp-stonet fit`")
    _table(predict, target=False)
    predict.add_argument("--level", type=float, help="the intervals' level (default 0.9)")
    predict.add_argument("--of", help="observation (the default) or mean")
    predict.add_argument("--method", help="posterior (the default) or eve")
    predict.add_argument("--out", help="the CSV file to write, in place of standard output")

    path = command("path", "Trace each input's average output gradient along lambda, as CSV.")
    _table(path)
    path.add_argument("--penalties", nargs="+", type=float, metavar="LAMBDA", help="default: 16")
    path.add_argument("--plot", help="a picture to write")
    path.add_argument("--out", help="the CSV file to write, in place of standard output")
    _model(path)
    _quiet(path)
    return parser


def _table(parser: argparse.ArgumentParser, target: bool = True) -> None:
    parser.add_argument("table", help="a CSV, TSV, gzip, Parquet or xlsx file")
    if target:
        parser.add_argument("--target", required=True, help="the column to predict")
        for flag, text in (("--drop", "to leave out"), ("--categorical", "to read as levels")):
            parser.add_argument(
                flag, nargs="+", action="extend", metavar="COLUMN", help=f"columns {text}"
            )
    reading = parser.add_argument_group("reading the table (found from the file by default)")
    reading.add_argument("--separator", help="the character between cells")
    reading.add_argument("--decimal", help="the decimal mark, . or ,")
    reading.add_argument("--encoding", help="the text encoding, such as cp1252")


def _model(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model and trainer")
    model.add_argument("--family", help="adaptive, gaussian, bernoulli or categorical")
    model.add_argument(
        "--hidden", nargs="*", type=int, metavar="WIDTH", help="hidden layers; none is linear"
    )
    model.add_argument("--activation", help="tanh, sigmoid, relu, silu or mixed")
    model.add_argument("--prior", help="hierarchical or laplace")
    model.add_argument("--trainer", help="hmc (the default), sghmc, iro, lasso or sieve")
    model.add_argument("--seed", type=int, help="default 0")


def _quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def _penalty(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
