"""Time and memory, on whatever device JAX finds. Run it on a machine that does nothing else.

steps and path time PyTorch and LassoNet too, where they are installed. equal_score reads the
peers' runs that analyses.benchmarks.regression left in the same results folder.
"""

from functools import partial
from pathlib import Path

import jax
import pandas as pd

from analyses import harness
from analyses.benchmarks import speed_peers, speed_scale, speed_steps

STUDIES = ("steps", "path", "pruned", "equal_score", "growth", "scale")
# Rows, inputs and classes. The last two have the sizes of the paper's largest tables.
_GROWTH = (2000, 20, 0), (2000, 200, 0), (20_000, 90, 0), (100_000, 90, 0)
_SCALE = (515_345, 90, 0), (581_012, 54, 7)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of yacht")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, help="default: all that can run")
    arguments = parser.parse_args(argv)
    data, quick, results = arguments.data, arguments.quick, harness.out_folder(arguments)
    usual = ["steps", "growth"] if quick else [s for s in STUDIES if data or s != "equal_score"]
    names = arguments.studies or usual
    if "equal_score" in names and not data:
        parser.error("equal_score needs real tables. Pass --data.")
    studies = {
        "steps": (speed_steps.steps, [{"network": name} for name in speed_steps.NETWORKS]),
        "path": (speed_steps.path, [{"model": 8}]),
        "pruned": (speed_steps.pruned, [{"width": 256}]),
        "equal_score": (partial(speed_peers.equal_score, data, results), [{"table": "yacht"}]),
        "growth": (speed_scale.scale, _sizes(_GROWTH)),
        "scale": (speed_scale.scale, _sizes(_SCALE)),
    }
    folder = results / f"speed_{jax.default_backend()}"
    folder.mkdir(exist_ok=True)
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    for name in names:
        run, cases = studies[name]
        found: pd.DataFrame = harness.run_cases(
            folder / f"{name}.csv", cases[: 1 if quick else None], partial(run, quick)
        )
        print(f"\n{name}\n{found.to_string(index=False, float_format='{:.3g}'.format)}")


def _sizes(sizes: tuple[tuple[int, int, int], ...]) -> list[dict[str, int]]:
    return [dict(zip(("rows", "inputs", "classes"), size, strict=True)) for size in sizes]


if __name__ == "__main__":
    main()
