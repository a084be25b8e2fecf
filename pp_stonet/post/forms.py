"""The post-StoNet's two forms: ours, and the paper's (Appendix G.3 and G.4)."""

import math
from typing import NamedTuple

from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.train.base import Trainer
from pp_stonet.train.proximal import HMC
from pp_stonet.train.search import Rule
from pp_stonet.train.sghmc import SGHMC

FORMS = ("residual", "paper")
# Beyond this many features the first layer is most of the work, and the fit is made smaller.
_WIDE = 256
_BATCH = 50
# The paper gives no length for its runs.
_CLASS_STEPS, _REGRESSION_STEPS = 10_000, 3_000


class Form(NamedTuple):
    """The defaults of one form."""

    hidden: tuple[int, ...]
    noise: float
    prior: str
    skip: bool
    trainer: Trainer
    chains: int
    draws: int
    penalty: float | str = "auto"
    # A correction gains too little for one fold to show, so every row is held out once. The
    # one-standard-error rule would give up accuracy to drop features, which are not reported.
    rule: Rule = Rule(held_out=math.inf, tolerance=0.25, deal=True)


def form_for(name: str, classes: bool, count: int, width: int) -> Form:
    """The form for a validation set of `count` rows of `width` features."""
    if name == "residual":
        units, chains = (16, 4) if width <= _WIDE else (8, 2)
        quick = HMC(steps=600, rate=0.02)
        return Form((units,), DEFAULT_NOISE, "hierarchical", True, quick, chains, 100)
    epochs = math.ceil((_CLASS_STEPS if classes else _REGRESSION_STEPS) * _BATCH / count)
    # SGHMC's gamma is n times the tables', and eta = 1 / epsilon is its default friction of 1.
    # Table A2's gamma / sigma^2 is a rate of 1 for the output layer, at which gradient descent
    # diverges, so a regression takes the trainer's own stable rates.
    variances, gamma = ((1e-2, 1e-3), (5e-4, 5e-6)) if classes else ((1e-4, 1e-5), None)
    trainer = SGHMC(
        variances=variances, epsilon=1e-7, gamma=gamma, batch=_BATCH, epochs=epochs, anneal=0.0
    )
    form = Form(
        (100,) if classes else (20,), math.sqrt(variances[0]), "laplace", False, trainer, 1, 0
    )
    if classes:
        return form._replace(penalty=1e-4)
    grid = 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2
    return form._replace(rule=form.rule._replace(penalties=grid, coverage=0.9))
