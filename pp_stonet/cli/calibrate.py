"""Calibrate a trained network from its saved features or outputs, and score it before and after."""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import pp_stonet as ps
from pp_stonet import checks
from pp_stonet.cli import shared

if TYPE_CHECKING:
    from pp_stonet.post.files import Part

_FITTING = ("family", "form", "hidden", "penalty", "chains", "draws", "seed")
_TEST_SHARE = 0.2


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "arrays",
        nargs="+",
        metavar="FILE",
        help=".npz files, or .npy files as NAME=FILE, with the arrays labels, and features or "
        "logits (or predictions) or both. Names that start with test_ are scored and predicted",
    )
    parser.add_argument("--out", help="the netCDF file to save the fit in")
    parser.add_argument("--load", metavar="FIT", help="apply this saved fit instead of fitting")
    parser.add_argument(
        "--predictions",
        type=shared.csv_path,
        metavar="CSV",
        help="write the test rows' predictions",
    )
    parser.add_argument("--plot", metavar="PICTURE", help="draw the reliability diagrams")
    parser.add_argument("--level", type=float, default=0.9, help="of the intervals (default 0.9)")
    parser.add_argument(
        "--test-share",
        type=float,
        metavar="SHARE",
        help=f"the share kept back for scoring, if all rows are of one set (default {_TEST_SHARE})",
    )
    fitting = parser.add_argument_group("fitting")
    fitting.add_argument("--classes", nargs="+", help="the label of each column of the logits")
    fitting.add_argument("--family", help="categorical, gaussian or adaptive")
    fitting.add_argument("--form", help="residual (the default), or paper: the features alone")
    fitting.add_argument("--hidden", nargs="*", type=int, metavar="WIDTH", help="default 16, or 8")
    fitting.add_argument("--penalty", type=shared.penalty, help="lambda, or auto (the default)")
    fitting.add_argument("--chains", type=int, help="default 4, or 2 above 256 features")
    fitting.add_argument("--draws", type=int, help="draws for each chain (default 100)")
    fitting.add_argument("--seed", type=int, help="default 0")
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from pp_stonet.post.files import path_of, read_parts
    from pp_stonet.report.style import check_format

    checks.level(arguments.level)
    inputs = [str(path_of(source)) for source in arguments.arrays]
    shared.check_outputs(arguments, ["out", "predictions", "plot"], arguments.load, *inputs)
    if arguments.plot:
        check_format(arguments.plot)
    val, test = read_parts(arguments.arrays)
    if arguments.load:
        if unused := list(shared.given(arguments, "out", "test_share", "classes", *_FITTING)):
            raise ValueError(f"--load fits nothing. Leave out --{unused[0].replace('_', '-')}.")
        _apply(ps.load(arguments.load), val if test.empty else test, arguments)
        return

    val, test = _split(val, test, arguments)
    options = shared.given(arguments, *_FITTING)
    if arguments.classes:
        numbered = val.y is not None and val.y.dtype.kind in "iuf"
        options["classes"] = [int(x) if numbered else x for x in arguments.classes]
    base = None if arguments.form == "paper" else val.base
    if base is None and val.base is not None and val.base.shape[1:] > (1,):
        options.setdefault("family", "categorical")  # as the outputs that were left out show
    fit = ps.post_stonet(val.features, val.y, base, progress=not arguments.quiet, **options)
    if arguments.out:
        fit.save(arguments.out)
        print(f"Saved the fit as {arguments.out}", file=sys.stderr)
    print(fit.summary(), end="\n\n")
    if not test.empty:
        _apply(fit, test, arguments)


def _split(val: "Part", test: "Part", arguments: Namespace) -> tuple["Part", "Part"]:
    """The rows to fit and to score, checked before any time goes into fitting."""
    import numpy as np

    whole = test if val.empty else val
    if whole.y is None:
        raise ValueError("The rows to fit have no labels. Give an array named labels or y.")
    if not val.empty and not test.empty:
        if arguments.test_share is not None:
            raise ValueError("The files have test rows of their own. Leave out --test-share.")
        for name, fitted, new in zip(("features", "outputs"), val, test, strict=False):
            if fitted is not None and new is None:
                raise ValueError(f"The test rows have no {name}. Give those too, named test_...")
        if test.y is None and (arguments.plot or not arguments.predictions):
            raise ValueError("The test rows have no labels. Give test_labels, or --predictions.")
        return val, test
    share = _TEST_SHARE if arguments.test_share is None else arguments.test_share
    if not 0 <= share < 1:
        raise ValueError(f"--test-share must be at least 0 and below 1, not {share}.")
    count = round(share * len(whole.y))
    if arguments.predictions:
        raise ValueError("--predictions needs rows to fit and rows named test_..., or --load.")
    if not count:
        if arguments.plot:
            raise ValueError("--plot needs rows to score. Give test rows, or --test-share above 0.")
        return whole, type(whole)(None, None, None)
    order = np.random.default_rng(arguments.seed or 0).permutation(len(whole.y))
    print(f"Keeping {count:,} random rows of {len(order):,} back for scoring", file=sys.stderr)
    return whole.take(np.sort(order[count:])), whole.take(np.sort(order[:count]))


def _apply(fit: "ps.Fit", test: "Part", arguments: Namespace) -> None:
    from pp_stonet.cli.output import write_csv
    from pp_stonet.post.before_after import before_after
    from pp_stonet.post.description import post_description
    from pp_stonet.report.style import save_figure
    from pp_stonet.results.fit import model_of

    read = post_description(fit)
    features, base = test.features if read.width else None, test.base if read.base else None
    method = model_of(fit).best_method
    if test.y is None:
        if arguments.plot:
            raise ValueError("--plot needs the rows' labels. Give an array named labels.")
        table = fit.predict(features, arguments.level, method=method, base=base)
        write_csv(table, arguments.predictions)
        return
    found = before_after(fit, features, test.y, base, level=arguments.level, method=method)
    print(f"On {len(test.y):,} held-out rows:\n{found}")
    if found.probabilities:
        print("ece_floor is the ECE that exactly right probabilities would show on so many rows.")
    if arguments.predictions:
        write_csv(found.predictions, arguments.predictions)
    if arguments.plot:
        save_figure(found.plot(), arguments.plot)
