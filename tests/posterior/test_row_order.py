import numpy as np
import pytest
from scipy.signal import lfilter

from pp_stonet.results.checks.row_order import in_a_run
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import take


@pytest.mark.parametrize("order", ["time", "shuffled", "sorted by the target"])
def test_only_rows_in_time_order_get_a_caution(linear, refit_linear, order):
    table = linear[1].assign(price=np.random.default_rng(0).normal(size=120).cumsum())
    if order != "time":
        table = (
            table.sample(frac=1, random_state=0)
            if order == "shuffled"
            else table.sort_values("price")
        )
    cautions = " ".join(refit_linear(table).diagnostics["cautions"])
    assert ("residuals are correlated" in cautions) == (order == "time")


def test_a_large_table_is_checked_on_rows_that_are_neighbours(linear):
    fitted = model_of(linear[0])
    rows = take(fitted.rows, np.zeros(20_000, int))
    rows["y"] = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=20_000))
    assert in_a_run(fitted.program, fitted.draws, rows) == pytest.approx(0.58, abs=0.05)
