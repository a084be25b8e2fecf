import jax
import numpy as np
import pytest

import pp_stonet as ps
from pp_stonet.runtime.loops import Loops, run_chunks


def running_sum(static, shared, state, inputs):
    return state + static * shared * inputs, state


def test_threads_and_vmap_run_the_same_loops():
    arguments = running_sum, 2, np.float32(3), [np.float32(0), np.float32(100)]
    for batched in (False, True):
        last, seen = run_chunks(
            Loops(*arguments, lambda loop, i: np.float32(loop + i)),
            3,
            None,
            skip=1,
            batched=batched,
        )
        assert last.tolist() == [18, 136]
        assert seen.tolist() == [[0, 6], [106, 118]]


@pytest.mark.slow
def test_a_fit_in_a_block_of_64_bit_mode_has_least_squares_coefficients(linear):
    table = linear[1]
    with jax.enable_x64():
        fit = ps.fit(table, formula="price ~ a", chains=2, draws=250, progress=False)
        found = fit.coefficients().loc["a"]
    assert fit.to_arviz()["unconstrained_posterior"]["sigma"].dtype == np.float64
    slope = np.polyfit(table["a"], table["price"], 1)[0]
    assert found["mean"] == pytest.approx(slope, abs=found["sd"] / 5)
