"""Keep compiled code between runs of the command."""

import os
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 100_000_000  # JAX lists the folder at each write, so a fuller one slows every fit


def turn_on() -> None:
    """Point JAX, before it is imported, at a folder of the user's. Their own settings win."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # With no home folder that can be written, the command just compiles afresh.
        with suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pp-stonet"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                _add_access_times(folder)
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MOST_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _add_access_times(folder: Path) -> None:
    """With a size limit, JAX fails every write while any entry lacks its file of access time.

    A process with no limit leaves such entries, as does one that is stopped while it writes.
    JAX reads an empty file as the oldest time.
    """
    names = set(os.listdir(folder))
    needed = {name.removesuffix("-cache") + "-atime" for name in names if name.endswith("-cache")}
    for name in needed - names:
        (folder / name).touch()
