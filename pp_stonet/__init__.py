"""Sparse neural networks with honest uncertainty, as NumPyro models.

Importing the package is quick: JAX and the rest load when a name is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pp_stonet import trainers
    from pp_stonet.api.fitting import fit_model
    from pp_stonet.api.regularisation import path
    from pp_stonet.api.tabular import fit
    from pp_stonet.model.block import stonet
    from pp_stonet.results.fitted import Fit, load

__all__ = ["Fit", "fit", "fit_model", "load", "path", "stonet", "trainers"]

_HOMES = {
    "Fit": "results.fitted",
    "fit": "api.tabular",
    "fit_model": "api.fitting",
    "load": "results.fitted",
    "path": "api.regularisation",
    "stonet": "model.block",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pp-stonet")
    if name == "trainers":
        return import_module("pp_stonet.trainers")
    if name not in _HOMES:
        raise AttributeError(f"module 'pp_stonet' has no attribute {name!r}")
    return getattr(import_module(f"pp_stonet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
