"""Compiled code on disk, so that a later process need neither trace nor compile it.

JAX's own cache needs global settings, and finds code only once it has been traced again.
"""

import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxlib.xla_client import get_topology_for_devices

from pp_stonet.runtime.files import replacing

_MOST_BYTES = 100_000_000
_SUFFIX = ".code"
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
# Read now, since an upgrade may replace the files while this process runs.
_VERSIONS = (
    hashlib.sha256(b"".join(file.read_bytes() for file in _SOURCES)).hexdigest(),
    sys.version,
    *map(version, ("jax", "jaxlib", "numpy", "numpyro", "optax", "scipy")),
)


def file_for(parts: Hashable) -> Path | None:
    """Where the code for a portable key belongs, or None if no code is to be stored."""
    settings = jax.config.values
    if not (_SOURCES and settings["jax_enable_compilation_cache"]) or jax.process_count() > 1:
        return None
    # Code that JAX has read from its own cache loses its kernels if it is serialised again.
    if settings["jax_compilation_cache_dir"]:
        return None
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "pp-stonet")
    machine = get_topology_for_devices(jax.devices()).fingerprint(), os.environ.get("XLA_FLAGS")
    digest = hashlib.sha256(repr((_VERSIONS, machine, parts)).encode()).hexdigest()
    return folder / f"{digest}{_SUFFIX}" if folder.is_absolute() else None


def load(file: Path) -> tuple[Any, int] | None:
    """The code and the weight that it was stored with, if the file is there and sound."""
    # Damage shows as any of a dozen exceptions, and all mean "compile again".
    with suppress(Exception):
        binary, given, found, weight = pickle.loads(zlib.decompress(file.read_bytes()))
        _link_lapack()
        code = deserialize_and_load(binary, given, found, execution_devices=jax.devices()[:1])
        with suppress(OSError):
            os.utime(file)
        return code, weight
    return None


def store(file: Path, code: Any, weight: int) -> None:
    """Write the file, and drop those that were used longest ago. A failure costs only time."""
    most = jax.config.values["jax_compilation_cache_max_size"]
    with suppress(Exception):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(file) as temporary:
            temporary.write_bytes(zlib.compress(pickle.dumps((*serialize(code), weight)), 1))
        # That includes the temporary files of a process that was killed.
        found = {own: own.stat() for own in file.parent.glob(f"*{_SUFFIX}*")}
        room = _MOST_BYTES if most < 0 else most
        for own in sorted(found, key=lambda own: -found[own].st_mtime):
            if (room := room - found[own].st_size) < 0:
                own.unlink(missing_ok=True)


@cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines as it lowers a call of one. Without that, loaded code crashes."""
    jax.jit(jnp.linalg.cholesky).lower(np.eye(2, dtype=np.float32))
