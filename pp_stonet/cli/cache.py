"""Keep compiled code between runs of the command."""

import os
from contextlib import suppress
from pathlib import Path


def turn_on() -> None:
    """Point JAX, before it is imported, at a folder of the user's. Their own settings win."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # With no home folder that can be written, the command just compiles afresh.
        with suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pp-stonet"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
