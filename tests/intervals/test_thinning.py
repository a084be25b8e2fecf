import numpy as np
import pandas as pd

from pp_stonet.intervals.posterior import enough_draws
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import count_rows


def test_many_rows_get_fewer_draws_and_nearly_the_same_ends(linear):
    fit, _, new = linear
    many, few = pd.concat([new] * 70, ignore_index=True), fit.predict(new).to_numpy()
    gaps = np.abs(fit.predict(many).to_numpy()[: len(new)] - few) / np.diff(few[:, 2:])
    assert 0 < gaps.mean() < 0.01


def test_draws_that_differ_by_more_than_the_noise_are_all_kept(linear):
    fitted = model_of(linear[0])
    rows = fitted.encode(pd.concat([linear[2]] * 70))[0]
    sharp = fitted.draws | {"sigma": fitted.draws["sigma"] - 8}
    assert count_rows(enough_draws(fitted.program, sharp, rows, 0.9, 0)) == count_rows(sharp)
