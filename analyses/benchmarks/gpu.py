"""The GPU's tests and its benchmark, beside two CPU cores, from a bare checkout with no data.

The tables are simulated, at the sizes of concrete and protein. `--quick` rehearses the same code
on any machine, and `--count` prints the steps and operations of each route.
"""

import os
import subprocess
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import pp_stonet as ps
from analyses import harness
from analyses.benchmarks import operations
from analyses.papers.appendix_g import EPOCHS, PENALTY, SETTINGS, paper_options
from analyses.simulated import simulate
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.train.base import Job

SIZES = {"concrete": (824, 8), "protein": (36_584, 9)}
_ROOT = Path(__file__).parents[2]
_GPU_FITS = ("concrete", 128), ("protein", 4), ("protein", 32)
_CPU_FITS = ("concrete", 4), ("protein", 4)
_DATA_SETS, _ROWS = 100, 500


def timed_fit(quick: bool, size: str, chains: int) -> dict[str, Any]:
    """The seconds of a whole fit, and of those the compiler's."""
    options = {**harness.QUICK_FIT, "chains": 16, "draws": 10} if quick else {"chains": chains}
    table = simulate(9, 0, *((100, 5) if quick else SIZES[size]))[0]
    compiling = harness.compiler_seconds()
    start = time.perf_counter()
    figures = ps.fit(table, "y", progress=False, **options).diagnostics
    seconds = time.perf_counter() - start
    found = {"seconds": seconds, "compiling": sum(compiling), "ess": figures["ess_predictions"]}
    return found | {"ess_a_second": found["ess"] / seconds, "trusted": figures["trusted"]}


def table_1(quick: bool, model: int, setting: str) -> dict[str, float]:
    """Train all the data sets of one cell as one batch, each on its own rows of a joint table."""
    sets, start = 2 if quick else _DATA_SETS, time.perf_counter()
    options = paper_options(model, setting, (10 if quick else EPOCHS) // sets, quick)
    tables = [simulate(model, seed, 2 * _ROWS)[0][:_ROWS] for seed in range(sets)]
    joint = pd.concat([(x - x.mean()) / x.std(ddof=0) for x in tables], ignore_index=True)
    trainer, network = options["trainer"], {name: options[name] for name in ("hidden", "noise")}
    request = Request(data=joint, target="y", copies="keep", trainer=trainer, **network)
    description, training = specify(replace(request, family=options.get("family")))
    pools = np.arange(len(joint)).reshape(sets, _ROWS)
    jobs = [Job(PENALTY[model], pool, (seed,)) for seed, pool in enumerate(pools)]
    rows = training.rows
    trained = trainer.descend(description.program(rows), rows, jobs, None)
    return {"seconds": time.perf_counter() - start, "loss": trained.trace["loss"][:, -1].mean()}


def _fits(folder: Path, quick: bool, device: str) -> pd.DataFrame:
    fits = (_CPU_FITS if device == "cpu" else _GPU_FITS)[: 1 if quick else None]
    cases = [{"size": size, "chains": chains} for size, chains in fits]
    return harness.run_cases(folder / f"fits_{device}.csv", cases, partial(timed_fit, quick))


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--count", action="store_true", help="count operations; needs no GPU")
    parser.add_argument("--part", choices=["cpu", "table_1"], help="one part alone")
    arguments = parser.parse_args(argv)
    quick, results = arguments.quick, harness.out_folder(arguments)
    (folder := results / "gpu").mkdir(exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # three processes share the card
    if arguments.part == "cpu":
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        print(f"Two CPU cores\n{_fits(folder, quick, 'cpu').to_string(index=False)}")
        return
    plain = dict(os.environ)
    os.environ["PP_STONET_BATCHED"] = "1"
    if arguments.count:
        print(operations.count(SIZES).to_string(index=False))
        return
    if not quick and jax.default_backend() != "gpu":
        parser.error("JAX finds no GPU. Install the extra [cuda], or rehearse with --quick.")

    here = [sys.executable, "-m", __spec__.name, "--out", str(results.resolve())]
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/test_gpu.py"]
    on_cpu, others = plain | {"JAX_PLATFORMS": "cpu"}, []
    if not arguments.part:
        others.append(
            subprocess.Popen([*here, *["--quick"] * quick, "--part", "cpu"], cwd=_ROOT, env=on_cpu)
        )
        others.append(subprocess.Popen(tests, cwd=_ROOT, env=plain))
        found = _fits(folder, quick, "batched")
        print(f"{jax.devices()[0].device_kind}\n{found.to_string(index=False)}")
    cells = [{"model": model, "setting": setting} for model in (8, 9) for setting in SETTINGS]
    found = harness.run_cases(
        folder / "table_1.csv", cells[: 1 if quick else None], partial(table_1, quick)
    )
    print(f"Table 1: {found['seconds'].sum():.0f} s\n{found.to_string(index=False)}")
    if sum(process.wait() != 0 for process in others):
        sys.exit("The tests or the CPU's fits failed.")


if __name__ == "__main__":
    main()
