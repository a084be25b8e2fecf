"""The bounds on the compiled code that a process keeps.

JAX keeps code for every model and every shape of its arguments. On a CPU each kernel in it takes
memory mappings of its own, about 2,000 for a default fit. Linux allows a process 65,530 by default,
and XLA crashes or hangs when it is refused one.
"""

import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet

_MOST_COMPILATIONS = 256
_MOST_MAPPINGS = 32_000
# Mappings that outlast a drop are not ours, so the next drop waits for this many more.
_LEAST_GROWTH = 8_000
_MAPPINGS = Path("/proc/self/maps")


def mappings() -> int:
    """How many memory mappings this process has, or 0 on a system other than Linux."""
    return _MAPPINGS.read_bytes().count(b"\n") if _MAPPINGS.exists() else 0


class KeptCode:
    """Our jitted functions, and how often they have been compiled since their code was dropped."""

    def __init__(self) -> None:
        self._functions: WeakSet[Any] = WeakSet()
        self._compilations = self._checked = self._left = 0
        self._lock = threading.Lock()

    def watch(self, function: Any) -> None:
        with self._lock:
            self._functions.add(function)

    def count_one(self) -> None:
        with self._lock:
            self._compilations += 1

    def make_room(self) -> None:
        """Drop our code if a bound is passed. Code that is running lives until it ends."""
        with self._lock:
            if self._checked == self._compilations:
                return
            used = mappings()
            self._left = min(self._left, used)
            crowded = used > max(_MOST_MAPPINGS, self._left + _LEAST_GROWTH)
            if crowded or self._compilations > _MOST_COMPILATIONS:
                self._compilations = 0
                for function in self._functions:
                    function.clear_cache()
                self._left = mappings()
            self._checked = self._compilations


KEPT = KeptCode()
