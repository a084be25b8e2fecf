"""Fit scikit-learn's diabetes table, and check it on held-out rows."""

from argparse import ArgumentParser, Namespace

import pp_stonet as ps
from pp_stonet.cli import shared


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", default="pp-stonet-demo.png", help="the picture to write")
    shared.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from sklearn.datasets import load_diabetes

    from pp_stonet.cli.output import describe
    from pp_stonet.report.style import check_format, save_figure

    shared.check_outputs(arguments, ["plot"])
    check_format(arguments.plot)
    table = load_diabetes(as_frame=True, scaled=False).frame
    table = table.rename(columns={"target": "progression"})
    test = table.sample(frac=0.25, random_state=0)
    result = ps.fit(table.drop(test.index), "progression", progress=not arguments.quiet)
    describe(result)
    print(f"\n90% intervals on {len(test)} held-out patients:")
    intervals = {method: result.predict(test, method=method) for method in ("posterior", "eve")}
    for method, found in intervals.items():
        covered = test["progression"].between(found["lower"], found["upper"]).mean()
        width = (found["upper"] - found["lower"]).mean()
        print(f"  {method:<10} cover {covered:.0%}, with a mean width of {width:.0f}")
    save_figure(ps.plots.predictions(result, test), arguments.plot)
    print(f"\nThe plot is in {arguments.plot}")
