"""What each command does."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import pp_stonet as ps
from pp_stonet.cli.output import write_csv
from pp_stonet.results.storage import check_writable
from pp_stonet.tables import read_table

_DATA = ("drop", "categorical")
_MODEL = ("family", "hidden", "activation", "prior", "trainer", "seed")
_FITTING = ("penalty", "chains", "draws", "sampler")
_SHOWN_INPUTS = 20


def fit(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.table)
    options = _given(arguments, *_DATA, *_MODEL, *_FITTING)
    result = ps.fit(_read(arguments), arguments.target, progress=not arguments.quiet, **options)
    result.save(arguments.out)
    _describe(result)
    print(f"Saved the fit as {arguments.out}", file=sys.stderr)


def predict(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.table, arguments.fit)
    options = _given(arguments, "level", "of", "method")
    write_csv(ps.load(arguments.fit).predict(_read(arguments), **options), arguments.out)


def path(arguments: Namespace) -> None:
    for output in (arguments.out, arguments.plot):
        _check_output(output, arguments.table)
    if arguments.plot:
        from pp_stonet.report.plots import check_format, save_figure

        check_format(arguments.plot)
    options = _given(arguments, *_DATA, *_MODEL, "penalties")
    result = ps.path(_read(arguments), arguments.target, progress=not arguments.quiet, **options)
    parts = [result.held_out]
    for kind, part in (("gradient", result.gradient), ("importance", result.importance)):
        keys = (key if isinstance(key, tuple) else (key,) for key in part.columns)
        parts.append(part.set_axis([kind + "".join(f"[{k}]" for k in key) for key in keys], axis=1))
    write_csv(pd.concat(parts, axis=1).reset_index(), arguments.out)
    if arguments.plot:
        save_figure(result.plot(), arguments.plot)


def demo(arguments: Namespace) -> None:
    from sklearn.datasets import load_diabetes

    from pp_stonet.report.plots import check_format, overview, save_figure

    _check_output(arguments.plot)
    check_format(arguments.plot)
    table = load_diabetes(as_frame=True, scaled=False).frame
    table = table.rename(columns={"target": "progression"})
    test = table.sample(frac=0.25, random_state=0)
    result = ps.fit(table.drop(test.index), "progression", progress=not arguments.quiet)
    _describe(result)
    print(f"\n90% intervals on {len(test)} held-out patients:")
    intervals = {method: result.predict(test, method=method) for method in ("posterior", "eve")}
    for method, found in intervals.items():
        covered = test["progression"].between(found["lower"], found["upper"]).mean()
        width = (found["upper"] - found["lower"]).mean()
        print(f"  {method:<10} cover {covered:.0%}, with a mean width of {width:.0f}")
    figure = overview(intervals["posterior"], test["progression"], result.importance())
    save_figure(figure, arguments.plot)
    print(f"\nThe plot is in {arguments.plot}")


def _describe(result: ps.Fit) -> None:
    importance = result.importance()
    shown = importance.loc[:, ~importance.columns.str.startswith("gradient[")].head(_SHOWN_INPUTS)
    print(result.summary(), end="\n\n")
    print(shown.to_string(float_format="{:.3g}".format, na_rep="", index_names=False))
    if len(importance) > _SHOWN_INPUTS:
        print(f"... and {len(importance) - _SHOWN_INPUTS:,} less important inputs")


def _read(arguments: Namespace) -> pd.DataFrame:
    return read_table(arguments.table, **_given(arguments, "separator", "decimal", "encoding"))


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _check_output(path: str | None, *inputs: str) -> None:
    if path is None:
        return
    target = check_writable(path)
    for source in map(Path, inputs):
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"Writing {path!r} would overwrite an input. Choose another name.")
