"""Whether a column holds numbers, dates or levels."""

from collections import Counter

from pp_stonet.io.cells import PLACEHOLDERS, Column
from pp_stonet.io.dates import looks_like_date
from pp_stonet.io.numerals import DAYS, split_number


def kind_of(column: Column) -> tuple[str, str]:
    """'number', 'date' or 'levels', and the unit that the numbers are written with.

    A few words among numbers leave the column numeric, so that reading it names them.
    """
    if column.values.dtype.kind == "m":
        return "number", DAYS
    if column.values.dtype.kind == "c":
        raise TypeError(
            f"Column {column.name!r} holds {column.values.dtype} values. "
            "Convert them to real numbers, or leave the column out with drop."
        )
    if column.is_numeric or column.values.dtype.kind == "M":
        return ("number" if column.is_numeric else "date"), ""
    if column.is_categorical:
        return "levels", ""
    cells: Counter[str] = Counter()
    distinct: Counter[str] = Counter()
    units: Counter[str] = Counter()
    for text, count in zip(column.texts, column.counts, strict=True):
        if text.casefold() in PLACEHOLDERS:
            continue
        parts = split_number(text)
        kind = "number" if parts else "date" if looks_like_date(text) else "word"
        cells[kind] += count
        distinct[kind] += 1
        if parts:
            units[parts[1]] += count
    total = cells.total()
    if cells["date"] > total / 2:
        return "date", ""
    if not units or (distinct["number"] <= 10 and len(units.keys() - {""}) > 1):
        return "levels", ""  # no numbers, or a scale such as "1 day", "1 week", "2 weeks"
    words, distinct_words = total - cells["number"], distinct.total() - distinct["number"]
    if words >= max(3, 0.05 * total) or words > total / 2:
        is_scale = distinct["number"] <= 10  # "0", "1", "2", "3+"
        is_code = distinct_words > min(20, distinct["number"])  # "113803", "PC 17599"
        if is_scale or is_code:
            return "levels", ""
    unit, count = units.most_common(1)[0]
    return "number", unit if count > 1 else ""
