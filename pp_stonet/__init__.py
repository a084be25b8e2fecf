"""Sparse neural networks with honest uncertainty, as NumPyro models.

Importing the package is quick: JAX and the rest load when a name is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pp_stonet import plots as plots
    from pp_stonet import pretrained as pretrained
    from pp_stonet import trainers as trainers
    from pp_stonet.api.fit import fit as fit
    from pp_stonet.api.fit_model import fit_model as fit_model
    from pp_stonet.api.kfold import kfold as kfold
    from pp_stonet.api.load import load as load
    from pp_stonet.api.model import Model as Model
    from pp_stonet.api.path import path as path
    from pp_stonet.estimators import StoNetClassifier as StoNetClassifier
    from pp_stonet.estimators import StoNetRegressor as StoNetRegressor
    from pp_stonet.io.files import read_table as read_table
    from pp_stonet.model.block import stonet as stonet
    from pp_stonet.post.before_after import before_after as before_after
    from pp_stonet.post.post_stonet import post_stonet as post_stonet
    from pp_stonet.results.fit import Fit as Fit
    from pp_stonet.selection.select import select as select

__version__ = "0.2.0"
_MODULES = ("plots", "pretrained", "trainers")
_HOMES = {
    "Fit": "results.fit",
    "Model": "api.model",
    "StoNetClassifier": "estimators",
    "StoNetRegressor": "estimators",
    "before_after": "post.before_after",
    "fit": "api.fit",
    "fit_model": "api.fit_model",
    "kfold": "api.kfold",
    "load": "api.load",
    "path": "api.path",
    "post_stonet": "post.post_stonet",
    "read_table": "io.files",
    "select": "selection.select",
    "stonet": "model.block",
}
__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"pp_stonet.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'pp_stonet' has no attribute {name!r}")
    return getattr(import_module(f"pp_stonet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
