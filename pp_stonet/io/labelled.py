"""The files of Stata, SPSS and SAS, whose values may have labels."""

import datetime
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pp_stonet.io.binary_formats import OR_RENAME, import_reader
from pp_stonet.io.cells import Column, fold, listing, tidy
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.dates import read_days
from pp_stonet.io.numerals import read_numbers

LABELLED = {  # by extension: the program, and pyreadstat's function
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".xport": ("SAS", "read_xport"),
}


class Labelled(NamedTuple):
    frame: pd.DataFrame
    notes: list[str]
    codes: dict[str, list[float]]  # by column that is read without labels: the values with one


def read_labelled(
    raw: bytes, extension: str, encoding: str | None, own: Conventions, training: Conventions
) -> Labelled:
    """A column whose values all have labels becomes ordered categories.

    For a column that `training` had, its choice holds.
    """
    stored, times, about = _read(raw, extension, encoding)

    def present(name: str, values: pd.Series) -> pd.Series:
        for ends in about.missing_ranges.get(name, ()):
            values = values.mask(values.between(ends["lo"], ends["hi"]))
        return training.without_codes(name, own.without_codes(name, values))

    stored = stored.apply(lambda x: present(x.name, x))
    frame = stored.assign(**{name: x.where(stored[name].notna()) for name, x in times.items()})
    notes, labelled, codes = [], {}, {}
    for name, every in about.variable_value_labels.items():
        values = stored[name].infer_objects()  # a gap makes whole numbers objects
        frame[name] = frame[name] if name in times else values
        # Stata's missing values, such as .a, have labels too.
        keys = sorted(k for k in every if isinstance(k, str) == (values.dtype.kind == "O"))
        labels = {k: every[k] for k in present(name, pd.Series(keys, dtype=values.dtype)).dropna()}
        shown = frame[name].groupby(values, sort=False).first()  # by the value that is stored
        others = {k: tidy(x) for k, x in shown.items() if k not in labels}
        labelled[name] = training.labelled.get(name, not others)
        if labelled[name]:
            levels = list(dict.fromkeys((labels | others).values()))
            frame[name] = pd.Categorical(values.map(labels | others), levels, ordered=True)
        elif used := [k for k in labels if k in shown.index]:
            texts = [f"{tidy(shown[k])} ({labels[k]})" for k in used]
            notes.append(
                f"Read {name!r} without its labels, which only {listing(texts)} have. If those "
                "stand for missing cells, name them in na_values."
            )
            codes[fold(name)] = _as_numbers(Column(name, shown[used]))
    return Labelled(replace(own, labelled=labelled).applied(frame), notes, codes)


def _read(
    raw: bytes, extension: str, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, pd.Series], Any]:
    """The values as they are stored, the columns of dates and durations as such, and the labels.

    Labels and missing values refer to the stored numbers. So must durations, which pyreadstat
    would give as times of day.
    """
    program, function = LABELLED[extension]
    library = import_reader("pyreadstat", program)
    options = {"user_missing": True} if program == "SPSS" else {}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table")).write_bytes(raw)
        read = partial(getattr(library, function), str(path), encoding=encoding, **options)
        try:
            stored, about = read(disable_datetime_conversion=True)
            converted = read()[0]
        except (library.ReadstatError, library.PyreadstatError, OverflowError) as error:
            raise ValueError(
                f"it is not a whole {program} file ({error}). Save it again, {OR_RENAME}"
            ) from error
    times = {}
    for name, values in converted.items():
        first = next(iter(values.dropna()), None)
        if isinstance(first, datetime.time):
            times[name] = pd.to_timedelta(stored[name], "ms" if program == "Stata" else "s")
        elif isinstance(first, datetime.date):
            dates = values.to_numpy(object, na_value=None)
            times[name] = pd.Series(dates.astype("datetime64[us]"))
    return stored, times, about


def _as_numbers(column: Column) -> list[float]:
    if column.values.dtype.kind == "O":
        return []
    is_date = column.values.dtype.kind == "M"
    return (read_days(column, None) if is_date else read_numbers(column)).tolist()
