"""A user's priors in place of the built-in model's, in a form that a saved fit can hold."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.primitives import Messenger

from pp_stonet.model.sites import UNBOUNDED

Arguments = tuple[tuple[str, float], ...]
Named = tuple[str, Arguments]  # a distribution
Replacements = tuple[tuple[str, str, Arguments], ...]  # for each site: its name, and a distribution

# A saved fit names one of these, and so can call nothing else.
_KNOWN = ["Normal", "StudentT", "Cauchy", "Laplace", "Beta", "Kumaraswamy", "HalfNormal"]
_KNOWN += ["HalfCauchy", "Exponential", "Gamma", "InverseGamma", "LogNormal", "Weibull"]


def as_replacements(priors: Mapping[str, Any]) -> Replacements:
    """The plain form of a mapping from sites to NumPyro distributions."""
    found = []
    for site, fn in sorted(priors.items()):
        kind = type(fn).__name__
        if not isinstance(fn, dist.Distribution) or kind not in _KNOWN or fn.shape():
            raise ValueError(
                f"prior[{site!r}] must be a NumPyro distribution of one number, such as "
                f"dist.HalfNormal(2), from: {', '.join(_KNOWN)}. For any other, use ps.fit_model."
            )
        if not all(np.all(check(getattr(fn, name))) for name, check in fn.arg_constraints.items()):
            raise ValueError(f"prior[{site!r}] has an argument outside its range. Correct it.")
        found.append((site, kind, tuple((k, float(v)) for k, v in arguments_of(fn).items())))
    return tuple(found)


def distribution(prior: Named) -> dist.Distribution:
    if prior[0] not in _KNOWN:
        raise ValueError(f"The prior {prior[0]!r} is unknown to this release. Upgrade pp-stonet.")
    return getattr(dist, prior[0])(**dict(prior[1]))


def rescaled(prior: Named, centre: Any, unit: Any) -> Named:
    """The distribution of (x - centre) / unit. One of positive numbers needs a centre of 0."""
    kind, arguments = prior[0], dict[str, Any](prior[1])
    if kind == "LogNormal":
        arguments["loc"] -= (jnp.log if isinstance(unit, Array) else math.log)(unit)
    elif "rate" in arguments:  # NumPyro's inverse gamma calls its scale a rate
        arguments["rate"] *= 1 / unit if kind == "InverseGamma" else unit
    else:
        arguments["scale"] /= unit
        if "loc" in arguments:
            arguments["loc"] = (arguments["loc"] - centre) / unit
    return kind, tuple(arguments.items())


def standardised(prior: Named) -> tuple[Named, np.ndarray]:
    """The prior with a location of 0 and a size of 1, and its own location and size.

    Those two reflect the table's means and spreads, so compiled code takes them as data.
    """
    kind, arguments = prior[0], dict(prior[1])
    loc, standard = 0.0, {"loc": 0.0, "rate": 1.0}
    if kind == "LogNormal":
        size = np.exp(arguments["loc"])
    elif "rate" in arguments:
        size = arguments["rate"] ** (1 if kind == "InverseGamma" else -1)
    else:
        loc, size, standard["scale"] = arguments.get("loc", loc), arguments["scale"], 1.0
    return (kind, tuple((k, standard.get(k, x)) for k, x in prior[1])), np.array([loc, size])


def restored(standard: Named, numbers: Any) -> Named:
    """The inverse of `standardised`."""
    loc, size = numbers
    return rescaled(standard, -loc / size, 1 / size)


def require_range(name: str, new: dist.Distribution, old: dist.Distribution) -> None:
    if _range(new) != _range(old):
        raise ValueError(
            f"prior[{name!r}] must be a distribution of {_range(old)}, "
            f"and {type(new).__name__} is one of {_range(new)}."
        )


def arguments_of(fn: dist.Distribution) -> dict[str, Any]:
    """A distribution's parameters, in the order of its constructor."""
    names = inspect.signature(type(fn).__init__).parameters
    return {name: getattr(fn, name) for name in names if name in fn.arg_constraints}


class ReplacePriors(Messenger):
    """Gives every entry of each named site the user's distribution."""

    def __init__(self, replacements: Replacements) -> None:
        super().__init__()
        self.priors = {site: (kind, arguments) for site, kind, arguments in replacements}

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["name"] not in self.priors:
            return
        old, new = msg["fn"], distribution(self.priors[msg["name"]])
        require_range(msg["name"], new, old)
        msg["fn"] = new.expand(old.shape()).to_event(len(old.event_shape))
        msg["replaced"], msg["infer"] = True, msg["infer"] | {"most": UNBOUNDED}


def _range(fn: dist.Distribution) -> str:
    support = getattr(fn.support, "base_constraint", fn.support)
    if hasattr(support, "upper_bound"):
        return "numbers between 0 and 1"
    return "positive numbers" if hasattr(support, "lower_bound") else "all real numbers"
