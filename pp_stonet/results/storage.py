"""A fit on disk: one netCDF file, with JSON and no pickle."""

import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pp_stonet import registry
from pp_stonet.formats.migrations import FORMAT_VERSION, migrate
from pp_stonet.runtime.files import replacing
from pp_stonet.saved import from_json, to_json
from pp_stonet.spec.description import Description
from pp_stonet.spec.fitted_model import OWN_GROUP, FittedModel, Record, stored_rows
from pp_stonet.terms.base import term_classes

_PACKED = {"zlib": True, "complevel": 1, "shuffle": True}
_LEAST_PACKED = 10_000


def with_metadata(fitted: FittedModel, groups: Mapping[str, Any]) -> xr.DataTree:
    """A shallow copy of the tree, with further `groups` and what loading needs."""
    tree, about = fitted.tree.copy(), fitted.record._asdict()
    for title, group in groups.items():
        tree[title] = group
    about["description"] = fitted.description
    kind = fitted.description.kind
    tree[OWN_GROUP].attrs.update(format_version=FORMAT_VERSION, kind=kind, about=to_json(about))
    tree[OWN_GROUP].attrs["checksums"] = to_json(_checksums(tree))
    return tree


def _checksums(tree: xr.DataTree) -> dict[str, int]:
    """Of each array of numbers. Files keep neither the byte order nor the bits of a NaN."""
    return {
        f"{group.path}/{name}": _checksum(x.values)
        for group in tree.subtree
        for name, x in group.variables.items()
        if x.dtype.kind in "fiu"
    }


def _checksum(values: np.ndarray) -> int:
    plain = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return zlib.crc32((np.nan_to_num(plain) if np.isnan(plain).any() else plain).data)


def write(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    # HDF5 does not survive a write that fails, so it writes to memory.
    encoding = {
        group.path: {name: _PACKED for name, x in group.data_vars.items() if _packs_well(x)}
        for group in tree.subtree
    }
    tree.to_netcdf(whole := io.BytesIO(), engine="h5netcdf", encoding=encoding)
    with replacing(path) as temporary:
        temporary.write_bytes(whole.getbuffer())


def _packs_well(array: xr.DataArray) -> bool:
    """Counts and classes shrink many times over. Other draws would only take time."""
    return array.dtype.kind == "i" and array.size > _LEAST_PACKED


def read(path: str | os.PathLike[str], model: Any, fixed: Mapping[str, Any]) -> FittedModel:
    """A saved fit of any format, once its model is known to be the one that was fitted."""
    tree, version = _read_tree(path)
    try:
        # These imports define the classes that the file can name.
        term_classes()
        registry.find(
            registry.DESCRIPTIONS[tree[OWN_GROUP].attrs.get("kind", "table")], Description
        )
        about = migrate(tree, from_json(tree[OWN_GROUP].attrs["about"]), version)
        description, record = about.pop("description"), Record(**about)
        shapes = {name: x.shape[1:] for name, x in tree["sparse_estimates"].data_vars.items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{str(path)!r} is damaged ({error!r}). Restore it or refit.") from error
    description, rows = description.restored(model, fixed), stored_rows(tree[OWN_GROUP])
    program = description.program(rows)
    sites = {site.name: site.shape for site in program.global_sites if not site.held}
    different = sorted({str(name) for name, _ in sites.items() ^ shapes.items()})
    if different or not description.recognises(program, rows):
        what = f"the sites {different}" if different else "its priors or its likelihood"
        raise ValueError(
            f"This is not the model that was fitted: {what} differ. Pass the same function, with "
            "any globals that it reads unchanged."
        )
    return FittedModel(description, program, tree, record)


def _read_tree(path: str | os.PathLike[str]) -> tuple[xr.DataTree, int]:
    source = Path(path).expanduser()
    if not source.is_file():
        raise ValueError(f"There is no file {str(path)!r}. Give the path of a saved fit.")
    try:
        with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
        version = int(tree[OWN_GROUP].attrs["format_version"])
        stated = from_json(tree[OWN_GROUP].attrs["checksums"]) if version > 2 else {}
        if stated and not stated.items() <= _checksums(tree).items():
            raise ValueError("an array differs from its checksum")
    except Exception as error:  # h5py raises many kinds for a damaged part
        raise ValueError(
            f"{str(path)!r} is not a saved fit, or it is damaged or cut short. "
            "Give a file written by Fit.save or `pp-stonet fit`."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{str(path)!r} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade pp-stonet."
        )
    return tree, version
