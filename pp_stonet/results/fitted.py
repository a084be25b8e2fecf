"""The result of fitting: predictions, chosen inputs, diagnostics, saving and loading."""

import copy
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_stonet import checks
from pp_stonet.intervals.posterior import posterior_interval
from pp_stonet.model import evaluate
from pp_stonet.model.inspect import build_program, signature
from pp_stonet.model.program import Program
from pp_stonet.model.rows import count_rows, take
from pp_stonet.results import frames, storage
from pp_stonet.results.contents import Contents, training_rows
from pp_stonet.results.edges import edge_table
from pp_stonet.results.importances import importance_table, selected_inputs
from pp_stonet.results.kinds import codec_from_dict
from pp_stonet.results.storage import OWN_GROUP
from pp_stonet.results.summary import summarise, verdict
from pp_stonet.results.tree import SAMPLE

_OF = ("observation", "mean")
_METHODS = ("posterior", "eve")


class Fit:
    """A fitted StoNet. `ps.fit`, `ps.fit_model` and `ps.load` make one."""

    def __init__(self, program: Program, tree: xr.DataTree) -> None:
        self._contents = Contents(program, tree)
        self._program, self._tree = program, tree
        self._about, self._codec = self._contents.about, self._contents.codec

    def __repr__(self) -> str:
        return f"<Fit of {self._codec.target.name!r}. {verdict(self._about['diagnostics'])}>"

    def predict(
        self,
        new: Any,
        level: float = 0.9,
        of: str = "observation",
        method: str = "posterior",
        **given: Any,
    ) -> pd.DataFrame:
        """Predictions with intervals, on `new`'s index and in the target's units.

        The columns are mean, median, lower and upper. For classes they are label, then mean[c],
        lower[c] and upper[c] for the probability of each class c, whatever `of` says.

        Parameters
        ----------
        new
            A table or its path, or for a model of your own a dict of arrays.
        level
            The probability that an interval should cover.
        of
            "observation" for a new response, or "mean" for E[y | x].
        method
            "posterior", or "eve" for the paper's Eve's-law formula.
        """
        level = checks.level(level)
        checks.one_of("of", of, _OF)
        checks.one_of("method", method, _METHODS)
        if self._codec.target.classes is not None:
            of = "mean"
        rows, index = self._contents.encode(new, **given)
        if method == "posterior":
            interval = posterior_interval(
                self._program, self._contents.draws, rows, level, of, self._contents.seed
            )
        else:
            interval = self._contents.eve.interval(rows, level, of)
            if of == "mean":
                warnings.warn(
                    "Eve's law under-covers the mean (and so class probabilities), often by "
                    "half: it treats each neuron's inputs and the network's structure as known. "
                    'Use method="posterior".',
                    stacklevel=2,
                )
        frames.require_finite(interval, index)
        return frames.interval_frame(interval, self._codec.target, index)

    def predict_draws(self, new: Any, of: str = "observation", **given: Any) -> xr.DataArray:
        """Posterior draws (chain, draw, row) of new responses or of their mean, joint across rows.

        For classes, "observation" gives labels, and "mean" probabilities along an axis "class".
        """
        checks.one_of("of", of, _OF)
        rows, index = self._contents.encode(new, **given)
        fn = evaluate.mean if of == "mean" else evaluate.observation
        draws = evaluate.evaluate(
            fn, self._program, self._contents.draws, rows, self._contents.seed
        )
        frames.require_finite([draws.swapaxes(0, 1)], index)
        target = self._codec.target
        if target.classes is None:
            return self._labelled(frames.in_units(draws, target), index)
        labels = pd.Index(target.classes).to_numpy()
        if of == "observation":
            return self._labelled(labels[draws.astype(int)], index)
        probabilities = draws if draws.ndim == 3 else frames.both_classes(draws)
        return self._labelled(probabilities, index, "class").assign_coords({"class": labels})

    def log_likelihood(self, new: Any, y: Any = None, **given: Any) -> xr.DataArray:
        """log p(y | x) at each draw (chain, draw, row), in the target's units.

        `new` holds the target, unless it is given as `y`.
        """
        rows, index = self._contents.encode(new, observed=True, y=y, **given)
        fn = evaluate.log_likelihood
        draws = evaluate.evaluate(
            fn, self._program, self._contents.draws, rows, self._contents.seed
        )
        frames.require_finite([np.where(draws == -np.inf, 0, draws).T], index)
        return self._labelled(frames.log_density_in_units(draws, self._codec.target), index)

    @property
    def selected(self) -> list[str]:
        """The inputs that the sparse network uses, in the table's order. No error guarantee."""
        blocks = self._program.blocks
        names = (name for b in blocks for name in selected_inputs(self._tree, self._codec, b))
        return list(dict.fromkeys(names))

    def importance(self, threshold: float | None = None, *, level: float = 0.9) -> pd.DataFrame:
        """How much each input matters, the most important first.

        importance, lower, upper
            The root mean square change of the output for a change of one standard deviation in
            the input, in the target's units (log-odds for classes), and its posterior interval.
        gradient
            The paper's average output gradient, for one unit of the input. NaN for levels.
        prob_relevant
            The posterior probability that the importance exceeds `threshold`, which by default
            is 5% of the target's standard deviation (0.05 for classes and your own models).
        selected
            Whether the input is in `selected`.

        A model with several blocks gives one row for each block and input.
        """
        if threshold is not None:
            threshold = checks.number("threshold", threshold, zero=True)
        tables = {
            block.name: importance_table(
                self._tree, self._codec, block, threshold, checks.level(level)
            )
            for block in self._program.blocks
        }
        return pd.concat(tables, names=["block"]) if len(tables) > 1 else tables.popitem()[1]

    def edges(
        self, start: int = 0, *, c: float | None = None, minimal: bool = False
    ) -> pd.DataFrame:
        """One sparse estimate's weights that are not zero: layer, source, unit and weight.

        The weights act on the encoded inputs, and give the standardised target or the logits.

        Parameters
        ----------
        start
            Which of the sparse estimates, one for each chain.
        c
            Keep only weights above Theorem 1's threshold `c sqrt(r_n)`. The result's `attrs`
            then hold "r_n" and "threshold".
        minimal
            Reduce a tanh network to its minimal form, which is the same function.
        """
        starts = count_rows(self._contents.estimates)
        if checks.whole("start", start, 0) >= starts:
            raise ValueError(f"start must be below {starts}, the number of sparse estimates.")
        return edge_table(
            self._program,
            self._codec,
            take(self._contents.estimates, start),
            self._contents.rows,
            self._about["variances"],
            None if c is None else checks.number("c", c, zero=True),
            minimal,
        )

    def summary(self) -> str:
        """The fit in plain words, beginning with whether it can be trusted."""
        return summarise(self._about, self._codec.target.name, self._program.blocks, self.selected)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The verdict (`trusted`, `problems`, `cautions`) and the figures behind it."""
        return copy.deepcopy(self._about["diagnostics"])

    def to_arviz(self) -> xr.DataTree:
        """A copy of everything that the fit found, in ArviZ's layout."""
        return self._tree.copy(deep=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which ArviZ can open. It holds the training rows."""
        storage.write(self._tree, path)

    def _labelled(self, draws: np.ndarray, index: pd.Index, last: str = "output") -> xr.DataArray:
        sizes = self._tree["sample_stats"].sizes
        shape = (sizes["chain"], sizes["draw"])
        return xr.DataArray(
            draws.reshape(*shape, *draws.shape[1:]),
            dims=(*SAMPLE, "row", last)[: draws.ndim + 1],
            coords={
                **dict(zip(SAMPLE, map(np.arange, shape), strict=True)),
                "row": index.to_flat_index().to_numpy(),
            },
            name=self._codec.target.name,
        )


def load(
    path: str | os.PathLike[str],
    model: Callable[..., Any] | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
) -> Fit:
    """Open a saved fit. Loading runs no code from the file.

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
                "This is not the model that was fitted: it gives the training rows other "
                "densities. Pass the same function, with any globals that it reads unchanged."
            )
    return Fit(program, tree)
