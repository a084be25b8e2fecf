"""The methods that the benchmark sets beside ours. A library is imported only when it is run.

A peer is a class. `Peer(X, y, level, seed)` fits it to standardised arrays, and `intervals(X)`
gives each row's prediction, lower end and upper end. One with a predictive distribution also has
`normals(X)`: the means and standard deviations (component, row) of an equal mixture of normals.
"""

from importlib import import_module

PEERS = {
    "mapie_cv": ("mapie", "CrossConformal"),
    "mapie_cqr": ("mapie", "ConformalQuantiles"),
    "ngboost": ("ngboost", "NaturalBoosting"),
    "conformal_mlp": ("conformal_mlp", "ConformalNetwork"),
    "bart": ("bart", "AdditiveTrees"),
    "bde": ("bde", "DeepEnsemble"),
    "nuts_bnn": ("nuts_bnn", "BayesianNetwork"),
}


def load(method: str) -> type:
    module, name = PEERS[method]
    try:
        return getattr(import_module(f"{__name__}.{module}"), name)
    except ModuleNotFoundError as error:
        remedy = (
            "Run `pip install sklearn-contrib-bde pandas` in an environment of its own"
            if method == "bde"
            else "Run `pip install -e '.[peers]'`"
        )
        raise SystemExit(f"{method} needs {error.name}. {remedy}.") from error
