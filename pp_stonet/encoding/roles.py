"""The columns that are not inputs: targets, groups, weights, and offsets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet.io.cells import Column, counted
from pp_stonet.io.frames import as_frame, as_series, find_columns, is_bare
from pp_stonet.io.levels import find_levels, match_levels
from pp_stonet.io.limits import MIN_ROWS
from pp_stonet.io.numerals import read_numbers

OFFSETS = ("offset", "exposure")


def split_targets(frame: pd.DataFrame, target: Any) -> list[Any]:
    """One name, or one value a row, for each target."""
    if isinstance(target, list | tuple) and 0 < len(target) != len(frame):
        names = all(isinstance(name, str) for name in target)
        if names and (len(target) < MIN_ROWS or len(set(target)) == len(target)):
            return list(target)
    nested = isinstance(target, list | tuple) and len(target) and np.ndim(target[0]) == 1
    if not nested and len(getattr(target, "shape", ())) != 2:
        return [target]
    values = as_frame(target)
    if values.shape[1] == 1:
        return [target]
    if is_bare(values):
        values = values.set_axis([f"y{k}" for k in range(values.shape[1])], axis="columns")
    return [values[name] for name in values.columns]


def column_for(
    frame: pd.DataFrame, given: Any, role: str, aligned: bool
) -> tuple[Column, str | None]:
    """The values for a role, and their name if they are one of the table's columns."""
    if isinstance(given, str | int):
        name = find_columns(frame, [given], role)[0]
        return Column(name, frame[name]), name
    values = as_series(given, role)
    if len(values) != len(frame):
        raise ValueError(
            f"The table has {counted(len(frame), 'row')}, but the {role} argument has "
            f"{counted(len(values), 'value')}. Give one a row, or the name of one column."
        )
    labelled = isinstance(given, pd.Series | pd.DataFrame)
    if aligned and labelled and not values.index.equals(frame.index):
        if values.index.isin(frame.index).all() and frame.index.isin(values.index).all():
            if not (values.index.is_unique and frame.index.is_unique):
                raise ValueError(
                    f"The index of the {role} is in another order than the table's, and has "
                    "repeated labels. Pass .to_numpy() to match rows by position."
                )
            values = values.reindex(frame.index)
        elif not any(i.equals(pd.RangeIndex(len(frame))) for i in (frame.index, values.index)):
            raise ValueError(
                f"The index of the {role} has other labels than the table's. Give them the same "
                "index, or pass .to_numpy() to match rows by position."
            )
    named = isinstance(values.name, str) and values.name and not is_bare(values.to_frame())
    name = str(values.name) if named else "y" if role == "target" else role
    values = values.set_axis(frame.index)
    is_own_column = name in frame.columns and frame[name].equals(values)
    return Column(name, values), name if is_own_column else None


def equal_columns(frame: pd.DataFrame, column: Column) -> list[str]:
    """The table's columns that hold the same values, as `n` does those of `df.n.to_numpy()`."""
    if is_bare(frame) or (seen := column.values.notna().to_numpy()).sum() == 0:
        return []
    values, first = column.values[seen].tolist(), frame.iloc[[int(seen.argmax())]].dropna(axis=1)
    alike = (x for x, own in first.astype(object).iloc[0].items() if _are_equal(own, values[0]))
    return [str(x) for x in alike if frame[x].dropna().tolist() == values]


def _are_equal(cell: Any, value: Any) -> bool:
    return bool(pd.api.types.is_scalar(cell) and cell == value)


def group_codes(column: Column) -> np.ndarray:
    """A code for each row's group, from 0 with no gaps."""
    codes = match_levels(column, find_levels(column, (), exact=True))
    if (codes < 0).any():
        raise ValueError(f"{column.locate(codes < 0)}. Give every row a group.")
    return codes.astype(np.int32)


def read_weights(column: Column) -> np.ndarray:
    weights = read_numbers(column)
    if (bad := ~(weights >= 0)).any():
        raise ValueError(f"{column.locate(bad)}. Give every row a weight of 0 or more.")
    return weights


def check_total(weights: np.ndarray, least_rows: int = MIN_ROWS) -> None:
    if np.count_nonzero(weights) < least_rows or weights.sum() < MIN_ROWS:
        raise ValueError(
            f"Weights are frequencies. These give {weights.sum():.3g} observations in "
            f"{np.count_nonzero(weights):,} row(s), and a fit needs {MIN_ROWS} in "
            f"{counted(least_rows, 'row')}. Scale them to sum to the number of observations."
        )


def read_offset(columns: Mapping[str, Column]) -> np.ndarray | None:
    """The offset plus the log of the exposure, or None if neither is among the columns."""
    terms = []
    for role in (role for role in OFFSETS if role in columns):
        values = read_numbers(columns[role])
        if (bad := np.isnan(values) if role == "offset" else ~(values > 0)).any():
            need = "an offset" if role == "offset" else "an exposure above 0"
            raise ValueError(f"{columns[role].locate(bad)}. Give every row {need}.")
        terms.append(values if role == "offset" else np.log(values))
    return np.sum(terms, axis=0) if terms else None
