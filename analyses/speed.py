"""The time and memory of a default fit, on whatever device JAX finds. It needs no data files.

The default table is simulated, with the shape of the red wine table. Run it in a new process:
the first fit includes imports and compilation, and the second shows the time without them.
"""

import json
import os
import platform
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import pp_stonet as ps
from analyses import harness
from analyses.simulated import simulate


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1599)
    parser.add_argument("--inputs", type=int, default=11)
    parser.add_argument("--table", help="a file to fit in place of the simulated table")
    parser.add_argument("--target", default="y")
    arguments = parser.parse_args(argv)
    folder = harness.out_folder(arguments)
    rows, inputs = (500, 20) if arguments.quick else (arguments.rows, arguments.inputs)
    table = arguments.table or simulate(9, 0, rows, inputs)[0]
    options = {"progress": False, **(harness.QUICK_FIT if arguments.quick else {})}
    found: dict[str, Any] = {}

    def timed(name: str, job: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = job()
        found[f"{name}_seconds"] = round(time.perf_counter() - start, 1)
        return result

    fit = timed("first_fit", lambda: ps.fit(table, arguments.target, **options))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    found["first_fit_peak_gb"] = round(peak / (1e9 if sys.platform == "darwin" else 1e6), 2)
    timed("second_fit", lambda: ps.fit(table, arguments.target, **options))
    for method in ("posterior", "eve"):
        for call in ("first", "second"):
            timed(f"{call}_{method}", lambda method=method: fit.predict(table, method=method))

    import jax  # not before, so that the first fit pays for it

    name = (
        os.path.basename(arguments.table).split(".")[0] if arguments.table else f"{rows}x{inputs}"
    )
    found |= {
        "table": name,
        "device": jax.devices()[0].device_kind,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "jax": jax.__version__,
    }
    text = json.dumps(found, indent=2)
    (folder / f"speed_{jax.default_backend()}_{name}.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
