"""Add the true values of uncertain inputs to a table's model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pp_stonet.descriptions.changes import Cases
from pp_stonet.descriptions.table import TableDescription
from pp_stonet.descriptions.table_defaults import table_rows
from pp_stonet.descriptions.uncertain_columns import Completion
from pp_stonet.encoding.preparation import Prepared
from pp_stonet.model.program import NUMBERS
from pp_stonet.model.true_inputs import ARGUMENT, Fill, Numbers
from pp_stonet.runtime.rows import TREATMENT, take

_NEVER = 1e30  # a cut that no score reaches


def with_uncertain(
    table: Prepared, description: TableDescription, completion: Completion
) -> tuple[Prepared, TableDescription]:
    """Each column that reads such an input is tabulated along its score."""
    uncertain, frame = completion.inputs, table.frame.reset_index(drop=True)
    description = description.with_uncertain(uncertain, frame)
    entries = take(completion.entries, table.positions) | description.part_entries(frame)
    table = replace(table, entries=table.entries | entries)
    changes, rows, treatment = description.changes(), table_rows(table), description.treatment
    count = max(len(score.knots) for score in uncertain.scores)
    found: dict[str, list[Any]] = {}
    for k, score in enumerate(uncertain.scores):
        reading, first = changes.columns_reading(score.name), np.zeros(len(score.values), int)
        if not any(map(len, reading.values())):
            continue
        cases = Cases(take(rows, first), frame.iloc[first].reset_index(drop=True))
        changed = cases.rows | changes.entries_at(cases, score.name, score.written(score.values))
        if treatment and TREATMENT in rows:
            reading[TREATMENT] = np.flatnonzero(np.isin(treatment.own, reading["X"]))
            changed[TREATMENT] = treatment.entry(changed)
        for entry, columns in reading.items():
            lines = np.array(score.segments(changed[entry][:, columns].astype(float)))
            lines = np.pad(lines, [(0, 0), (0, 0), (0, count - len(score.knots))])
            for j, column in enumerate(columns):
                found.setdefault(entry, []).append((int(column), k, lines[:, j]))
    fills, tables, products = [], [], description.products
    for entry, own in found.items():
        places, inputs, each = zip(*own, strict=True)
        fills.append(tuple(Fill(entry, places, inputs)))
        tables.append(np.stack(each, axis=1))
    cuts = [np.append(x.knots, [_NEVER] * (count - len(x.knots))) for x in uncertain.scores]
    single = partial(np.array, dtype=np.float32)
    numbers = Numbers(
        means=single(uncertain.means),
        whitening=single(uncertain.whitening),
        cuts=single(cuts),
        lines=tuple(map(single, tables)),
        sizes=tuple(single(sizes) for _, sizes in products),
    )
    layout = tuple(fills), tuple(tuple(product) for product, _ in products)
    return table, description.with_arguments(**{ARGUMENT: layout, NUMBERS: tuple(numbers)})
