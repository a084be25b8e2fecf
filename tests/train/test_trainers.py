import jax
import numpy as np
import pytest
from sklearn.linear_model import Lasso, LogisticRegression

import pp_stonet as ps
from analyses.simulated import TRUE_INPUTS, simulate
from pp_stonet.results.fit import model_of
from pp_stonet.train.iro import layer_penalty
from pp_stonet.train.lasso import solve_lasso
from tests.unfitted import specified

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6)) + 0.7 * RNG.normal(size=(200, 1))
X = (X - X.mean(0)) / X.std(0)
Y = X @ [1.0, -0.6, 0.1, 0, 0, 0] + RNG.normal(size=200)
Y = (Y - Y.mean()) / Y.std()
ONE = {"chains": 1, "draws": 0, "progress": False}
solve = jax.jit(solve_lasso, static_argnums=0)


def weights(fit):
    return fit.to_arviz()["sparse_estimates"]["f_w1"].values[0, :, 0]


@pytest.mark.parametrize("rows", [200, 5])
def test_every_neurons_lasso_is_scikit_learns(rows):
    design, response = X + 3, np.column_stack([Y, X[:, 3] - Y + 1])
    share = (np.arange(200) < 0.8 * rows)[:rows] / (0.8 * rows)
    start = np.zeros((6, 2)), np.zeros(2)
    weight, bias = solve("linear", design[:rows], response[:rows], share, 0.08, start, 5000)
    used = slice(int(0.8 * rows))
    truth = Lasso(alpha=0.08, tol=1e-10, max_iter=10**5).fit(design[used], response[used])
    np.testing.assert_allclose(weight, truth.coef_.T, atol=2e-4)
    np.testing.assert_allclose(bias, truth.intercept_, atol=2e-3)
    assert np.array_equal(weight == 0, truth.coef_.T == 0)


@pytest.mark.parametrize("cuts", [[0.3], [-0.5, 0.6]])
def test_the_logistic_lasso_is_scikit_learns(cuts):
    labels = np.digitize(Y, cuts)
    outputs = 1 if len(cuts) == 1 else 3
    start = np.zeros((6, outputs)), np.zeros(outputs)
    weight, _ = solve("logistic", X, labels, np.full(200, 1 / 200), 0.02, start, 5000)
    truth = LogisticRegression(C=0.25, l1_ratio=1, solver="saga", tol=1e-9, max_iter=10**5)
    np.testing.assert_allclose(weight, truth.fit(X, labels).coef_.T, atol=2e-3)


def test_the_rates_of_assumption_a4():
    def summed(kind, count):
        return count * float(layer_penalty(kind, 0.25, 20, float(count)))

    assert summed("linear", 500) == pytest.approx(0.5 * np.sqrt(500 * np.log(20)))
    assert summed("logistic", 4000) / summed("logistic", 500) == pytest.approx(8 ** (2.1 / 3))


@pytest.mark.parametrize(
    ("trainer", "penalty"),
    [
        (ps.trainers.Lasso(batch=200), 0.08),
        (ps.trainers.SGHMC(batch=200, epochs=2000), 0.08),
        (ps.trainers.IRO(variances=1.0, iterations=10), 0.08 / np.sqrt(np.log(6) / 200)),
    ],
    ids=["lasso", "sghmc", "iro"],
)
def test_with_no_hidden_layer_a_papers_trainer_is_the_lasso(trainer, penalty):
    fit = ps.fit(X, Y, hidden=(), family="gaussian", trainer=trainer, penalty=penalty, **ONE)
    truth = Lasso(alpha=0.08, tol=1e-10).fit(X, Y)
    np.testing.assert_allclose(weights(fit), truth.coef_, atol=2e-3)
    assert np.array_equal(weights(fit) == 0, truth.coef_ == 0)
    sigma = np.exp(fit.to_arviz()["sparse_estimates"]["sigma"].item())
    assert sigma == pytest.approx(np.std(Y - truth.predict(X)), rel=0.01)


@pytest.mark.parametrize(("trainer", "penalty"), [("sghmc", 0.01), ("iro", 0.2), ("lasso", 0.01)])
def test_by_name_a_papers_trainer_finds_the_generating_model(trainer, penalty):
    table = simulate(8, 500)[0]
    fit = ps.fit(table, "y", family="gaussian", trainer=trainer, penalty=penalty, **ONE)
    assert set(fit.importance().index[:5]) == set(TRUE_INPUTS)
    # The noise has variance 1, and the best linear function leaves about 1.85.
    assert fit.to_arviz()["trainer"]["loss"].values[0, -3:].mean() * 2 * table["y"].var() < 1.45


@pytest.mark.slow
def test_iro_at_its_defaults_comes_near_the_true_mean():
    table, truth = simulate(8, 20, rows=1500)
    fit = ps.fit(table[:500], "y", trainer="iro", draws=0, progress=False)
    assert np.mean((fit.predict(table[500:], method="eve")["mean"] - truth[500:]) ** 2) < 0.2


def test_after_iro_eves_law_and_the_edges_use_its_latents():
    trainer = ps.trainers.IRO(variances=(0.09, 0.5), iterations=100)
    fit = ps.fit(X, Y, hidden=(1,), family="gaussian", trainer=trainer, penalty=0.3, **ONE)
    support, covariance = model_of(fit).eve.regressions[0].neurons[0][0]
    design = np.column_stack([X[:, support], np.ones(len(X))])
    exact = 0.09 * np.linalg.inv(design.T @ design)
    np.testing.assert_allclose(np.diag(covariance), np.diag(exact), rtol=0.35)  # 3.5 se

    edges = fit.edges(c=0)
    kept = fit.edges(c=0.3 / np.sqrt(edges.attrs["r_n"]))
    assert kept["weight"].tolist() == edges["weight"][edges["weight"].abs() > 0.3].tolist()
    assert {"x0", "h1[0]"} <= set(kept["source"])
    with pytest.warns(UserWarning, match="removes every weight"):
        assert fit.edges(c=1e6).empty


def test_the_schedules_of_lemma_a2_and_annealing():
    trainer = ps.trainers.SGHMC(
        variances=(1e-5, 1e-4),
        epsilon=1e-8,
        gamma=(5e-4, 5e-8),
        power=0.6,
        epsilon_offset=9,
        gamma_offset=4,
        anneal=0.5,
    )
    description, rows = specified(X, Y, trainer=trainer, family="gaussian", hidden=(3,), noise=0.0)
    program = description.program(rows)
    _, epsilon, _, gamma, threshold = trainer.schedule(program, 100)
    k = np.arange(1, 101)
    np.testing.assert_allclose(epsilon[:, 0], 1e-7 / (9 + k**0.6))
    np.testing.assert_allclose(gamma[:, 1], 25e-8 / (4 + k**0.6))
    np.testing.assert_allclose(threshold[0], np.array([5e-3, 5e-4]) / 50)
    np.testing.assert_allclose(threshold[:, 1] / gamma[:, 1] * 1e-4, np.minimum(k / 50, 1))


def test_a_diverged_fit_is_an_error():
    trainer = ps.trainers.SGHMC(batch=200, epochs=200, gamma=1.0)
    with pytest.raises(ValueError, match="The fit diverged.*smaller steps"):
        ps.fit(X, Y, hidden=(), family="gaussian", trainer=trainer, penalty=0.0, **ONE)


def test_bad_settings():
    with pytest.raises(ValueError, match="friction must be at most 1"):
        ps.trainers.SGHMC(friction=2)
    with pytest.raises(ValueError, match="variances has 2 values, but the network has 3"):
        ps.fit(X, Y, trainer=ps.trainers.SGHMC(variances=(1, 1)), penalty=0.1, **ONE)
    with pytest.raises(ValueError, match="The sieve needs one hidden layer"):
        ps.fit(X, Y, trainer="sieve", hidden=(3, 3), penalty=0.1, **ONE)
