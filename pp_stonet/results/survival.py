"""The probability that a response exceeds given times."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from pp_stonet.model import evaluate
from pp_stonet.model.latents import RowLatents
from pp_stonet.model.program import Program, Run
from pp_stonet.model.tails import WITH_TAILS, log_tail
from pp_stonet.runtime.rows import Rows, Values, take
from pp_stonet.spec.fitted_model import FittedModel

_TIMES = "survival times"
_MOST_TIMES, _TIMES_AT_ONCE = 10_000, 16
_PAIRS = 32  # of draws of any row latents


def survival_table(
    fitted: FittedModel, rows: Values, index: pd.Index, times: Any, level: float
) -> pd.DataFrame:
    program, target = fitted.program, fitted.target
    fn = evaluate.response_shape(program, take(fitted.draws, 0), fitted.rows)
    if not isinstance(fn, WITH_TAILS) or fn.shape() != (1,):
        raise ValueError(
            "survival needs one continuous response, as under family='weibull'. "
            "For this fit, count the draws of predict_draws that exceed each time."
        )
    given = np.ravel(times)
    if given.dtype.kind not in "iuf" or not 0 < len(given) <= _MOST_TIMES or np.isnan(given).any():
        raise ValueError(f"times must be from 1 to {_MOST_TIMES:,} numbers, such as [365, 730].")
    standard = ((given - target.centre) / target.scale).astype(np.float32)
    keys, parts = evaluate.row_keys(program, rows, fitted.seed, distinct=False), []
    on_device, ends = jax.device_put(fitted.draws), [(1 - level) / 2, (1 + level) / 2]

    def summarise(chunk: Rows, keys: Array) -> np.ndarray:
        found = np.asarray(evaluate.on_grid(_beyond, program, on_device, chunk, keys), float)
        return np.stack([found.mean(axis=0), *np.quantile(found, ends, axis=0)], axis=-1)

    for start in range(0, len(given), _TIMES_AT_ONCE):
        some = np.tile(np.resize(standard[start:], _TIMES_AT_ONCE), (len(index), 1))
        parts.append(evaluate.over_chunks(summarise, {**rows, _TIMES: some}, keys, 0))
    found = np.concatenate(parts, axis=1)[:, : len(given)].reshape(-1, 3)
    both = pd.MultiIndex.from_product([index.to_flat_index(), given], names=["row", "time"])
    return pd.DataFrame(found, both, ["mean", "lower", "upper"])


def _beyond(program: Program, values: Values, row: Rows, key: Array) -> Array:
    own = {name: x for name, x in row.items() if name != _TIMES}
    times = row[_TIMES][0]

    def given(run: Run, _: Array) -> Array:
        fn = evaluate.unmasked(run.response)
        inside = fn.support(times)
        found = jnp.exp(log_tail(fn, jnp.where(inside, times, fn.mean), above=True))
        return jnp.where(inside, found, times < fn.mean)

    if program.live_sites:
        return RowLatents(program, values, own, key, _PAIRS).each(given).mean(axis=0)
    return given(evaluate.run_row(program, values, own, key), key)
