"""`ps.Model`: a table's model with every default filled in, before anything is sampled."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpyro import handlers

from pp_stonet import checks
from pp_stonet.api.pilot import Pilot
from pp_stonet.api.pipeline import check_counting, fit_program
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.cells import SITE as CELLS
from pp_stonet.model.program import Program
from pp_stonet.model.shape import NEGLIGIBLE_NOISE
from pp_stonet.model.specification import regression
from pp_stonet.model.summand import MEAN
from pp_stonet.posterior.frequencies import has_joint_density, written_out
from pp_stonet.results.fit import Fit
from pp_stonet.results.priors import prior_table
from pp_stonet.results.statement import statement
from pp_stonet.results.unfitted import from_samples, prior_predictive
from pp_stonet.results.verdict import warn_if_untrusted
from pp_stonet.runtime.rows import WEIGHT, Rows, Values, without_weights
from pp_stonet.spec import idle_arguments
from pp_stonet.spec.built_in import BuiltIn
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.fitted_model import FittedModel
from pp_stonet.spec.request import Request
from pp_stonet.spec.training import TrainingData
from pp_stonet.terms.net import Net
from pp_stonet.terms.uncertain_inputs import TrueInputs
from pp_stonet.train.base import Trainer
from pp_stonet.train.options import Options, as_trainer
from pp_stonet.train.search import Rule


class Model:
    """A family, and a sum of terms for each of its parameters, set up for one table.

    The arguments are those of `ps.fit`, from `data` to `temperature`. Making a model reads the
    table and fills in every default, and samples nothing. Print it to see the family, the terms,
    the priors, and what was done to each column.

    Examples:
        >>> model = ps.Model(train, formula=["target ~ bmi + net(.)", "sigma ~ bmi"])
        >>> model.family
        'gaussian'
    """

    def __init__(
        self,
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
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        # A copy, since `fit` may read it again, after the user has changed the table.
        self._request: Request | None = Request(**copy.deepcopy(arguments))
        self._description: BuiltIn
        self._description, self._data = specify(self._request)

    def __repr__(self) -> str:
        return statement(self._description, self._data.rows)

    @property
    def family(self) -> str:
        """The name of the response's family."""
        return self._description.family.name

    @property
    def priors(self) -> pd.DataFrame:
        """The prior and the shape of each site, as in `Fit.priors`."""
        description, rows = self._description, self._data.rows
        return prior_table(description, description.program(rows), rows)

    def prior_predictive(self, draws: int = 500, *, seed: int = 0) -> xr.DataTree:
        """Draw parameters from the prior, and responses for the table's rows from those.

        Returns:
            A DataTree for ArviZ, with `prior`, `prior_predictive`, `observed_data` and
            `constant_data`, in the table's units.

        Examples:
            >>> model.prior_predictive(draws=100)["prior_predictive"]["target"].shape
            (1, 100, 342)
        """
        draws, seed = checks.whole("draws", draws, 1), checks.whole("seed", seed, 0)
        return prior_predictive(self._piloted, self._data, draws, seed)

    def numpyro(self) -> tuple[Callable[..., None], dict[str, Any]]:
        """The model as a plain NumPyro function, for NUTS, SVI or `render_model`.

        It is the posterior that `fit` samples, on the encoded rows. Its sites are standardised,
        and `to_arviz` takes samples of them to the table's units. The pilot that chooses the
        default net's widths and the noise floor runs first.

        Returns:
            `function` and `arguments`, such that `function(**arguments)` runs the model.

        Examples:
            >>> import jax
            >>> from numpyro.infer import MCMC, NUTS
            >>> line = ps.Model(train, formula="target ~ bmi")
            >>> function, arguments = line.numpyro()
            >>> mcmc = MCMC(NUTS(function), num_warmup=100, num_samples=100, progress_bar=False)
            >>> mcmc.run(jax.random.key(0), **arguments)
        """
        description, rows = self._as_sampled(), self._data.rows
        check_counting(description, program := description.program(rows), self._data)
        _require_joint_density(program, rows, "numpyro()")
        fixed, rows = description.specification.fixed, dict(written_out(program, rows))

        def function(**arguments: Any) -> None:
            weights = arguments.get(WEIGHT)
            with _WeighRows(weights):
                regression(**without_weights(arguments), **fixed)

        return function, {name: np.array(value) for name, value in rows.items()}

    def to_arviz(self, samples: Mapping[str, Any]) -> xr.DataTree:
        """Samples of the sites of `numpyro()`, under the names and in the units of a fit's results.

        Args:
            samples: Arrays (chain, draw, ...), as from `mcmc.get_samples(group_by_chain=True)`.

        Returns:
            A DataTree for ArviZ, with `posterior`, `log_likelihood`, `posterior_predictive`,
            `observed_data` and `constant_data`.

        Examples:
            >>> line.to_arviz(mcmc.get_samples(group_by_chain=True))["posterior"]["bmi"].shape
            (1, 100)
        """
        return from_samples(self._as_sampled(), self._data, samples)

    def fit(
        self,
        *,
        penalty: float | str = "auto",
        trainer: str | Trainer = "hmc",
        chains: int = 4,
        draws: int | str = "auto",
        sampler: str = "auto",
        seed: int = 0,
        progress: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Fit:
        """Train the sparse estimates and sample the posterior. The arguments are `ps.fit`'s.

        A paper's trainer has a default network of its own. With one, or with `draws=0`, the default
        family has normal noise, as Eve's law needs. `fit.model` is the model that was fitted.

        Returns:
            A `Fit`.

        Examples:
            >>> line.fit(progress=False).model.family
            'gaussian'
        """
        options = Options(penalty, trainer, chains, draws, sampler, seed, progress, checkpoint)
        model = self
        if self._request and (request := request_for(self._request, options)) is not self._request:
            model = self._of(*specify(request))
        return model._checked_fit(options)

    @classmethod
    def _of(cls, description: BuiltIn, data: TrainingData) -> Self:
        """A model whose choices are already made."""
        model = cls.__new__(cls)
        model._request, model._description, model._data = None, description, data
        return model

    def _checked_fit(self, options: Options) -> Fit:
        require_suited(self._description, self._data, options)
        temperature = self._description.specification.temperature
        return self._fit(options, Rule(), temperature=temperature)

    def _fit(self, options: Options, rule: Rule, **settings: Any) -> Fit:
        """`rule` chooses lambda, and `settings` are recorded beside the options."""
        self._run_pilots(progress=options.progress)
        description, data = self._description, self._data
        program = description.program(data.rows)
        idle = idle_arguments.on_the_fitting(options, has_nets=bool(program.blocks))
        noted = replace(description, notes=tuple(dict.fromkeys([*idle, *description.notes])))
        fitted = fit_program(noted, program, data, options, rule, family=self.family, **settings)
        self._description = replace(cast(BuiltIn, fitted.description), notes=description.notes)
        warn_if_untrusted(fitted.record.diagnostics)
        return Fit(fitted, model_behind)

    def _run_pilots(self, *, progress: bool) -> None:
        """Let each term train what it needs, such as a propensity. The model keeps the result."""
        rows, before = self._data.rows, self._description.terms
        true_inputs = self._description.specification.term(TrueInputs)
        whole = true_inputs.imputed(rows) if true_inputs and self._description.treatment else rows
        terms = [term.after_pilot(whole, self._data.groups, progress=progress) for term in before]
        for term in (new for new, old in zip(terms, before, strict=True) if new is not old):
            self._description, rows = self._description.with_terms(terms), rows | term.derive(rows)
        self._data = self._data._replace(rows=rows)

    @cached_property
    def _piloted(self) -> BuiltIn:
        """With all that takes training to learn."""
        self._run_pilots(progress=False)
        program = self._description.program(self._data.rows)
        pilot = Pilot(self._description, program, self._data, progress=False)
        with checks.diverged():
            pilot.choose_widths()
            pilot.choose_noise_floor()
        self._description = pilot.description
        return self._description

    def _as_sampled(self) -> BuiltIn:
        """Chains switch negligible latent noise off (Lemma 1)."""
        noises = [term.network.noise for term in self._piloted.terms if isinstance(term, Net)]
        if any(isinstance(x, str) or np.max(x, initial=0) > NEGLIGIBLE_NOISE for x in noises):
            return self._piloted
        return self._piloted.with_net_noise(0.0)


class _WeighRows(handlers.Messenger):
    """Multiplies each row's log likelihood, and its cells' density, by its frequency."""

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.weights = weights

    def process_message(self, msg: Values) -> None:
        if self.weights is not None and msg["type"] == "sample" and msg["name"] in ("y", CELLS):
            by_row = self.weights.reshape(-1, *[1] * (len(msg["fn"].batch_shape) - 1))
            msg["scale"] = by_row * (1.0 if msg["scale"] is None else msg["scale"])


def _require_joint_density(program: Program, rows: Rows, user: str) -> None:
    if not has_joint_density(program, rows):
        raise ValueError(
            f"{user} needs a copy of each observation that has a missing or measured cell, so the "
            "weights of such rows must be small whole numbers. Fit with the default sampler, or "
            'with missing="indicator".'
        )


def request_for(request: Request, options: Options) -> Request:
    """The request for the way in which it is to be fitted: itself, if that changes no default."""
    trainer, has_chains = as_trainer(options.trainer), options.draws != 0
    if trainer.name == request.trainer.name and has_chains == request.has_chains:
        return request
    return replace(request, trainer=trainer, has_chains=has_chains)


def fit_request(request: Request, options: Options) -> Fit:
    """`Model(...).fit(...)`, with the table read just once."""
    return Model._of(*specify(request_for(request, options)))._checked_fit(options)


def model_behind(fitted: FittedModel) -> Any:
    """What `Fit.model` gives: a `Model`, or the user's own function."""
    description: Any = fitted.description
    return description.function or Model._of(description, fitted.training_data)


def require_suited(description: BuiltIn, data: TrainingData, options: Options) -> None:
    specification, trainer = description.specification, as_trainer(options.trainer).name
    nets = [term for term in description.terms if isinstance(term, Net)]
    if description.grouped and data.groups is None:
        raise ValueError("The file did not keep this model's groups. Make it again from the table.")
    if trainer != "hmc" and specification.temperature != 1:
        raise ValueError(
            f"trainer={trainer!r} does not use temperature. For 'sghmc' and 'iro', give it as the "
            "last of the trainer's variances."
        )
    if trainer != "hmc" and any(isinstance(net.network.noise, str) for net in nets):
        raise ValueError(f'trainer={trainer!r} cannot learn the noise. Use trainer="hmc".')
    both = "needs chains, and the default trainer. Leave both as they are."
    if (trainer != "hmc" or options.draws == 0) and (
        description.treatment or description.uncertain
    ):
        raise ValueError(
            f"{'treatment=' if description.treatment else 'A model of the inputs'} {both}"
        )
    if description.uncertain and options.sampler == "langevin":
        raise ValueError(
            'sampler="langevin" cannot draw the true values of missing or measured cells. Leave it '
            'out, or use missing="indicator", which can bias effects.'
        )
    if description.uncertain and options.sampler == "nuts":
        _require_joint_density(description.program(data.rows), data.rows, 'sampler="nuts"')
    if options.draws == 0 and not any(term.blocks for term in specification.terms_of(MEAN)):
        raise ValueError(f"A formula with no net {both}")
    if trainer != "hmc" and (not nets or any(net.centred for net in nets)):
        raise ValueError(
            f"trainer={trainer!r} fits one net and no other term. For this formula, leave the "
            "trainer as it is."
        )
