"""Eve's law for a fit whose default family is not normal.

The law is for a normal output layer, so it gets sparse estimates of its own, under normal noise.
"""

from dataclasses import replace

import numpy as np

from pp_stonet.descriptions.base import Description
from pp_stonet.intervals.eve import Eve
from pp_stonet.intervals.posterior import Interval
from pp_stonet.model.terms.base import PSI_TERMS
from pp_stonet.runtime.rows import EXTRAPOLATION, WEIGHT, Rows
from pp_stonet.train.estimate import estimate
from pp_stonet.train.options import Options
from pp_stonet.train.search import Rule

_LEFT_OUT = ("group_effects", "treatment", "arms", PSI_TERMS)
_READ = ("X", EXTRAPOLATION, WEIGHT)


class NormalEve:
    def __init__(self, description: Description, rows: Rows, options: Options) -> None:
        self.centre, self.scale = float(rows["y"].mean()), float(rows["y"].std())
        rows = _read(rows) | {"y": ((rows["y"] - self.centre) / self.scale).astype(np.float32)}
        own = {k: x for k, x in description.arguments.items() if k not in _LEFT_OUT}
        own |= {"family": "gaussian", "outputs": 1, "level": 0.0, "spread": 1.0, "replaced": ()}
        program = replace(description, arguments=own).program(rows)
        found = estimate(program, rows, options, Rule(), None, False, False)
        optimism = found.search.optimism if found.search else 1.0
        self.program, self.estimates, self.rows = program, found.trained.values, rows
        self.eve = Eve(program, found.trained.values, rows, optimism, False, options.seed)

    def interval(self, rows: Rows, level: float, of: str) -> Interval:
        found = self.eve.interval(_read(rows), level, of)
        return Interval(*(np.maximum(self.centre + self.scale * x, 0) for x in found))


def _read(rows: Rows) -> dict[str, np.ndarray]:
    return {name: rows[name] for name in _READ if name in rows}
