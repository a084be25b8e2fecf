"""What a user waits for in a new process: with nothing cached, and again.

`python` times every public call, and `command` every subcommand that reads a table or a fit, on
simulated tables of each size. `examples` times the demo, a mixed model's script, and the command on
real tables. To compare with another version, run that again with the version's checkout as
`--source`, and another `--label`. Use a machine that does nothing else.
"""

import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analyses import harness
from analyses.benchmarks.processes import UNITS_A_GB, measured
from analyses.simulated import simulate

ROWS, RUNS = (200, 5000, 50_000), ("cold", "again")
_ROOT = Path(__file__).parents[2]
_MIXED = """
import sys, pp_stonet as ps
formula = "Reaction ~ Days + (1 + Days | Subject)"
print(ps.fit(ps.read_table(sys.argv[1]), formula=formula, progress=False).coefficients())
"""


def _twice(source: Path, folder: Path, processes: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Each process has a cache of its own. An argument `ps` stands for the command."""
    found = []
    for number, (name, arguments) in enumerate(processes.items()):
        own = ["-m", "pp_stonet", *arguments[1:]] if arguments[0] == "ps" else arguments
        settings = {"PYTHONPATH": str(source), "XDG_CACHE_HOME": str(folder / f"cache{number}")}
        found += [{"call": name, "run": x} | measured(["-P", *own], **settings) for x in RUNS]
    return pd.DataFrame(found)


def _commands(table: pd.DataFrame, folder: Path, *flags: str) -> dict[str, list[Any]]:
    whole, one, many, fit = (folder / x for x in ("whole.csv", "one.csv", "many.csv", "fit.nc"))
    table.to_csv(whole, index=False)
    table[:1].to_csv(one, index=False)
    table.sample(100_000, replace=True, random_state=0).to_csv(many, index=False)
    given, first = [whole, "--target", table.columns[-1], "--quiet"], table.columns[0]
    return {
        "fit": ["ps", "fit", *given, "--out", fit, *flags],
        "predict one row": ["ps", "predict", fit, one],
        "predict 100,000 rows": ["ps", "predict", fit, many],
        "report": ["ps", "report", fit, "--out", folder / "report.html"],
        "curves": ["ps", "curves", fit, first],
        "contrast": ["ps", "contrast", fit, first, "--slope"],
        "extend": ["ps", "extend", fit, "--draws", 50, "--out", folder / "longer.nc", "--quiet"],
        "select": ["ps", "select", *given],
        "path": ["ps", "path", *given],
    }


def command(source: Path, folder: Path, rows: int) -> pd.DataFrame:
    return _twice(source, folder, _commands(simulate(9, 0, rows, 10)[0], folder))


def python(source: Path, folder: Path, rows: int, most: int = 100) -> pd.DataFrame:
    """Memory is the process's peak so far."""
    simulate(9, 0, rows, 10)[0].to_csv(file := folder / "table.csv", index=False)
    found, script = [], Path(__file__).with_name("calls.py")
    for run in RUNS:
        measured(
            ["-P", script, file, folder, most], PYTHONPATH=str(source), XDG_CACHE_HOME=str(folder)
        )
        found.append(pd.read_csv(folder / "calls.csv", index_col=0).assign(run=run))
    both = pd.concat(found)
    return both.assign(peak_gb=both.pop("peak") / UNITS_A_GB)


def example(data: Path, source: Path, folder: Path, name: str) -> pd.DataFrame:
    if name == "demo":
        return _twice(source, folder, {name: ["ps", name, "--quiet", "--plot", folder / "a.png"]})
    if name == "sleepstudy":
        return _twice(source, folder, {"script": ["-c", _MIXED, data / "sleepstudy.csv.gz"]})
    if name == "wine_red":
        processes = _commands(pd.read_csv(data / "wine_red.csv.gz"), folder)
        found = _twice(source, folder, dict(list(processes.items())[:4]))
    else:
        table = simulate(9, 0, 400, 10)[0]
        table.iloc[::6, :3] = np.nan
        processes = _commands(table, folder, "--missing", "model", "--draws", "300")
        measured(["-P", "-m", "pp_stonet", *processes["fit"][1:]], PYTHONPATH=str(source))
        found = _twice(source, folder, {"predict one row": processes["predict one row"]})
    return found.assign(file_mb=(folder / "fit.nc").stat().st_size / 1e6)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of sleepstudy and wine_red")
    parser.add_argument("--studies", nargs="+", choices=["python", "command", "examples"])
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--source", type=Path, default=_ROOT, help="a folder that holds pp_stonet")
    parser.add_argument("--label", default="current", help="names the results files")
    arguments = parser.parse_args(argv)
    names = arguments.studies or ["python", "command", *["examples"] * bool(arguments.data)]
    if "examples" in names and not arguments.data:
        parser.error("examples needs real tables. Pass --data.")
    sizes = [{"rows": rows} for rows in arguments.rows]
    examples = [{"name": x} for x in ("demo", "sleepstudy", "wine_red", "missing cells")]
    studies: dict[str, Any] = {
        "python": (python, sizes),
        "command": (command, sizes),
        "examples": (partial(example, arguments.data), examples),
    }
    if arguments.quick:
        names, studies = ["python"], {"python": (partial(python, most=1), sizes[:1])}
    results = harness.out_folder(arguments) / "waits"
    results.mkdir(exist_ok=True)
    for name in names:
        run, cases = studies[name]

        def case(run: Any = run, **given: Any) -> pd.DataFrame:
            with tempfile.TemporaryDirectory() as folder:
                return run(arguments.source.absolute(), Path(folder), **given)

        found = harness.run_cases(results / f"{name}_{arguments.label}.csv", cases, case)
        shown = found.pivot_table(["seconds", "peak_gb"], [*cases[0], "call"], "run", sort=False)
        print(f"\n{name}\n{shown.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
