import numpy as np
import pandas as pd

from pp_stonet.intervals.posterior import posterior_interval
from pp_stonet.intervals.thinning import enough_draws
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import count_rows, take


def test_many_rows_get_fewer_draws_and_nearly_the_same_ends(linear):
    fit, _, new = linear
    many, few = pd.concat([new] * 70, ignore_index=True), fit.predict(new).to_numpy()
    gaps = np.abs(fit.predict(many).to_numpy()[: len(new)] - few) / np.diff(few[:, 2:])
    assert 0 < gaps.mean() < 0.01


def test_draws_that_differ_by_more_than_the_noise_are_thinned_less(linear):
    fitted = model_of(linear[0])
    rows = fitted.encode(pd.concat([linear[2]] * 70))[0]
    sharp = fitted.draws | {"sigma": fitted.draws["sigma"] - 8}
    kept = enough_draws(fitted.program, sharp, rows, fitted.rows["y"], 0.9, 0)
    assert count_rows(kept) > 200
    whole, thinned = (
        np.array(
            posterior_interval(fitted.program, x, take(rows, slice(300)), 0.9, "observation", 0)
        )
        for x in (sharp, kept)
    )
    assert np.mean(np.abs(thinned - whole)[2:] / (whole[3] - whole[2])) < 0.01
