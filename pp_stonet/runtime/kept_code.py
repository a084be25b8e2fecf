"""The compiled code that a process keeps.

On a CPU each kernel in it takes up to three memory mappings. Linux allows a process 65,530 by
default, and XLA crashes or hangs when it is refused one. So the kernels are counted, and the code
that was used longest ago goes first.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import jax

from pp_stonet.runtime import stored_code

_MOST_KERNELS = 12_000
_LEAST_WEIGHT = 20  # in kernels, so that the number of functions is bounded too
_kept: OrderedDict[Hashable, "Code"] = OrderedDict()
_lock = threading.Lock()


class Code:
    """A function for arguments of given shapes. It is read from `file`, or else traced, at once.

    It is compiled when first needed, which may be in another thread.
    """

    def __init__(self, lower: Callable[[], Any], file: Path | None) -> None:
        self._file, self._lock = file, threading.Lock()
        self._stage, self.weight = (file and stored_code.load(file)) or (lower(), _LEAST_WEIGHT)
        self.out_info = self._stage.out_info  # the shapes of its results

    def executable(self) -> Any:
        with self._lock:
            if isinstance(self._stage, jax.stages.Lowered):
                self._stage = self._stage.compile()
                self.weight += self._stage.as_text().count(" fusion(")
                if self._file:
                    stored_code.store(self._file, self._stage, self.weight)
            return self._stage


def kept(key: Hashable, make: Callable[[], Code]) -> Code:
    """The code under a key. Code that is dropped while it runs lives until it ends."""
    with _lock:
        if key in _kept:
            _kept.move_to_end(key)
            return _kept[key]
    made = make()
    with _lock:
        while sum(code.weight for code in _kept.values()) > _MOST_KERNELS:
            _kept.popitem(last=False)
        return _kept.setdefault(key, made)
