"""The figures that check a fit on rows left out of it: by importance sampling, or held out."""

import math
from functools import partial

import jax
import numpy as np

from pp_stonet.posterior.chains import Chains
from pp_stonet.posterior.diagnostics import MOST_HIGH_K, MOST_LEFT_OUT, coverage, leave_one_out
from pp_stonet.posterior.pointwise import Pointwise, pointwise
from pp_stonet.posterior.pooling import pooled_error, within_chains
from pp_stonet.posterior.refits import refit_coverage
from pp_stonet.results.checks import check_figures
from pp_stonet.results.checks.evidence import Evidence
from pp_stonet.results.checks.row_order import in_a_run, serial_correlation
from pp_stonet.runtime.compiled import together
from pp_stonet.runtime.rows import (
    CENSORING,
    WEIGHT,
    Values,
    count_rows,
    evenly,
    observations,
    take,
    without_weights,
)
from pp_stonet.spec.fitted_model import FittedModel, pooled


def calibration_figures(
    fitted: FittedModel, chains: Chains, by_row: Pointwise, numbers: np.ndarray, posterior: Values
) -> Values:
    """`by_row` is of the training rows `numbers`, and `posterior` holds ArviZ's variables."""
    program, rows, record = fitted.program, fitted.rows, fitted.record
    independent = not fitted.description.discounts_groups
    ordered = independent and WEIGHT not in rows and CENSORING not in rows
    in_order = partial(in_a_run, program, pooled(chains.draws), rows) if ordered else lambda: None
    means = by_row.mean.reshape(*chains.stats["lp"].shape, *by_row.mean.shape[1:])
    some = evenly(len(numbers), MOST_LEFT_OUT)
    by_row, numbers = jax.tree.map(lambda x: x[:, some], by_row), numbers[some]
    y = rows[program.target][numbers]

    # Held-out rows need no importance weights, and their figures outlast an extension.
    if chains.held_out or record.diagnostics.get("held_out_rows"):
        efficiency = leave_one_out(by_row, y, posterior, None)[0]["relative_efficiency"]
        held, within, serial = together(
            partial(_on_held_out_rows, fitted, chains), partial(within_chains, means), in_order
        )
        return held | within | {"relative_efficiency": efficiency, "serial_correlation": serial}
    temperature = record.settings.get("temperature", 1.0) if independent else None
    figures, weights = leave_one_out(by_row, y, posterior, temperature)
    figures["refit_rows"] = None
    if weights is not None and figures["high_pareto_k"] > MOST_HIGH_K:
        weights = None
        if figures["loo_coverage"] is not None and not program.live_sites:
            figures |= refit_coverage(program, rows, chains.draws, fitted.seed)
    if ordered and len(y) == count_rows(rows):
        equal = np.broadcast_to(1 / len(by_row.mean), by_row.log_likelihood.shape)
        serial = serial_correlation(by_row.mean, y, equal if weights is None else weights)
    else:
        serial = in_order()
    figures |= check_figures(Evidence(fitted, numbers, by_row, weights))
    return figures | {"serial_correlation": serial}


def _on_held_out_rows(fitted: FittedModel, chains: Chains) -> Values:
    """The calibration of the pooled chains, on rows that they had not yet seen."""
    if not (held_out := chains.held_out):
        return {}
    rows, draws = take(fitted.rows, held_out.rows), pooled(held_out.draws)
    numbers = held_out.rows[observations(rows, MOST_LEFT_OUT)]
    rows = take(without_weights(fitted.rows), numbers)
    count, y = count_rows(draws), rows[fitted.program.target]
    # As many draws as the chains have, so that their compiled code serves.
    padded = take(draws, np.arange(max(math.prod(chains.stats["lp"].shape), count)) % count)
    found = jax.tree.map(lambda x: x[:count], pointwise(fitted.program, padded, rows, fitted.seed))
    equal = np.full(found.log_likelihood.shape, 1 / count)
    figures: Values = {"held_out_rows": min(len(y), len(held_out.rows))}
    figures["loo_coverage"] = coverage(found, y, equal)
    figures["mcse_pooled"] = pooled_error(found, count_rows(held_out.draws))
    figures |= dict.fromkeys(("high_pareto_k", "max_pareto_k"))
    return figures | check_figures(Evidence(fitted, numbers, found, equal, held_out=True))
