import numpy as np
import pytest

from pp_stonet.posterior.held_out import rows_to_hold_out
from pp_stonet.posterior.pointwise import Pointwise
from pp_stonet.posterior.pooling import pooled_error, within_chains
from pp_stonet.runtime.rows import WEIGHT


@pytest.mark.parametrize(("chains", "starts"), [(8, 8), (16, 4), (64, 8)])
def test_chains_that_share_a_start_do_not_count_as_independent(chains, starts):
    rng = np.random.default_rng(0)
    modes = np.repeat(rng.normal(0, 0.02, (starts, 1, 400)), chains // starts, axis=0)
    means = modes + rng.normal(0, 0.02, (chains, 200, 400))
    chances = 0.5 + means.reshape(-1, 400)
    found = pooled_error(Pointwise(None, None, chances, None, None), chains)
    assert found == pytest.approx(0.02 / np.sqrt(starts), rel=0.1)
    width = 3.29 * 0.02 * np.sqrt(2)
    assert within_chains(means)["mcse_ends"] == pytest.approx(found / width, rel=0.25)


@pytest.mark.parametrize("cells", [12, 3000])
def test_whole_cells_are_held_out_only_if_there_are_many(cells):
    X = (np.arange(6000) % cells)[:, None].astype("f")
    rows = {"X": X, "y": np.arange(6000.0), WEIGHT: np.full(6000, 3.0)}
    held = np.isin(np.arange(6000), rows_to_hold_out(rows, "y", 0))
    assert held.mean() == pytest.approx(1 / 8, abs=0.01)
    assert len(np.intersect1d(X[held], X[~held])) == (12 if cells == 12 else 0)
