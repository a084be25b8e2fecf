"""Sparse neural networks with honest uncertainty, as NumPyro models.

Importing the package is quick: JAX and the rest load when a name is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pp_stonet import plots, pretrained, trainers
    from pp_stonet.api.discovery import select
    from pp_stonet.api.fitting import fit_model
    from pp_stonet.api.folds import kfold
    from pp_stonet.api.post import post_stonet
    from pp_stonet.api.post_comparison import before_after
    from pp_stonet.api.regularisation import path
    from pp_stonet.api.tabular import fit
    from pp_stonet.estimators import StoNetClassifier, StoNetRegressor
    from pp_stonet.model.block import stonet
    from pp_stonet.results.fitted import Fit
    from pp_stonet.results.loading import load
    from pp_stonet.tables import read_table

__all__ = [
    "Fit",
    "StoNetClassifier",
    "StoNetRegressor",
    "before_after",
    "fit",
    "fit_model",
    "kfold",
    "load",
    "path",
    "plots",
    "post_stonet",
    "pretrained",
    "read_table",
    "select",
    "stonet",
    "trainers",
]

_HOMES = {
    "Fit": "results.fitted",
    "StoNetClassifier": "estimators",
    "StoNetRegressor": "estimators",
    "before_after": "api.post_comparison",
    "fit": "api.tabular",
    "fit_model": "api.fitting",
    "kfold": "api.folds",
    "load": "results.loading",
    "path": "api.regularisation",
    "post_stonet": "api.post",
    "read_table": "tables",
    "select": "api.discovery",
    "stonet": "model.block",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pp-stonet")
    if name in ("plots", "pretrained", "trainers"):
        return import_module(f"pp_stonet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'pp_stonet' has no attribute {name!r}")
    return getattr(import_module(f"pp_stonet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
