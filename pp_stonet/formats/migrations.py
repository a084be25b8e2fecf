"""Bring a fit that an earlier release saved up to today's format."""

from typing import Any

import xarray as xr

from pp_stonet.formats import format_1, format_2

FORMAT_VERSION = 3


def migrate(tree: xr.DataTree, about: dict[str, Any], version: int) -> dict[str, Any]:
    """Update the tree in place, and return its metadata in today's form."""
    for step in (format_1.to_format_2, format_2.to_format_3)[version - 1 :]:
        about = step(tree, about)
    return about
