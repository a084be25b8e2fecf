"""Open a saved fit."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from pp_stonet.api.model import model_behind
from pp_stonet.results import storage
from pp_stonet.results.fit import Fit
from pp_stonet.results.verdict import warn_if_untrusted


def load(
    path: str | os.PathLike[str],
    model: Callable[..., Any] | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
) -> Fit:
    """Open a saved fit. Loading runs no code from the file, and warns if the fit is not trusted.

    A fit of your own model needs its `model` function back, and in `fixed` any of its fixed
    arguments that were not numbers, texts or arrays.

    Returns:
        The fit, as it was saved.

    Examples:
        >>> fit.save("diabetes.nc")
        >>> ps.load("diabetes.nc").selected == fit.selected
        True
    """
    fitted = storage.read(path, model, fixed or {})
    warn_if_untrusted(fitted.record.diagnostics)
    return Fit(fitted, model_behind)
