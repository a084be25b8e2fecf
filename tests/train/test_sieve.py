import numpy as np
import pytest
from scipy.optimize import minimize

import pp_stonet as ps
from models.sieve import fit_sieve, growth, sieve

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (100, 1))
Y = 2 * np.tanh(3 * X[:, 0]) + 0.3 + RNG.normal(0, 0.3, 100)


def parameters(fit):
    values = fit.to_arviz()["sparse_estimates"]
    return [values[name].values.ravel() for name in ("f_w1", "f_b1", "f_w2", "f_b2")]


@pytest.mark.parametrize("bounds", [(10.0, 10.0), (1.5, 1.2)], ids=["free", "bounded"])
def test_one_tanh_unit_reaches_the_constrained_optimum(bounds):
    def objective(p):
        return (
            np.mean((Y - p[3] - p[2] * np.tanh(p[0] * X[:, 0] + p[1])) ** 2) + 0.05 * abs(p).sum()
        )

    # The parts above and below zero make the problem smooth.
    truth = minimize(
        lambda u: objective(u[:4] - u[4:]) + 0.05 * (u.sum() - abs(u[:4] - u[4:]).sum()),
        [0.5, 0, 0.5, 0, 0, 0, 0, 0],
        bounds=[(0, None)] * 8,
        constraints=[
            {"type": "ineq", "fun": lambda u: bounds[0] - u[[2, 3, 6, 7]].sum()},
            {"type": "ineq", "fun": lambda u: bounds[1] - u[[0, 1, 4, 5]].sum()},
        ],
        tol=1e-10,
    )
    trainer = ps.trainers.Sieve(output_bound=bounds[0], unit_bound=bounds[1])
    options = {"penalty": 0.05, "chains": 1, "draws": 0, "progress": False}
    fixed = {"units": 1, "activation": "tanh"}
    fit = ps.fit_model(sieve, {"X": X, "y": Y}, fixed, trainer=trainer, **options)
    found = np.concatenate(parameters(fit))
    np.testing.assert_allclose(abs(found), abs(truth.x[:4] - truth.x[4:]), atol=5e-3)
    assert objective(found) == pytest.approx(truth.fun, rel=1e-4)


def test_the_relu_sieve_penalises_the_input_gradient():
    slopes = []
    for penalty in (0.01, 1.0):
        fit = fit_sieve(X, Y, "relu", penalty=penalty, progress=False)
        weight, bias, outgoing, constant = parameters(fit)
        assert set(outgoing) == {-1, 1}
        assert (abs(weight) + abs(bias)).max() <= growth(100, "relu")[2] + 1e-5
        error = np.mean((Y - constant - np.maximum(X * weight + bias, 0) @ outgoing) ** 2)
        slopes.append(abs((X * weight + bias > 0) @ (weight * outgoing)).mean())
        reported = fit.to_arviz()["trainer"]["objective"].values[0, -1]
        assert reported == pytest.approx(error + penalty * slopes[-1], rel=1e-4)
    assert slopes[1] < 0.9 * slopes[0]


def test_the_growth_meets_conditions_14_and_17():
    def shares(n):
        r, V, _ = growth(n, "tanh")
        width, _, M = growth(n, "relu")
        return np.array([r * V**2 * np.log(r * V), width**3 * M**2 * np.log(width)]) / n

    assert np.all(shares(10**30) < shares(10**15) / 100)
    assert growth(2000, "tanh")[0] > growth(100, "tanh")[0]
