"""Honest uncertainty for a network that is already trained: section 6.2 of the StoNet paper."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pp_stonet import checks
from pp_stonet.api.defaults import LARGE_TABLE, is_tied
from pp_stonet.api.options import Options
from pp_stonet.api.pipeline import diverged, fit_program
from pp_stonet.api.post_data import Validation, read_validation
from pp_stonet.api.post_forms import FORMS, Form, form_for
from pp_stonet.api.post_search import cross_validate
from pp_stonet.model.inspect import build_program
from pp_stonet.model.post import POST_FAMILIES, post_model
from pp_stonet.model.program import Program
from pp_stonet.results.fitted import Fit
from pp_stonet.results.labels import Labels
from pp_stonet.train.base import Trainer
from pp_stonet.train.estimate import as_trainer

# Multiples of the least lambda that the trainer would try. They start lower, as what a trained
# network leaves to learn is slight, and are few, as the chains weigh the prior for themselves.
_GRID = np.array([0.25, 1.0, 4.0, 16.0])
# About sqrt(p (1 - p)): the spread of a good classifier's gradients, where a regression's is 1.
_CLASS_GRADIENT = 0.25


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

    The result is an ordinary `Fit`: call `fit.predict(features, base=outputs)`.

    Parameters
    ----------
    features
        The network's last hidden layer (row, feature), or None to use `base` alone.
    y
        The true labels or numbers.
    base
        The network's own outputs, which the fit starts from and shrinks towards: predictions, or
        logits or probabilities (row, class). One column scores the second of two classes.
    classes
        The label of each of `base`'s columns. By default 0, 1, ..., or else the sorted labels.
    family
        "categorical", "gaussian", or "adaptive": noise that may vary, lean and have heavy tails.
        That is the default for numbers, unless many rows share one value.
    form
        "residual", or "paper": no base, the networks and trainer of Tables A1 and A2, and no
        posterior, so that it predicts with `method="eve"`.
    hidden, penalty, trainer, chains, draws
        As in `ps.fit`. The residual form has 16 units, "auto", and 4 chains of 100 draws;
        above 256 features, 8 units and 2 chains.
    sampler, seed, progress
        As in `ps.fit`.
    """
    if checks.one_of("form", form, FORMS) == "paper" and base is not None:
        raise ValueError('form="paper" uses the features alone. Leave out base, or form.')
    if family is not None:
        checks.one_of("family", family, POST_FAMILIES)
    categorical = None if family is None else family == "categorical"
    data = read_validation(features, y, base, classes, categorical)
    count = len(data.index)
    given = {"penalty": penalty, "trainer": trainer, "chains": chains, "draws": draws}
    plan = form_for(form, data.codec.target.classes is not None, count, data.codec.width)
    chosen: dict[str, Any] = {
        name: getattr(plan, name) if x is None else x for name, x in given.items()
    }
    options = Options(**chosen, sampler=sampler, seed=seed, progress=progress)
    if hidden is not None:
        plan = plan._replace(hidden=checks.widths(hidden))
    family = family or _default_family(data, form)
    program = _program(data, plan, family)
    for caution in data.cautions:
        warnings.warn(caution, stacklevel=2)

    search = None
    if options.penalty == "auto":
        method = as_trainer(options.trainer)
        grid = _GRID * (_CLASS_GRADIENT if family == "categorical" else 1)
        with diverged():
            search = cross_validate(
                program,
                data.rows,
                method,
                plan.penalties or method.penalties(program, count)[0] * grid,
                classes=family == "categorical",
                coverage=plan.coverage,
                seed=seed,
                progress=progress,
            )
    # The features are saved once, among the model's rows; a second copy would double the file.
    labels = Labels(data.index, xr.Dataset(), notes=data.cautions)
    described = {"family": family, "form": form}
    return fit_program(program, data.rows, data.codec, labels, options, described, search=search)


def _default_family(data: Validation, form: str) -> str:
    if data.codec.target.classes is not None:
        return "categorical"
    return "gaussian" if is_tied(data.rows["y"]) or form == "paper" else "adaptive"


def _program(data: Validation, plan: Form, family: str) -> Program:
    classes = data.codec.target.classes
    fixed = {
        "inputs": data.inputs,
        "hidden": plan.hidden,
        "outputs": len(classes) if classes and data.codec.base is None else 1,
        "noise": (plan.noise,) * len(plan.hidden),
        "prior": plan.prior,
        "skip": plan.skip,
        "family": family,
        "varying_tail": len(data.index) >= LARGE_TABLE,
        # Rounded, so that similar validation sets share compiled code.
        "first_log_temperature": float(round(math.log(data.codec.temperature))),
    }
    return build_program(post_model, data.rows, fixed, "y")
