"""Keep compiled code between runs of the command."""

import os
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 500_000_000


def trim(folder: Path, most: int) -> None:
    """Delete the compiled code that was used longest ago, until the rest fits in `most` bytes."""
    files = {file: file.stat() for file in folder.glob("*-cache")}
    for file in sorted(files, key=lambda x: -max(files[x].st_atime, files[x].st_mtime)):
        most -= files[file].st_size
        if most < 0:
            file.unlink(missing_ok=True)


def turn_on() -> None:
    """Point JAX, before it is imported, at a folder of the user's. Their own settings win."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # With no home folder that can be written, the command just compiles afresh.
        with suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pp-stonet"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
                trim(folder, _MOST_BYTES)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
