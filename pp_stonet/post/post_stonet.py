"""Honest uncertainty for a network that is already trained: section 6.2 of the StoNet paper."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pp_stonet import checks
from pp_stonet.api.model import Model
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.families.base import Noise
from pp_stonet.model.specification import Predictor, Specification
from pp_stonet.post.validation_set import Validation, read_validation
from pp_stonet.results.fit import Fit
from pp_stonet.runtime.rows import Values
from pp_stonet.spec.default_family import is_tied
from pp_stonet.spec.training import TrainingData
from pp_stonet.terms.base import Term
from pp_stonet.terms.base_logits import BaseLogits
from pp_stonet.terms.context import Network
from pp_stonet.terms.net import Net
from pp_stonet.terms.offset import Offset
from pp_stonet.train.base import Trainer
from pp_stonet.train.options import Options, as_trainer
from pp_stonet.train.proximal import HMC
from pp_stonet.train.search import Rule
from pp_stonet.train.sghmc import SGHMC

# Multiples of the least lambda that the trainer would try. They start lower, as what a trained
# network leaves to learn is slight, and are few, as the chains learn the prior's scales.
_GRID = np.array([0.25, 1.0, 4.0, 16.0])
# About sqrt(p (1 - p)): the spread of a good classifier's gradients, where a regression's is 1.
_CLASS_GRADIENT = 0.25
FAMILIES = ("adaptive", "gaussian", "categorical")
FORMS = ("residual", "paper")
# Beyond this many features the first layer is most of the work, and the fit is made smaller.
_WIDE = 256
_BATCH = 50
# The paper gives no length for its runs.
_CLASS_STEPS, _REGRESSION_STEPS = 10_000, 3_000

_ROWS_FOR_TAILS = 5000
# Features are many and a correction must be quick, so exact HMC runs only when it is named.
_KERNELS = ("nuts", "langevin")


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


def post_stonet(
    features: Any,
    y: Any,
    base: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    family: str | None = None,
    form: str = "residual",
    hidden: Sequence[int] | None = None,
    penalty: float | str | None = None,
    trainer: str | Trainer | None = None,
    chains: int | None = None,
    draws: int | None = None,
    sampler: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Fit a small sparse StoNet on top of a trained network, from rows that it was not trained on.

    Args:
        features: The network's last hidden layer (row, feature), or None to use `base` alone.
        y: The true labels or numbers.
        base: The network's own outputs, which the fit starts from and shrinks towards: predictions,
            or logits or probabilities (row, class). One column scores the second of two classes.
        classes: The label of each of `base`'s columns. By default a frame's columns, `y`'s
            categories, 0, 1, ..., or else the sorted labels.
        family: "categorical", "gaussian", or "adaptive": noise that may vary, skew and have heavy
            tails. That is the default for numbers, unless many rows share one value.
        form: "residual", or "paper": no base, the networks and trainer of Tables A1 and A2, and no
            posterior, so that it predicts with `method="eve"`.
        hidden, penalty, trainer, chains, draws: As in `ps.fit`. The residual form has 16 units,
            "auto", and 4 chains of 100 draws; above 256 features, 8 units and 2 chains.
        sampler, seed, progress: As in `ps.fit`.

    Returns:
        An ordinary `Fit`: call `fit.predict(features, base=outputs)`.

    Examples:
        >>> post = ps.post_stonet(train[["bp"]], train["target"], 6 * train["bmi"], progress=False)
        >>> post.predict(test[["bp"]], base=6 * test["bmi"]).shape
        (100, 4)
    """
    if checks.one_of("form", form, FORMS) == "paper" and base is not None:
        raise ValueError('form="paper" uses the features alone. Leave out base, or form.')
    if family is not None:
        checks.one_of("family", family, FAMILIES)
    categorical = None if family is None else family == "categorical"
    data = read_validation(features, y, base, classes, categorical)
    read, count, labels = data.description, len(data.index), data.description.target.classes
    given: Values = {"penalty": penalty, "trainer": trainer, "chains": chains, "draws": draws}
    plan = form_for(form, labels is not None, count, read.width)
    plan = plan._replace(**{name: value for name, value in given.items() if value is not None})
    options = Options(
        plan.penalty,
        plan.trainer,
        plan.chains,
        plan.draws,
        sampler,
        seed,
        progress,
        kernels=_KERNELS,
    )
    widths = checks.widths(plan.hidden if hidden is None else hidden)
    if family is None:
        plain = form == "paper" or is_tied(data.rows["y"])
        family = "categorical" if labels else "gaussian" if plain else "adaptive"
    network = Network(widths, "tanh", plan.prior, plan.skip, (plan.noise,) * len(widths))
    description = replace(read, specification=_specification(data, family, network))
    program = description.program(data.rows)
    for caution in description.notes:
        warnings.warn(caution, stacklevel=2)
    least = as_trainer(options.trainer).penalties(program, count)[0]
    grid = plan.rule.penalties or (least * _GRID * (_CLASS_GRADIENT if labels else 1)).tolist()
    # The features are saved once, among the model's rows; a second copy would double the file.
    model = Model._of(description, TrainingData(data.rows, data.index, xr.Dataset()))
    return model._fit(options, plan.rule._replace(penalties=grid), form=form)


def _specification(data: Validation, family: str, network: Network) -> Specification:
    """A net beside the base: an offset for numbers, and for classes the term `BaseLogits`.

    Without a base, the net gives the mean or all the logits, as in section 6.2 of the paper.
    """
    read, labels = data.description, data.description.target.labels
    net = Net(text="net(features)", inputs=data.inputs, network=network)
    terms: tuple[Term, ...] = (net, Offset(text="base")) if read.base else (net,)
    if read.base and labels:
        several, present = len(labels) > 2, set(data.rows["y"].tolist())  # of two, f gives any odds
        base = BaseLogits(
            net=net,
            # Rounded, so that similar validation sets share compiled code.
            first_log_temperature=float(round(math.log(read.temperature))),
            biased=tuple(k in present for k in range(len(labels))) if several else (),
            keep_order=several and not read.width,
            classes=tuple(map(str, labels)),
        )
        terms = (base,)
    return Specification(
        family=family,
        predictors=(Predictor(outputs=len(labels) or 1),),
        terms=terms,
        noise=Noise(varying_tail=len(data.index) >= _ROWS_FOR_TAILS),
        classes=len(labels),
    )
