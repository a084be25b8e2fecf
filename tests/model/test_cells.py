"""The scores' joint normal distribution, against the dense Gaussian formulas."""

import jax
import numpy as np
import pytest
from scipy import stats

from pp_stonet.encoding.joint_normal import estimate, leading_first, placed, principal_axes
from pp_stonet.model.cells import Joint, Regressions, Root, Seen


def a_row(leading, count):
    """A root, and a row whose cells are in turn missing, exact and measured."""
    rng = np.random.default_rng(0)
    first = np.triu(0.3 * rng.normal(size=(leading, count)), 1) + np.eye(leading, count)
    root = Root(first, np.pad(rng.uniform(1, 2, count - leading), (leading, 0)))
    spread, absent = np.resize([1.0, 0, 0.5], (1, count)), np.resize([1.0, 0, 0], (1, count))
    return root, Seen(np.ones((1, 1)), rng.normal(size=(1, count)) * (1 - absent), spread, absent)


def given_seen(covariance, seen):
    """The true scores' mean and covariance, and the log density of what was seen."""
    at = seen.absent[0] == 0
    total = covariance[np.ix_(at, at)] + np.diag(seen.spread[0, at] ** 2)
    gain, cells = covariance[:, at] @ np.linalg.inv(total), seen.centre[0, at]
    density = stats.multivariate_normal.logpdf(cells, cov=total)
    return gain @ cells, covariance - gain @ covariance[at], density


def moments_of_draws(regressions, seen):
    z = np.vstack([np.zeros(seen.centre.shape), np.eye(seen.centre.shape[1])])[:, None]
    drawn = jax.jit(lambda: regressions().cells(seen).from_standard(z))()
    scores = seen.centre + seen.spread * np.asarray(drawn)[:, 0]
    return scores[0], (scores[1:] - scores[0]).T @ (scores[1:] - scores[0])


@pytest.mark.parametrize(("leading", "count"), [(3, 3), (4, 10), (14, 18)])
def test_cells_are_drawn_given_those_that_were_seen(leading, count):
    root, seen = a_row(leading, count)
    dense = root.times(np.eye(count))
    mean, covariance, density = given_seen(np.linalg.inv(dense @ dense.T), seen)
    regressions = Regressions(root, np.zeros((1, count)), -np.log(np.diag(dense)).sum())
    found = moments_of_draws(lambda: regressions, seen)
    np.testing.assert_allclose(found[0], mean, atol=1e-5)
    np.testing.assert_allclose(found[1], covariance, atol=1e-5)

    pilot, absent = placed(Joint(np.zeros((1, count)), root), seen), seen.absent[0] > 0
    np.testing.assert_allclose(pilot.centre[0, absent], mean[absent], atol=1e-6)
    np.testing.assert_allclose(pilot.spread[0, absent] ** 2, np.diag(covariance)[absent], atol=1e-6)

    # The joint density is that of the cells that were seen, times that of z given those.
    drawn, z = seen.spread[0] > 0, np.zeros((1, count))
    z[0, drawn] = (mean - seen.centre[0])[drawn] / seen.spread[0, drawn]
    of_z = (covariance / np.outer(*[np.where(drawn, seen.spread[0], 1)] * 2))[np.ix_(drawn, drawn)]
    expected = density + (~absent).sum() / 2 * np.log(2 * np.pi) - np.linalg.slogdet(of_z)[1] / 2
    assert jax.jit(lambda: regressions.cells(seen).log_prob(z))()[0] == pytest.approx(
        expected, 1e-4
    )


def test_the_cells_density_is_that_of_their_draws():
    root, seen = a_row(3, 3)
    fn = Regressions(root, np.zeros((1, 3)), 0.0).cells(seen)
    z = np.random.default_rng(0).normal(size=(5, 1, 3)).astype("f")
    gaps = fn.log_prob(fn.from_standard(z))[:, 0] + (z**2).sum(axis=(1, 2)) / 2
    assert np.ptp(gaps) < 1e-4


def test_an_uncertain_predictor_adds_its_variance():
    (root, seen), rng = a_row(2, 4), np.random.default_rng(1)
    slopes, scatter, dense = rng.normal(size=(1, 4)), np.array([[0.7]]), root.times(np.eye(4))
    total = np.linalg.inv(dense @ dense.T) + 0.49 * slopes.T @ slopes
    seen = seen._replace(known=np.zeros((1, 1)))
    found = moments_of_draws(lambda: Regressions(root, slopes @ dense, 0.0).blurred(scatter), seen)
    for own, exact in zip(found, given_seen(total, seen), strict=False):
        np.testing.assert_allclose(own, exact, atol=1e-4)


def test_the_pilot_of_many_inputs_imputes_nearly_as_well_as_their_true_distribution():
    """Sixty inputs in pairs that correlate by 0.9, of which a cell's partner tells all."""
    rng = np.random.default_rng(0)
    true = 0.9**0.5 * rng.normal(size=(500, 30)).repeat(2, axis=1)
    true += 0.1**0.5 * rng.normal(size=true.shape)
    absent = rng.random(true.shape) < 0.05
    order = leading_first(true * ~absent)
    assert set(order[:32] // 2) == set(range(30))
    true, absent = true[:, order], absent[:, order]
    seen = Seen(np.ones((500, 1)), true * ~absent, 1.0 * absent, 1.0 * absent)
    found = placed(estimate(seen), seen)
    errors = (found.centre - true)[absent]
    assert np.mean(errors**2) < 1.2 * (0.95 * (1 - 0.9**2) + 0.05)
    assert np.std(errors / found.spread[absent]) == pytest.approx(1, abs=0.1)


def test_few_components_still_hold_an_essential_column():
    X = np.random.default_rng(0).normal(size=(100, 60))
    axes = principal_axes(X, np.arange(60) == 7)
    assert axes.shape[1] == 21
    assert np.linalg.lstsq(np.insert(X, 0, 1, axis=1) @ axes, X[:, 7])[1] < 1e-3
