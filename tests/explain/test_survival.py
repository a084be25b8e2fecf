"""Measures of survival, against the Weibull's closed forms and against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import gamma, gammainc
from statsmodels.duration.survfunc import SurvfuncRight

import pp_stonet as ps
from pp_stonet.explain.survival import FollowUp, kaplan_meier
from pp_stonet.model.censored import EXACT
from pp_stonet.results.fit import model_of
from pp_stonet.runtime.rows import CENSORING
from tests.explain.test_contrasts import assert_summarises
from tests.results.test_format_2 import opened, recorded


@pytest.fixture(scope="module")
def weibull():
    """A fit of Surv(t, d) ~ drug + net(.), rows, and by drug their scales (draw, row)."""
    fit, rows = opened("survival"), pd.DataFrame(recorded("survival")["new"])
    links = (fit.predict_draws(rows.assign(drug=x), "link") for x in fit.curves("drug").index)
    alpha = fit.to_arviz()["posterior"]["alpha"].values.reshape(-1, 1)
    return fit, rows, [np.exp(x.values.reshape(len(alpha), -1)) for x in links], alpha


def observed(fit):
    events = model_of(fit).rows[CENSORING] == EXACT
    return fit.to_arviz()["observed_data"]["t"].values, events


def test_the_default_is_the_restricted_mean_up_to_the_last_event(weibull):
    fit, rows, scales, alpha = weibull
    times, events = observed(fit)
    for given, end in ((None, times[events].max()), (40, 40)):
        first, second = (
            x * gamma(1 + 1 / alpha) * gammainc(1 / alpha, (end / x) ** alpha) for x in scales
        )
        found = fit.contrast("drug", rows=rows, time=given)
        assert found.attrs == {"of": "restricted_mean", "time": pytest.approx(end, rel=1e-5)}
        assert_summarises(found, (second - first).mean(axis=1))
        assert_summarises(
            fit.contrast("drug", rows=rows, time=given, average=False), second - first
        )


def test_survival_at_a_time_and_along_time(weibull):
    fit, rows, scales, alpha = weibull
    each = np.array([[np.exp(-((t / x) ** alpha)).mean(axis=1) for t in (0, 60)] for x in scales])
    found = fit.contrast("drug", scale="ratio", rows=rows, of="survival", time=60)
    assert_summarises(found, each[1, 1] / each[0, 1])
    found = fit.curves("t", "drug", rows=rows, values=[0, 60])
    assert found.index.names == ["drug", "t"]
    assert_summarises(found, each.reshape(4, -1).T)


def test_a_time_beyond_the_follow_up(weibull):
    fit, rows = weibull[:2]
    late = 1.01 * observed(fit)[0].max()
    for options in ({"time": late}, {"time": late, "of": "survival"}):
        with pytest.raises(ValueError, match="beyond the follow-up, which ends at"):
            fit.contrast("drug", **options)
    with pytest.raises(ValueError, match="beyond the follow-up"):
        fit.curves("t", values=[1, late])
    with pytest.warns(UserWarning, match="beyond the follow-up"):
        fit.survival(rows, [late])
    with pytest.raises(ValueError, match="needs the time"):
        fit.contrast("drug", of="survival")


def test_the_figure_has_kaplan_and_meiers_steps(weibull):
    fit = weibull[0]
    curve, steps = ps.plots.survival(fit).axes[0].lines
    assert (curve.get_xdata()[0], curve.get_ydata()[0]) == (0, 1)
    expected = SurvfuncRight(*observed(fit))
    at = np.searchsorted(steps.get_xdata(), expected.surv_times)
    np.testing.assert_allclose(steps.get_ydata()[at], expected.surv_prob)


def test_kaplan_meier_with_ties_and_weights():
    rng = np.random.default_rng(0)
    times, events, weights = rng.integers(9, size=50), rng.random(50) < 0.6, rng.integers(1, 4, 50)
    distinct, found = kaplan_meier(FollowUp(times, events, weights, 8))
    expected = SurvfuncRight(times.repeat(weights), events.repeat(weights))
    np.testing.assert_allclose(found[np.isin(distinct, expected.surv_times)], expected.surv_prob)
