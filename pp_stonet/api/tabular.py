"""Fit the built-in model to a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.api.fitting import fit_program
from pp_stonet.api.options import Options
from pp_stonet.model.block import DEFAULT_NOISE, noise_by_layer
from pp_stonet.model.families import CLASS_FAMILIES, FAMILIES
from pp_stonet.model.inspect import build_program
from pp_stonet.model.program import Program
from pp_stonet.model.table import table_model
from pp_stonet.results.codecs import TableCodec
from pp_stonet.results.fitted import Fit
from pp_stonet.results.tree import Labels
from pp_stonet.tables import Prepared, prepare
from pp_stonet.train.base import Trainer
from pp_stonet.train.estimate import as_trainer

_TIED_SHARE = 0.05


def fit(
    data: Any,
    target: Any = None,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    family: str | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    prior: str | None = None,
    noise: float | Sequence[float] = DEFAULT_NOISE,
    temperature: float = 1.0,
    penalty: float | str = "auto",
    trainer: str | Trainer = "hmc",
    chains: int = 4,
    draws: int = 250,
    sampler: str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Fit a sparse StoNet to a table, and sample its posterior.

    Parameters
    ----------
    data
        A pandas or polars frame, a file's path, or an array (row, input).
    target
        The name of the column to predict, or the responses themselves.
    drop, categorical
        Columns to leave out, and columns to read as levels.
    family
        "adaptive" (the default for numbers: noise may vary with the inputs, be skewed and have
        heavy tails), "gaussian" (the default if over 5% of the rows share one value), "bernoulli"
        or "categorical". Text, booleans and a number with two values are classes by default.
    hidden
        The hidden layers' widths; `()` is linear. Given widths make exactly the paper's network.
        The default has two layers, sized by the rows, and a linear path to the output;
        under the papers' trainers it is a small network of the paper's form.
    activation
        "tanh", "sigmoid", "relu", "silu" or "mixed". The default is "mixed" for the default
        network, and "tanh" for given widths.
    prior
        "hierarchical" (a Laplace scale for each input and unit) or "laplace" (plain l1).
        The default is the first for the "hmc" trainer, and the second for the papers' trainers.
    noise
        The standard deviation of the latent noise, for all hidden layers or for each.
    temperature
        For classes: divides the cross-entropy, as the paper's output variance does.
    penalty
        Lambda, the weight of the penalty beside the mean loss on the standardised data (each
        trainer states its own scale); "auto" chooses it on held-out rows.
    trainer
        "hmc", or a paper's method: "sghmc", "iro", "lasso" or "sieve". An object from
        `ps.trainers` gives its settings too.
    chains
        The number of sparse estimates, and of chains: one starts from each.
    draws
        The draws kept from each chain, after as many for warm-up. 0 skips the posterior.
    sampler
        "nuts", "langevin" (quicker, approximate), or "auto": NUTS for small models.
    seed
        The same seed gives the same numbers on the same machine.
    progress
        Whether to show progress on standard error.
    """
    options = Options(penalty, trainer, chains, draws, sampler, seed, progress)
    table = prepare_for(family, data, target, drop, categorical)
    program = table_program(
        table, as_trainer(trainer), family, hidden, activation, prior, noise, temperature
    )
    return fit_program(
        program,
        {"X": table.X, "y": table.y},
        TableCodec(table.inputs, table.target),
        Labels(table.index, _constant_data(table), notes=table.notes),
        options,
        {name: program.fixed[name] for name in ("family", "temperature")},
    )


def prepare_for(
    family: str | None, data: Any, target: Any, drop: Sequence[str], categorical: Sequence[str]
) -> Prepared:
    """Encode a table, reading its target as the family needs."""
    classes = (
        None if family is None else checks.one_of("family", family, FAMILIES) in CLASS_FAMILIES
    )
    return prepare(data, target, drop=drop, categorical=categorical, classes=classes)


def table_program(
    table: Prepared,
    trainer: Trainer,
    family: str | None,
    hidden: Sequence[int] | None,
    activation: str | None,
    prior: str | None,
    noise: float | Sequence[float],
    temperature: float,
) -> Program:
    """The built-in model for a table, with every default filled in from the training rows."""
    classes = table.target.classes
    family = family or _default_family(table)
    if classes and family == "bernoulli" and len(classes) != 2:
        raise ValueError(
            f"family='bernoulli' needs two classes, and {table.target.name!r} has "
            f"{len(classes)}. Use family='categorical'."
        )
    if checks.number("temperature", temperature) != 1 and not classes:
        raise ValueError("temperature applies to classes only. Leave it out for regression.")
    if temperature != 1 and trainer.name != "hmc":
        raise ValueError(
            f"trainer={trainer.name!r} does not use temperature. For 'sghmc' and 'iro', give it "
            "as the last of the trainer's variances."
        )
    hidden = trainer.hidden if hidden is None else hidden
    widths = _default_widths(len(table.y)) if hidden is None else checks.widths(hidden)
    fixed = {
        "inputs": tuple(table.inputs.names[i] for i in table.inputs.owner),
        "hidden": widths,
        "outputs": len(classes) if classes and family == "categorical" else 1,
        "activation": activation or ("mixed" if hidden is None else "tanh"),
        "noise": noise_by_layer(noise, len(widths)),
        "prior": prior or trainer.prior,
        "skip": hidden is None,
        "family": family,
        "temperature": float(temperature),
    }
    return build_program(table_model, {"X": table.X, "y": table.y}, fixed, "y")


def _default_widths(count: int) -> tuple[int, ...]:
    return (32, 32) if count < 5000 else (64, 64)


def _default_family(table: Prepared) -> str:
    if table.target.classes:
        return "bernoulli" if len(table.target.classes) == 2 else "categorical"
    # Noise that adapts would collapse onto a value that many rows share, such as a rating or 0.
    commonest = np.unique(table.y, return_counts=True)[1].max()
    return "gaussian" if commonest > max(_TIED_SHARE * len(table.y), 4) else "adaptive"


def _constant_data(table: Prepared) -> xr.Dataset:
    """The inputs as the user gave them: numbers in one array, and the rest as text in another."""
    is_number = table.frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    numbers, others = table.frame.loc[:, is_number], table.frame.loc[:, ~is_number]
    arrays = {
        "numeric": (numbers, numbers.to_numpy(float, na_value=np.nan)),
        "text": (others, others.astype("string").fillna("").to_numpy(str)),
    }
    return xr.Dataset(
        {
            f"{kind}_inputs": xr.DataArray(
                values, {f"{kind}_input": list(part.columns)}, ("row", f"{kind}_input")
            )
            for kind, (part, values) in arrays.items()
            if len(part.columns)
        }
    )
