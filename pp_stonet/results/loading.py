"""Open a saved fit, and check that its model is the one that was fitted."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pp_stonet.model.inspect import build_program, signature
from pp_stonet.results import storage
from pp_stonet.results.contents import training_rows
from pp_stonet.results.fitted import Fit
from pp_stonet.results.kinds import codec_from_dict
from pp_stonet.results.storage import OWN_GROUP
from pp_stonet.results.summary import warn_if_untrusted


def load(
    path: str | os.PathLike[str],
    model: Callable[..., Any] | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
) -> Fit:
    """Open a saved fit. Loading runs no code from the file, and warns if the fit is not trusted.

    A fit of your own model needs its `model` function back, and in `fixed` any of its fixed
    arguments that were not numbers, texts or arrays.
    """
    tree = storage.read(path)
    try:
        about = storage.from_json(tree[OWN_GROUP].attrs["about"])
        rows, built_in = training_rows(tree, about), codec_from_dict(about["codec"]).model
        saved = {name: x.shape[1:] for name, x in tree["sparse_estimates"].data_vars.items()}
        arguments = {**about["fixed"], **(fixed or {})}
    except (KeyError, ValueError) as error:
        raise ValueError(f"{str(path)!r} is damaged ({error!r}). Restore it or refit.") from error
    if built_in is not None:
        if model is not None or fixed:
            raise ValueError(f"{str(path)!r} is a fit of the built-in model. Pass the path alone.")
        model = built_in
    elif model is None:
        raise ValueError(
            f"{str(path)!r} is a fit of your own model, and a file holds no code. "
            "Pass the function back, in Python: ps.load(path, model=model)."
        )
    if lost := [name for name, value in arguments.items() if isinstance(value, storage.LeftOut)]:
        raise ValueError(f"The file could not hold the model's arguments {lost}. Pass fixed=.")
    program = build_program(model, rows, arguments, about["target"])
    sites = {site.name: site.shape for site in program.global_sites if site.hold is None}
    if different := sorted({str(name) for name, _ in sites.items() ^ saved.items()}):
        raise ValueError(
            f"This is not the model that was fitted: the sites {different} differ. "
            "Pass the same function."
        )
    if built_in is None:
        known = tree[OWN_GROUP].dataset["signature"].values
        if not np.allclose(signature(program, rows), known, rtol=1e-3, atol=1e-3, equal_nan=True):
            raise ValueError(
                "This is not the model that was fitted: its priors or its likelihood "
                "differ. Pass the same function, with any globals that it reads unchanged."
            )
    warn_if_untrusted(about["diagnostics"], stacklevel=2)
    return Fit(program, tree)
