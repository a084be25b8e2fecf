"""Splitting delimited text into a header and a body."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import pandas as pd

from pp_stonet.io.cells import fold, tidy
from pp_stonet.io.column_types import merged_spellings
from pp_stonet.io.conventions import Conventions
from pp_stonet.io.layout import find_header, title_note
from pp_stonet.io.limits import MAX_LEVELS, check_size
from pp_stonet.io.numerals import decimal_votes, may_be_lists, split_number

_SEPARATORS = "\t;|,"  # a tie goes to the first: commas are also found inside cells
_SAMPLE_ROWS = 100
_EITHER = "either"
_ASSUMED = "Read the file as Windows-1252; if letters look wrong, name another with --encoding."
_NAME_ENCODING = "name the encoding with --encoding (encoding= in Python), such as"
_NAME_FORMAT = (
    "If it is compressed or not text, end its name in its format's extension: .gz, .bz2, .xz, "
    ".zip, .parquet, .feather, .xlsx, .dta, .sav, .sas7bdat or .xpt. Save any other format, such "
    "as xls, as xlsx or CSV."
)


def decode(raw: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, and a note if its encoding had to be assumed."""
    remedy = f"If it is text, {_NAME_ENCODING} cp1251 or gbk. {_NAME_FORMAT}"
    if encoding is not None:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), []
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"it cannot be decoded ({error}). {remedy}") from error
    from bs4 import UnicodeDammit

    found = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"])
    mark, used = found.detector.sniffed_encoding, found.original_encoding
    allowed = [mark] if mark else ["utf-8", "windows-1252"]
    if found.markup and (used not in allowed or found.contains_replacement_characters):
        raise ValueError(f"it is not valid {mark or 'UTF-8 or Windows-1252'} text. {remedy}")
    text = (found.unicode_markup or "").removeprefix("\ufeff")
    return text, [_ASSUMED] if used == "windows-1252" else []


class Wanted(NamedTuple):
    """Which cells must keep their spelling, as in `TableFile.read`. The names are folded."""

    labels: Mapping[str, Sequence[str]]
    more_labels: bool
    verbatim: bool


class Split(NamedTuple):
    header: list[str]
    body: pd.DataFrame
    decimal: str | None
    unsure: bool  # whether the mark is a point only because that is usual
    notes: list[str]
    separator: str
    filled: list[int]  # the rows below the header that are not empty, from 0
    merged: dict[str, list[str]]  # by column, two spellings that became one number


def split_text(
    text: str, separator: str | None, decimal: str | None, like: Conventions, wanted: Wanted
) -> Split:
    """A file of one column, or with the separator of `like`, takes its decimal mark if in doubt."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    _refuse_nul(text)
    text = re.sub(r"\A\s*```\w*\n(.*)```\s*\Z", r"\1", text, flags=re.DOTALL)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # written for Excel
        text, separator = text[hint.end() - 1 :], separator or hint[1]
    data = text.encode()
    separator = separator or _find_separator(data)
    sample = list(islice(_records(data, separator), _SAMPLE_ROWS))
    start = find_header([row for _, row in sample])
    skipped, header = sample[start]
    rows = [row for _, row in sample[start + 1 :] if any(cell.strip() for cell in row)]
    # Under commas a further cell is more often a stray one, but R quotes its row names.
    quoted = (data + b"\n").split(b"\n", skipped + 1)[skipped].startswith(b'"')
    if (separator != "," or quoted) and _has_row_names(header, rows):
        header = ["", *header]
    check_size(text.count("\n") - skipped, len(header))
    usual = like.decimal if len(header) == 1 or separator == like.separator else None
    labelled = [k for k, name in enumerate(header) if fold(name) in wanted.labels]
    decimal = decimal or _find_decimal(rows, separator, usual, labelled)
    if decimal is None and separator == ";":  # a late 1.234 must not pass as a fraction unasked
        later = (row for line, row in _records(data, separator) if line > skipped)
        marked = (row for row in later if re.search(r"\d[.,]\d", ";".join(row)))
        decimal = _find_decimal(list(islice(marked, _SAMPLE_ROWS)), separator, usual, labelled)
    unsure = decimal == _EITHER and (len(header) == 1 or separator != ",")
    decimal = "." if decimal == _EITHER else decimal
    width, filled, empty_lines = _check_widths(data, separator, header, skipped)
    lines = _body(data, skipped, empty_lines)

    def parsed(**options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(lines),
            sep=separator,
            header=None,
            names=range(width),
            index_col=False,
            decimal=decimal if decimal and decimal != separator else ".",
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,
            **options,
        )

    as_text = wanted.verbatim or decimal == separator
    body, merged = parsed(dtype=object if as_text else dict.fromkeys(labelled, object)), {}
    if wanted.more_labels and (coarse := _coarse_numbers(body.iloc[:, : len(header)])):
        written = parsed(dtype=object, usecols=coarse)
        merged = {tidy(header[k]): merged_spellings(written[k], body[k]) for k in coarse}
    titles = title_note([row for _, row in sample[:start]])
    return Split(header, body, decimal, unsure, titles, separator, filled, merged)


def _coarse_numbers(body: pd.DataFrame) -> list[int]:
    """The columns of numbers that repeat enough to be the labels of a factor or of groups."""
    most = min(len(body) - 1, max(len(body) / 2, MAX_LEVELS))
    return [k for k, x in body.items() if x.dtype.kind in "iuf" and x.nunique() <= most]


def _body(data: bytes, skipped: int, empty_lines: set[int]) -> bytes:
    """The lines below the header. pandas would let an empty row turn whole numbers into floats."""
    body = (data + b"\n").split(b"\n", skipped)[-1]
    if not empty_lines:
        return body
    lines = enumerate(io.BytesIO(body), skipped + 1)
    return b"".join(line for number, line in lines if number not in empty_lines)


def _refuse_nul(text: str) -> None:
    """pandas would silently cut a cell short at a NUL."""
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise ValueError(
            f"line {line:,} holds a NUL character, which a table of text cannot. If it is text, "
            f"remove the NULs or {_NAME_ENCODING} utf-16-le. {_NAME_FORMAT}"
        )


def _records(data: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise ValueError(
            f"a cell runs on to line {reader.line_num} ({error}). Look above it for a quote "
            "that is never closed."
        ) from error


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether each row starts with a name that has no heading, as R's write.table leaves it."""
    longer = all(len(row) == len(header) + 1 and row[-1].strip() for row in rows)
    return longer and bool(header[-1].strip()) and len({row[0] for row in rows}) == len(rows) > 1


def _find_separator(data: bytes) -> str:
    """The separator that splits the most rows into the same number of cells.

    `csv.Sniffer` is misled by title rows and by decimal commas.
    """

    def agreement(separator: str) -> int:
        try:
            rows = [row for _, row in islice(_records(data, separator), _SAMPLE_ROWS)]
        except ValueError:
            return 0
        rows = [row for row in rows if any(cell.strip() for cell in row)]
        if not rows:
            return 0
        if len(rows[0]) == 1 and all(split_number(separator.join(row)) for row in rows[1:]):
            return -1  # one column of numbers, whose commas are decimal
        width, count = Counter(map(len, rows)).most_common(1)[0]
        return count if width > 1 else int(len(rows[0]) > 1)

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if data.startswith(b'"') and b'" "' in data[:1000].partition(b"\n")[0] and _is_spaced(data):
        return " "
    if scores[best] > 0 or scores[","] < 0:
        return best
    return " " if _is_spaced(data) else ","


def _is_spaced(data: bytes) -> bool:
    """Whether spaces split the first lines alike, but for the heading of R's row names."""
    lines = b"\n".join(line.strip() for line in data[:100_000].splitlines()[:10] if line.strip())
    try:
        header, *rows = [row for _, row in _records(lines, " ")]
    except ValueError:
        return False
    alike = len(header) > 1 and {len(row) for row in rows} == {len(header)}
    return alike or (lines.startswith(b'"') and _has_row_names(header, rows))


def _find_decimal(
    rows: list[list[str]], separator: str, usual: str | None, labelled: Collection[int]
) -> str | None:
    """The decimal mark that most of the telling numbers in the first rows use."""
    first = enumerate(islice(zip_longest(*rows, fillvalue=""), 200))
    columns = (own for k, own in first if k not in labelled)
    telling = (own for own in columns if separator == ";" or not may_be_lists(own))
    cells = [cell.strip() for own in telling for cell in own if "." in cell or "," in cell]
    numbers = [parts[0] for cell in cells if (parts := split_number(cell))]
    votes = decimal_votes(numbers)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if numbers and usual:
        return usual
    dotted = [number for number in numbers if "." in number]
    if dotted and separator == ";":
        raise ValueError(
            f"{dotted[0]!r} could have a decimal point or a thousands separator. Name the "
            "decimal mark with --decimal (decimal= in Python)."
        )
    return _EITHER if dotted else None


def _check_widths(
    data: bytes, separator: str, header: list[str], skipped: int
) -> tuple[int, list[int], set[int]]:
    """The widest row's length, the rows that are not empty, and the lines of empty cells.

    pandas would pad a short row, and so shift its cells silently.
    """
    named = max(i for i, name in enumerate(header) if name.strip()) + 1
    widest, filled = len(header), []
    empty_lines: set[int] = set()
    previous_line = skipped
    below = (record for record in _records(data, separator) if record[0] > skipped)
    for number, (line, row) in enumerate(below):
        if any(map(str.strip, row)):
            filled.append(number)
        elif row:
            empty_lines.update(range(previous_line + 1, line + 1))
        previous_line = line
        if len(row) == len(header):
            continue
        widest = max(widest, len(row))
        short = len(row) < named and any(cell.strip() for cell in row)
        if short or any(cell.strip() for cell in row[len(header) :]):
            raise ValueError(
                f"line {line} ({separator.join(row)[:60]!r}) has {len(row)} cells, but the header "
                f"has {named}. Mend or remove the line, quote cells that contain {separator!r}, "
                "or name another separator with --separator (separator= in Python)."
            )
    return widest, filled, empty_lines
