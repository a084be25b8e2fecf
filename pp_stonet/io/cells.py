"""One column of a table: its cells as clean text, and the words that locate a bad one."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

# Never a value, in a column of any kind.
BLANKS = frozenset(
    {"", "?", "<na>", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# Missing among numbers or dates. Among levels they can mean "has none", or Namibia.
MISSING_WORDS = frozenset({"na", "n/a", "n.a.", "nan", "nat", "null"})
PLACEHOLDERS = BLANKS | MISSING_WORDS | {"none", "missing", ".", "-", "--", "\u2013", "\u2014"}

_LONGEST = 32
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")


def tidy(value: Any) -> str:
    """A value as text, with accents composed and stray spaces removed."""
    if isinstance(value, float | np.floating) and value.is_integer() and -1e16 < value < 1e16:
        value = int(value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(value: Any) -> str:
    """What two spellings share when they differ only in spaces, case or character width."""
    return unicodedata.normalize("NFKC", tidy(value)).casefold()


def listing(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(value: Any) -> str:
    """A name on one short line. The middle goes, since long names often differ at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    half = _LONGEST // 2
    text = text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"
    # A legend leaves out an entry that begins with an underscore.
    return f" {text}" if text.startswith("_") else text


def quoted(name: str) -> str:
    """A name that cannot be read as arithmetic."""
    return name if name.isidentifier() else f"`{name}`"


@dataclass(frozen=True)
class Column:
    """A named series. `rows` gives each cell's position in the user's table, if rows were cut."""

    name: str
    values: pd.Series
    rows: np.ndarray | None = None
    weights: np.ndarray | None = None  # the rows' frequencies

    @cached_property
    def storage(self) -> str:
        """'number' or 'boolean' if every cell is stored as one (or is null), else 'other'."""
        if self.values.dtype == object:
            found = pd.api.types.infer_dtype(self.values, skipna=True)
            if found in ("floating", "integer", "mixed-integer-float", "decimal"):
                return "number"
            return "boolean" if found == "boolean" else "other"
        kind = self.values.dtype.kind
        return "number" if kind in "iuf" else "boolean" if kind == "b" else "other"

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are stored as real numbers (booleans are not)."""
        return self.storage == "number"

    @property
    def is_categorical(self) -> bool:
        """Whether the user stored the cells as categories."""
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[Any]]:
        """Each cell's position among the distinct values (-1 if null), and those values."""
        try:
            codes, values = pd.factorize(self.values)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"Column {self.name!r} holds lists or other containers. "
                "Give each cell one value, or leave the column out with drop."
            ) from error
        return codes, [v.item() if isinstance(v, np.number | np.bool_) else v for v in values]

    @cached_property
    def texts(self) -> list[str]:
        """The distinct values as tidy text. Text is parsed once a value, not once a cell."""
        return [tidy(value) for value in self.distinct[1]]

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of cells that hold each distinct value. A heavier row counts as several."""
        repeats = None if self.weights is None else np.maximum(np.floor(self.weights), 1)
        return np.bincount(self.distinct[0] + 1, repeats, len(self.distinct[1]) + 1)[1:]

    def spread(self, by_value: Any, null: Any) -> np.ndarray:
        """Turn one result for each distinct value into one for each cell."""
        return np.append(np.asarray(by_value, dtype=type(null)), null)[self.distinct[0]]

    def locate(self, bad: np.ndarray) -> str:
        """The start of an error message: the first cell of a mask, and how many follow."""
        first, others = int(np.argmax(bad)), int(bad.sum()) - 1
        row = first if self.rows is None else int(self.rows[first])
        label = self.values.index[first : first + 1].tolist()[0]
        value = self.values.iloc[first]
        shown = "no value" if pd.isna(value) else repr(tidy(value)[:60])
        return f"Column {self.name!r} has {shown} in data row {row + 1} (index {label!r})" + (
            f", the first of {others + 1:,} such cells" if others else ""
        )
