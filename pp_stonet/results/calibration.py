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
from pp_stonet.results.family_check import family_figures
from pp_stonet.results.row_order import in_a_run, serial_correlation
from pp_stonet.runtime.compiled import together
from pp_stonet.runtime.rows import (
    CENSORING,
    DESIGN,
    WEIGHT,
    Rows,
    Values,
    count_rows,
    evenly,
    observations,
    take,
    without_weights,
)
from pp_stonet.spec.fitted_model import FittedModel, pooled


def calibration_figures(
    fitted: FittedModel, chains: Chains, by_row: Pointwise, shown: Rows, posterior: Values
) -> Values:
    """`by_row` is of the training rows `shown`, and `posterior` holds ArviZ's variables."""
    program, rows, record = fitted.program, fitted.rows, fitted.record
    independent = not fitted.description.discounts_groups
    ordered = independent and WEIGHT not in rows and CENSORING not in rows
    in_order = partial(in_a_run, program, pooled(chains.draws), rows) if ordered else lambda: None
    means = by_row.mean.reshape(*chains.stats["lp"].shape, *by_row.mean.shape[1:])
    some = evenly(count_rows(shown), MOST_LEFT_OUT)
    by_row, shown = jax.tree.map(lambda x: x[:, some], by_row), take(shown, some)
    y = shown[program.target]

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
    unsure = figures["loo_coverage"] is not None and figures["high_pareto_k"] > MOST_HIGH_K
    if unsure and not program.live_sites:
        figures |= refit_coverage(program, rows, chains.draws, fitted.seed)
    if weights is not None and ordered and len(y) == count_rows(rows):
        serial = serial_correlation(by_row.mean, y, weights)
    else:
        serial = in_order()
    figures |= family_figures(by_row, y, fitted.target, weights, shown.get(DESIGN))
    return figures | {"serial_correlation": serial}


def _on_held_out_rows(fitted: FittedModel, chains: Chains) -> Values:
    """The calibration of the pooled chains, on rows that they had not yet seen."""
    if not (held_out := chains.held_out):
        return {}
    rows, draws = take(fitted.rows, held_out.rows), pooled(held_out.draws)
    rows = take(without_weights(rows), observations(rows, MOST_LEFT_OUT))
    count, y = count_rows(draws), rows[fitted.program.target]
    # As many draws as the chains have, so that their compiled code serves.
    padded = take(draws, np.arange(max(math.prod(chains.stats["lp"].shape), count)) % count)
    found = jax.tree.map(lambda x: x[:count], pointwise(fitted.program, padded, rows, fitted.seed))
    equal = np.full(found.log_likelihood.shape, 1 / count)
    figures: Values = {"held_out_rows": min(len(y), len(held_out.rows))}
    figures["loo_coverage"] = coverage(found, y, equal)
    figures["mcse_pooled"] = pooled_error(found, count_rows(held_out.draws))
    figures |= dict.fromkeys(("high_pareto_k", "max_pareto_k"))
    return figures | family_figures(found, y, fitted.target, equal, rows.get(DESIGN))
