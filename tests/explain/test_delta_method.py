"""Without a net, curves, pairs and slopes are those of maximum likelihood and the delta method."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

import pp_stonet as ps

FORMULA = "y ~ x * g + z"
FAMILIES = {"gaussian": sm.families.Gaussian, "bernoulli": sm.families.Binomial}
FAMILIES["poisson"] = sm.families.Poisson


def simulated(family, count=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=count), "g": rng.choice(list("abc"), count)})
    table["z"] = rng.normal(size=count) + (table["g"] == "c")
    link = 0.3 + table["x"] * table["g"].map({"a": 0.2, "b": 0.5, "c": -0.1}) + 0.4 * table["z"]
    y = {
        "gaussian": rng.normal(link),
        "bernoulli": rng.binomial(1, expit(link)),
        "poisson": rng.poisson(np.exp(link)),
    }
    return table.assign(y=y[family])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_they_agree_within_a_fifth_of_a_standard_error(family):
    table = simulated(family)
    fit = ps.fit(table, formula=FORMULA, family=family, chains=2, draws=1500, progress=False)
    model = smf.glm(FORMULA, table, family=FAMILIES[family]()).fit()
    levels = pd.get_dummies(table["g"]).to_numpy(float)
    within = levels / levels.sum(axis=0)

    def quantities(beta):
        def mean(x, levels):
            link = beta[0] + levels[..., 1:] @ beta[1:3] + beta[6] * table["z"].values
            return model.family.link.inverse(link + x * (beta[3] + levels[..., 1:] @ beta[4:6]))

        x, (first, second) = table["x"].values, np.triu_indices(3, 1)
        curves = np.column_stack([mean(at, levels) @ within for at in (-1, 0, 1.5)]).ravel()
        arms = np.array([mean(x, level).mean() for level in np.eye(3)])
        slopes = (mean(x + 1e-4, levels) - mean(x - 1e-4, levels)) @ within / 2e-4
        return np.hstack([curves, arms[second] - arms[first], slopes[second] - slopes[first]])

    jacobian = approx_fprime(model.params.values, quantities, 1e-5, centered=True)
    error = np.sqrt(np.diag(jacobian @ model.cov_params().values @ jacobian.T))
    expected = quantities(model.params.values) + np.outer([0, -1.645, 1.645], error)
    found = (
        fit.curves("x", by="g", values=[-1, 0, 1.5]),
        fit.contrast("g", pairs="all"),
        fit.slope("x", by="g", between=True),
    )
    assert (np.abs(np.vstack(found).T - expected) / error).max() < 0.2
