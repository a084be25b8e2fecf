"""The parts that a model is put together from. Each name is a module that defines one class.

This file imports nothing heavy, so that the command's help can list the names.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

FAMILIES = (  # in model/families
    "adaptive",
    "mixture",
    "gaussian",
    "student",
    "lognormal",
    "bernoulli",
    "categorical",
    "ordinal",
    "poisson",
    "negbinomial",
    "binomial",
    "beta_binomial",
    "beta",
    "ordered_beta",
    "gamma",
    "weibull",
    "royston_parmar",
    "zero_inflated_poisson",
    "zero_inflated_negbinomial",
    "hurdle_gamma",
    "hurdle_lognormal",
)
PRIORS = ("ard", "dense", "hierarchical", "laplace", "shares")  # in model/priors
TERMS = (  # in terms
    "net",
    "coefficients",
    "by_level",
    "group_effects",
    "offset",
    "strata",
    "treatment",
    "extrapolation",
    "uncertain_inputs",
    "base_logits",
)
KERNELS = ("hmc", "nuts", "langevin")  # in posterior/kernels; "auto" takes the first that suits
# The module for each kind of description that a saved fit may hold.
DESCRIPTIONS = {
    "table": "pp_stonet.spec.table",
    "model": "pp_stonet.spec.custom",
    "post": "pp_stonet.post.description",
}


class Registered:
    """An object that is known by the name of its module."""

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]


def find(module: str, base: type) -> Any:
    """The subclass of `base` that a module defines."""
    own = [
        x for x in vars(import_module(module)).values() if getattr(x, "__module__", "") == module
    ]
    return next(x for x in own if isinstance(x, type) and issubclass(x, base))


def load(package: str, names: Iterable[str], base: type) -> dict[str, Any]:
    """One object from each named module of a package."""
    return {name: find(f"{package}.{name}", base)() for name in names}
