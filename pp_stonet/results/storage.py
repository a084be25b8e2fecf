"""A fit on disk: one netCDF file, with JSON and no pickle."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

FORMAT_VERSION = 1
OWN_GROUP = "pp_stonet"


def write(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary name that is renamed to `path` on success: a failure leaves an old file whole."""
    target = check_writable(path).resolve()
    if _is_stream(target):
        yield target
        return
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Raise now if a file could not be written at `path` later."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: it is a folder. Give a file's name.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: its folder does not exist. Create it first.")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"Cannot write {str(path)!r}: it is read-only. Choose another name.")
    if not _is_stream(target) and not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {str(path)!r}: its folder is read-only. Choose another.")
    return target


def _is_stream(target: Path) -> bool:
    """A device or a pipe, which is written to and must not be replaced."""
    return target.exists() and not target.is_file()


def read(path: str | os.PathLike[str]) -> xr.DataTree:
    """The whole file, in memory."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"There is no file {str(path)!r}. Give the path of a saved fit.")
    try:
        with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
        version = int(tree[OWN_GROUP].attrs["format_version"])
    except (OSError, KeyError, ValueError) as error:
        raise ValueError(
            f"{str(path)!r} is not a saved fit, or it is damaged or cut short. "
            "Give a file written by Fit.save or `pp-stonet fit`."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{str(path)!r} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pp-stonet."
        )
    return tree


def to_json(value: Any) -> str:
    """JSON that keeps tuples and arrays apart from lists. Other objects are marked as left out."""
    return json.dumps(_plain(value))


def from_json(text: str) -> Any:
    return json.loads(text, object_hook=_restore)


class LeftOut:
    """Stands for an object, such as a function, that JSON cannot hold."""


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _plain(item) for key, item in value.items()}
        return {"__items__": [_plain(list(pair)) for pair in value.items()]}
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return items if isinstance(value, list) else {"__tuple__": items}
    if isinstance(value, np.ndarray | jax.Array):
        return {"__array__": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return {"__left_out__": type(value).__name__}


def _restore(value: dict[str, Any]) -> Any:
    if "__tuple__" in value:
        return tuple(value["__tuple__"])
    if "__items__" in value:
        return dict(value["__items__"])
    if "__array__" in value:
        return np.array(value["__array__"], value["dtype"])
    return LeftOut() if "__left_out__" in value else value
