"""The regularisation path: each input's average output gradient as lambda falls."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pp_stonet import checks
from pp_stonet.api.model import require_suited
from pp_stonet.checks import diverged
from pp_stonet.encoding.outputs import log_density_in_units
from pp_stonet.encoding.target import TargetEncoder
from pp_stonet.explain.importance import gradient_by_input
from pp_stonet.explain.sensitivity import sensitivity
from pp_stonet.model import evaluate
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.program import Program
from pp_stonet.report.path import path_figure
from pp_stonet.results.conformal import require_new
from pp_stonet.runtime.folds import make_folds
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.rows import Rows, count_rows, take
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.train.base import Job, Trainer
from pp_stonet.train.estimate import require_converged
from pp_stonet.train.options import Options, as_trainer

_POINTS = 16
_FOLDS = 5
_PATH = 5


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """Tables with one row for each lambda, from the largest down.

    Attributes:
        gradient: The paper's average output gradient, for one unit of each input, in the target's
            units (NaN for more than two levels). With more than two classes the columns are
            (input, class).
        importance: The root mean square gradient, as in `Fit.importance`.
        held_out: loss (the mean negative log likelihood) and loss_se, rmse or accuracy, and
            weights_left.
    """

    gradient: pd.DataFrame
    importance: pd.DataFrame
    held_out: pd.DataFrame

    @property
    def best_penalty(self) -> float:
        """The lambda with the least held-out loss."""
        return float(self.held_out["loss"].idxmin())

    def plot(self) -> Figure:
        """The path against -log lambda, above the held-out loss."""
        # Levels and classes have no one signed gradient.
        signed = self.gradient.columns.nlevels == 1 and self.gradient.notna().all(axis=None)
        values = self.gradient if signed else self.importance
        label = "average output gradient" if signed else "importance"
        return path_figure(values, label, self.importance, self.held_out)


def path(
    data: Any,
    target: Any = None,
    *,
    penalties: Sequence[float] | None = None,
    test: Any = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    na_values: Any = None,
    groups: Any = None,
    family: str | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    prior: str | Mapping[str, Any] | None = None,
    noise: float | Sequence[float] = DEFAULT_NOISE,
    temperature: float = 1.0,
    trainer: str | Trainer = "hmc",
    seed: int = 0,
    progress: bool = True,
) -> RegularisationPath:
    """Train once at each lambda, from one random start and on the same mini-batches.

    Each lambda means what `penalty` means in `ps.fit` with the same trainer and prior. The
    arguments that are not listed are those of `ps.fit`.

    Args:
        penalties: The values of lambda. The default is 16, around those that `penalty="auto"`
            tries.
        test: Held-out rows: a table with the target, or a pair (inputs, responses). By default a
            fifth of `data`, or of its `groups`, is held out.

    Returns:
        A `RegularisationPath`.

    Examples:
        >>> ps.path(train, "target", penalties=[0.1, 0.01], progress=False).gradient.shape
        (2, 10)
    """
    algorithm = as_trainer(trainer)
    checks.whole("seed", seed, 0)
    given = None if penalties is None else _checked(penalties)
    request = Request(
        data=data,
        target=target,
        drop=drop,
        categorical=categorical,
        na_values=na_values,
        groups=groups,
        copies="keep",
        family=family,
        hidden=hidden,
        activation=activation,
        prior=prior,
        noise=noise,
        temperature=temperature,
        trainer=algorithm,
        has_chains=False,
    )
    description, training = specify(request)
    require_suited(description, training, Options(trainer=algorithm, draws=0))
    rows = training.rows
    program = description.program(rows)
    for caution in description.data_cautions:
        warnings.warn(caution, stacklevel=2)

    if test is None:
        units = np.arange(count_rows(rows)) if training.groups is None else training.groups
        held, *others = make_folds(units, _FOLDS, np.random.default_rng(raw_key(seed, _PATH)))
        if not others:
            raise ValueError("groups has one value, so none can be held out. Pass test.")
        kept = np.concatenate(others)
        rows, held_out = take(rows, np.sort(kept)), take(rows, held)
    else:
        inputs, y = test if isinstance(test, tuple) else (test, None)
        held_out = description.encode(inputs, observed=True, y=y)[0]
        if count_rows(held_out) < 2:
            raise ValueError("test needs at least 2 rows. Leave it out to hold out a fifth.")
        require_new(description, program, rows, held_out)
    if given is None:
        usual = algorithm.penalties(program, count_rows(rows))
        given = np.geomspace(8 * usual[-1], usual[0], _POINTS)

    jobs = [Job(penalty, np.arange(count_rows(rows)), (seed, _PATH)) for penalty in given]
    trained = algorithm.search(program, rows, jobs, "path" if progress else None)
    with diverged():
        require_converged(trained)

    block, index = program.blocks[0], pd.Index(given, name="penalty")
    found = sensitivity(description, program, block, trained.values, rows)
    columns = pd.Index(block.inputs, name="input")
    importance = pd.DataFrame(description.target.output_scale * found.importance, index, columns)
    if block.outputs > 1:
        columns = pd.MultiIndex.from_product(
            [columns, description.target.labels], names=["input", "class"]
        )
    gradient = gradient_by_input(found.gradient, description, block).reshape(len(index), -1)
    scores = _scores(program, description.target, trained.values, held_out)
    scores["weights_left"] = trained.trace["weights_left"][:, -1]
    return RegularisationPath(
        pd.DataFrame(gradient, index, columns), importance, pd.DataFrame(scores, index)
    )


def _checked(penalties: Any) -> np.ndarray:
    if np.ndim(penalties) != 1 or len(penalties) == 0:
        raise ValueError(f"penalties must list numbers, such as [0.1, 0.01], not {penalties!r}.")
    return np.unique([checks.number("each value in penalties", x) for x in penalties])[::-1]


def _scores(
    program: Program, target: TargetEncoder, values: Rows, rows: Rows
) -> dict[str, np.ndarray]:
    density = evaluate.evaluate(evaluate.log_likelihood, program, values, rows)
    mean = evaluate.evaluate(evaluate.mean, program, values, rows)
    loss = -log_density_in_units(density, target, rows)
    scores = {"loss": loss.mean(axis=1), "loss_se": loss.std(axis=1, ddof=1) / loss.shape[1] ** 0.5}
    if target.classes is None:
        squares = (target.scales * (mean - rows["y"])) ** 2
        scores["rmse"] = np.sqrt(squares.reshape(len(mean), -1).mean(axis=1))
    else:
        labels = mean.argmax(axis=2) if mean.ndim == 3 else mean > 0.5
        scores["accuracy"] = (labels == rows["y"]).mean(axis=1)
    return scores
