"""Read a network's features, outputs and labels from NumPy's files, never unpickling."""

import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pp_stonet.post.arrays import same_length

NAMES = {
    "features": ("features",),
    "base": ("logits", "base", "predictions", "probabilities"),
    "y": ("labels", "y", "targets"),
}
_LISTED = "; ".join(" or ".join(choices) for choices in NAMES.values())
_REMEDY = f"Name the arrays {_LISTED}. Put test_ before the names of test rows."
_PREFIXES = {"val": ("val_", "validation_", ""), "test": ("test_",)}
_UNREADABLE = (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


class Part(NamedTuple):
    """The arrays of the validation rows or of the test rows. None marks one that was not given."""

    features: np.ndarray | None
    base: np.ndarray | None
    y: np.ndarray | None

    def take(self, index: np.ndarray) -> "Part":
        return Part(*(None if array is None else array[index] for array in self))

    @property
    def empty(self) -> bool:
        return all(array is None for array in self)


def read_parts(sources: Sequence[str]) -> tuple[Part, Part]:
    """The validation and the test rows in `sources`: .npz files, .npy files, or NAME=FILE.npy."""
    found: dict[tuple[str, str], np.ndarray] = {}
    seen: list[str] = []
    slots = {
        prefix + name: (part, role)
        for part, prefixes in _PREFIXES.items()
        for prefix in prefixes
        for role, names in NAMES.items()
        for name in names
    }
    for source in sources:
        arrays, names = _read(source, slots)
        seen += names
        for name, array in arrays.items():
            if slots[name] in found:
                raise ValueError(f"{name!r} in {source!r} is a second array of its kind. Give one.")
            if array.ndim == 0:
                raise ValueError(f"{name!r} in {source!r} is one value. Give one for each row.")
            found[slots[name]] = array
    if not found:
        raise ValueError(f"None of the arrays {seen[:12]} has a known name. {_REMEDY}")
    val, test = (Part(*(found.get((part, role)) for role in NAMES)) for part in _PREFIXES)
    for part in (val, test):
        same_length(**part._asdict())
    return val, test


def path_of(source: str) -> Path:
    return _named(source)[1]


def _named(source: str) -> tuple[str | None, Path]:
    name, sign, path = source.partition("=")
    if sign and name.isidentifier() and not Path(source).exists():
        return name, Path(path).expanduser()
    return None, Path(source).expanduser()


def _read(source: str, wanted: Collection[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """The wanted arrays of one file, and the names of all that it holds."""
    name, path = _named(source)
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}. Give a .npz or .npy file.")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                keys = list(loaded)
                arrays = {key: np.asarray(loaded[key]) for key in keys if key in wanted}
    except _UNREADABLE as error:
        raise ValueError(
            f"{str(path)!r} is not a file of plain NumPy arrays: it is damaged, or holds pickled "
            "objects, which could run code and are never loaded. Save numbers or text with "
            "numpy.savez."
        ) from error
    if not isinstance(loaded, np.ndarray):
        if name is not None:
            raise ValueError(f"{str(path)!r} names its own arrays. Give it without {name}=.")
        return arrays, keys
    name = name or path.stem
    if name not in wanted:
        raise ValueError(f"{name!r} is not a known name, as in logits={path}. {_REMEDY}")
    return {name: loaded}, [name]
