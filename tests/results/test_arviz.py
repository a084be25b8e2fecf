import arviz_plots
import arviz_stats
import numpy as np
import pytest
from matplotlib import pyplot
from scipy.special import logsumexp
from scipy.stats import norm


def test_the_groups_carry_the_users_names_and_units(linear):
    fit, table, _ = linear
    tree = fit.to_arviz()
    assert list(tree["posterior"]["input"].values) == ["a", "b", "c", "colour"]
    assert list(tree["log_likelihood"]["row"].values) == list(table.index)
    np.testing.assert_allclose(tree["observed_data"]["price"], table["price"], rtol=1e-6)
    np.testing.assert_array_equal(tree["constant_data"]["numeric_inputs"], table[["a", "b", "c"]])
    assert list(tree["constant_data"]["text_inputs"].values[:, 0]) == list(table["colour"])
    assert tree["posterior_predictive"]["price"].mean() == pytest.approx(
        table["price"].mean(), abs=1
    )
    assert {"objective", "weights_left"} <= set(tree["trainer"])
    assert not tree["sample_stats"]["diverging"].all()

    sigma = tree["posterior"]["sigma"].values[..., None]
    exact = norm.logpdf(table["price"], fit.predict_draws(table, of="mean"), sigma)
    np.testing.assert_allclose(tree["log_likelihood"]["price"], exact, atol=1e-3)
    np.testing.assert_allclose(fit.log_likelihood(table), exact, atol=1e-3)


@pytest.mark.slow
def test_loo_agrees_with_refitted_folds_in_the_targets_units(linear, refit_linear):
    fit, table, _ = linear
    loo = arviz_stats.loo(fit.to_arviz(), pointwise=True).elpd_i.values
    refitted = np.full(len(table), np.nan)
    for fold in np.arange(len(table)).reshape(20, 6)[:6]:
        draws = refit_linear(table.drop(table.index[fold])).log_likelihood(table.iloc[fold]).values
        refitted[fold] = logsumexp(draws, axis=(0, 1)) - np.log(draws[..., 0].size)
    difference = (loo - refitted)[:36]
    # Forgetting the Jacobian would shift each row by log sd(price), about 3.6.
    assert abs(difference.mean()) < 0.03
    assert np.abs(difference).mean() < 0.06


def test_arviz_summarises_and_plots_it_unaided(linear):
    tree = linear[0].to_arviz()
    summary = arviz_stats.summary(tree, round_to="none")
    assert summary.loc["sigma", "mean"] == pytest.approx(10, abs=2)
    assert "importance[colour]" in summary.index
    for plot in (arviz_plots.plot_trace, arviz_plots.plot_ppc_dist):
        figure = plot(tree, backend="matplotlib").viz["figure"].item()
        assert any(axes.lines for axes in figure.axes)
    pyplot.close("all")
