import numpy as np
import pytest

from pp_stonet.train.design_effect import correlation, discount


@pytest.mark.parametrize("within", [0.0, 0.3, 0.9])
def test_discounted_rows_give_a_mean_its_true_variance(within):
    rng = np.random.default_rng(0)
    units = np.arange(2000).repeat(6)
    residuals = rng.normal(0, within**0.5, 2000)[units] + rng.normal(0, (1 - within) ** 0.5, 12000)
    found = correlation(residuals[:, None], units)
    assert found == pytest.approx(within, abs=0.03)
    true_variance = within / 2000 + (1 - within) / 12000
    assert 1 / discount(np.ones(12000), units, found).sum() == pytest.approx(true_variance, rel=0.1)
