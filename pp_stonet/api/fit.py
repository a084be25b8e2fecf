"""Fit the built-in model to a table."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from pp_stonet.api.model import fit_request
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.results.fit import Fit
from pp_stonet.spec.request import Request
from pp_stonet.train.base import Trainer
from pp_stonet.train.options import Options


def fit(
    data: Any,
    target: Any = None,
    *,
    formula: str | Sequence[str] | None = None,
    treatment: str | None = None,
    missing: str = "auto",
    measured: Mapping[str, float | str] | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    na_values: Any = None,
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    copies: str = "auto",
    family: str | None = None,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    prior: str | Mapping[str, Any] | None = None,
    noise: float | Sequence[float] | str = DEFAULT_NOISE,
    temperature: float = 1.0,
    penalty: float | str = "auto",
    trainer: str | Trainer = "hmc",
    chains: int = 4,
    draws: int | str = "auto",
    sampler: str = "auto",
    seed: int = 0,
    progress: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Fit a sparse StoNet to a table, and sample its posterior.

    This is `ps.Model(...).fit(...)`: the arguments up to `temperature` make the model. A `target`
    stands for the formula `target ~ net(.)`.

    Args:
        data: A pandas or polars frame, a file's path, or an array (row, input).
        target: The name of the column to predict, or the responses themselves. For several numeric
            targets, a list of names or a matrix.
        formula: In place of `target`: coefficients, group effects and StoNets, as in
            `"y ~ dose + net(age, weight) + (1 | clinic)"`. `net(.)` takes every other column.
            A list gives further parameters of the family their terms, on the scale of their links:
            `["y ~ net(x)", "sigma ~ net(x)"]`.
        treatment: An input, of levels or a dose, whose effect is wanted. Its average effect is not
            shrunk, and a model of who gets it protects the confounders. `summary` gives the effect.
        missing: What stands for an input's missing cells. "model": latent values under a joint
            model of the inputs, which assumes that they are missing at random; `Fit.imputed` then
            gives them. "indicator": in a net, the average and a column that marks them, while a row
            that lacks a coefficient's column is dropped. "auto" is "model" for a fit with a
            treatment, or with coefficients beside a net, and otherwise "indicator".
        measured: The inputs that are measured with error, each with its standard error, or the name
            of a column of them: `{"dose": 0.3}`. Effects are then of the true values. An input that
            is constant within groups has one true value in each.
        drop, categorical: Columns to leave out, and columns to read as levels.
        na_values: Cells that stand for a missing one, such as `[-999, "refused"]`, or
            a dict of such lists by column. The fit reads new rows in the same way. A value that
            looks like such a code is an error, unless `[]` says that the values are real.
        groups: Rows that belong together, such as repeated measures: a column's name, or one label
            a row. Each group gets a random intercept, and held-out splits keep it whole. Intervals
            are then for a row of a new group.
        weights: Frequencies, by name or by value: 2 acts as a row that is repeated and kept, and
            0 as no row.
        offset, exposure: By name or by value. The offset, and the log of the exposure, add to the
            linear predictor.
        copies: What to do with rows that repeat an earlier row exactly: "auto" keeps them with
            a note, "keep" does so silently, and "drop" drops them.
        family: For numbers: "adaptive" (the default: noise may vary with the inputs, be skewed and
            have heavy tails), "mixture" (the default above 5,000 rows, unless inputs are imputed or
            measured: it may also have several modes), "gaussian" (the default if many rows share
            one value, or inputs outnumber rows), "student", "lognormal", "gamma", "weibull",
            "royston_parmar" (the default for `Surv`), "beta", "ordered_beta" (the default for
            proportions that reach 0 or 1), "binomial", "beta_binomial", "poisson",
            "negbinomial" (the default for counts near 0),
            "zero_inflated_poisson", "zero_inflated_negbinomial", "hurdle_gamma" (the default for
            amounts with many zeros) or "hurdle_lognormal". Without a net, or beside slopes by
            group, a treatment or a formula for sigma, "gaussian" replaces "adaptive". For
            classes: "bernoulli", "categorical" or "ordinal". Text, booleans and two-valued numbers
            are classes by default.
        hidden: The hidden layers' widths; `()` is linear. Given widths make exactly the paper's
            network. The default has one or two layers, sized to the data, and a linear path to
            the output; under the papers' trainers it is a small network of the paper's form.
        activation: "tanh", "sigmoid", "relu", "silu" or "mixed". The default is "tanh", but
            "mixed" for the default network above 5,000 rows.
        prior: "shares" (smooth Laplace weights whose inputs share a total scale; the usual
            default), "ard" (each input's scale is free; the default with `hidden`),
            "dense" (the same for the wide default network above 5,000 rows),
            "hierarchical" (a scale for each unit too) or "laplace"
            (plain l1; the default under the papers' trainers). A
            dict replaces the priors of the sites that `fit.priors` lists, on the standardised
            scale: `{"sigma": dist.Exponential(2), "weights": "laplace"}`. With a formula,
            coefficients, spreads and "sigma" go by their names, in the table's units.
        noise: The standard deviation of the latent noise, for all hidden layers or for each; or
            "learn", which gives each layer's a prior.
        temperature: For classes and the "hmc" trainer: divides the cross-entropy.
        penalty: Lambda, the weight of the penalty beside the mean loss on the standardised data
            (each trainer states its own scale); "auto" chooses it on held-out rows.
        trainer: "hmc", or a paper's method: "sghmc", "iro", "lasso" or "sieve". An object from
            `ps.trainers` gives its settings too.
        chains: The number of sparse estimates, and of chains. On a GPU, ask for dozens.
        draws: The draws kept from each chain, after as many for warm-up (at least 100). 0 skips
            the posterior. "auto" runs the chains until they converge or a budget ends.
        sampler: "nuts" and "hmc" are exact, and "langevin" is approximate. "auto" takes an
            exact one up to 5,000 rows, and beyond for formulas, treatments and row latents.
        seed: The same seed gives the same numbers on the same machine.
        progress: Whether to show progress on standard error.
        checkpoint: A folder for the fit's progress. After an interruption, the same call resumes
            from it to the same result. It is removed when the fit ends.

    Returns:
        A `Fit`. Read its `summary()` first: it says whether the fit can be trusted.

    Examples:
        >>> import pp_stonet as ps
        >>> from sklearn.datasets import load_diabetes
        >>> table = load_diabetes(as_frame=True, scaled=False).frame
        >>> train, test = table[:342], table[342:]
        >>> fit = ps.fit(train, "target", progress=False)
        >>> "bmi" in fit.selected
        True
    """
    request, options = split_arguments(locals())
    return fit_request(request, options)


def split_arguments(arguments: Mapping[str, Any]) -> tuple[Request, Options]:
    """Arguments of `fit`, as those of `Model` and those of `Model.fit`."""
    inspect.signature(fit).bind(**arguments)  # which names an unknown one
    fitting = {field.name for field in fields(Options)}
    options = Options(**{name: x for name, x in arguments.items() if name in fitting})
    return Request(**{name: x for name, x in arguments.items() if name not in fitting}), options
