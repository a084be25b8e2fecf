"""The time and the memory of a whole process."""

import os
import subprocess
import sys
from typing import Any

UNITS_A_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024  # of `ru_maxrss`
# A process starts with its parent's peak of memory, so a small one goes between.
_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measured(arguments: list[Any], **settings: str) -> dict[str, float]:
    """Run Python in a new process. It finds no compiled code, unless `settings` name a cache."""
    inherited = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
    inherited["JAX_ENABLE_COMPILATION_CACHE"] = str("XDG_CACHE_HOME" in settings)
    command = [sys.executable, "-c", _BETWEEN, sys.executable, *map(str, arguments)]
    seconds, busy, peak = map(
        float, subprocess.check_output(command, env=inherited | settings).split()
    )
    return {"seconds": seconds, "busy_cores": busy / seconds, "peak_gb": peak / UNITS_A_GB}
