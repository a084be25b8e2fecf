"""Weights beside missing or mismeasured cells.

The observations that a row stands for share its response, but each has true values of its own. So
such a row is written out, and its copies share its weight. Whole weights then give the posterior of
the repeated table exactly.

Other weights leave each copy a weight near 1. Its cells are drawn as one observation's, and then
count with that weight. By Fisher's identity the draws are centred as the weighted likelihood is,
and their variance is off by the factor (1 + weight f) / (1 + f), where f is the fraction of missing
information.
"""

import numpy as np

from pp_stonet.model.cells import ROLE
from pp_stonet.model.program import Program
from pp_stonet.runtime.rows import SPREAD, WEIGHT, Rows, copies_for, count_rows, take


def written_out(program: Program, rows: Rows) -> Rows:
    """The rows, and after them the further copies."""
    if WEIGHT not in rows or not (uncertain := _uncertain(program, rows)).any():
        return rows
    numbers, copies = np.arange(count_rows(rows)), np.ones(count_rows(rows), int)
    copies[uncertain] = copies_for(rows[WEIGHT][uncertain])
    shared = {**rows, WEIGHT: (rows[WEIGHT] / copies).astype(rows[WEIGHT].dtype)}
    return take(shared, np.append(numbers, np.repeat(numbers, copies - 1)))


def has_joint_density(program: Program, rows: Rows) -> bool:
    """Whether the parameters and the cells have one, as a sampler that moves both at once needs."""
    rows = written_out(program, rows)
    return WEIGHT not in rows or bool((rows[WEIGHT][_uncertain(program, rows)] == 1).all())


def _uncertain(program: Program, rows: Rows) -> np.ndarray:
    """The mask of the rows that have cells of their own."""
    for site in (site for site in program.live_sites if site.role == ROLE):
        return rows[SPREAD][:, : site.shape[0]].any(axis=1)
    return np.zeros(count_rows(rows), bool)
