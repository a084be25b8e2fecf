"""The checks of the model ring for each kind of misfit, and their remedies work."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import pp_stonet as ps
from pp_stonet.model.summand import MEAN
from pp_stonet.report.checked_rows import CheckedRows
from pp_stonet.report.residuals import residuals
from pp_stonet.results.fit import model_of
from pp_stonet.results.glance import convergence_table, verdict_lines
from tests.unfitted import specified

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(300, 4)), columns=["x", "z", "wage", "y"])
NOISE = TABLE["y"]
SHORT = {"chains": 2, "draws": 150, "progress": False}
CURVE = {"changed": {"x": "bs(x, df=4)"}}


@pytest.mark.parametrize(
    ("formula", "edit", "expected"),
    [
        ("y ~ log(abs(x)) * z", CURVE, "y ~ bs(x, df=4) * z"),
        ("y ~ I(x > 0) + x", CURVE, "y ~ I(x > 0) + bs(x, df=4)"),
        ("y ~ I(x > 0)", CURVE, "y ~ I(x > 0) + bs(x, df=4)"),
        ("y ~ . + x:z - wage", CURVE, "y ~ bs(x, df=4) + z + bs(x, df=4):z"),
        ("y ~ 0 + x * z - x:z", {"added": ["x:z"]}, "y ~ 0 + x + z + x:z"),
        ("y ~ z + net(.)", {"added": ["z:x"]}, "y ~ z + net(x, .) + z:x"),
        ("y ~ x + net(.) - wage", CURVE, "y ~ bs(x, df=4) + net(.) - wage"),
    ],
)
def test_a_remedy_changes_only_what_it_means_to(formula, edit, expected):
    outline = specified(TABLE, formula=formula)[0].outline
    assert outline.with_terms(MEAN, **edit).arguments() == {"formula": expected}
    assert set(specified(TABLE, formula=expected)[0].outline.columns()) == set(outline.columns())


def test_a_remedy_replaces_a_target_and_tells_columns_apart():
    table = TABLE.rename(columns={"x": "age"})
    outline = specified(table, formula=["y ~ age + wage", "sigma ~ wage"])[0].outline
    assert outline.with_terms("sigma", changed={"age": "age"}).formulas[1] == "sigma ~ wage + age"
    remedy = specified(table, "y")[0].outline.with_terms("sigma", ["age"]).arguments()
    assert specified(table, **{"target": "y"} | remedy)[0].outline.columns("sigma") == ["age"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("misfit", "y", "inputs"),
    [
        (None, TABLE["x"] + NOISE, None),
        ("curve", 0.4 * TABLE["z"] ** 2 + NOISE, ["z"]),
        ("interaction", 0.4 * TABLE["x"] * TABLE["z"] + NOISE, ["x", "z"]),
        ("noise", NOISE * np.exp(0.4 * TABLE["x"]), ["x"]),
    ],
)
def test_each_misfit_is_named_first_and_its_remedy_clears_it(misfit, y, inputs):
    figures = ps.fit(TABLE.assign(y=y), formula="y ~ x + z", **SHORT).diagnostics
    assert figures["misfits"][:1] == [misfit] * bool(misfit)
    assert len(figures["checks"]) == 4
    for check in [x for x in figures["checks"] if x["misfit"]][:1]:
        assert check["inputs"] == inputs
        assert any(check["advice"] in text for text in figures["cautions"])
        assert not ps.fit(TABLE.assign(y=y), **check["remedy"], **SHORT).diagnostics["misfits"]


@pytest.mark.slow
def test_a_fading_effect_is_as_significant_as_in_schoenfelds_residuals():
    times = np.random.default_rng(1).exponential(size=300) ** np.exp(0.25 * TABLE["x"])
    table = TABLE.assign(y=np.minimum(times, 2), event=times < 2)
    checks = ps.fit(table, formula="Surv(y, event) ~ x", **SHORT).diagnostics["checks"]
    (check,) = (x for x in checks if x["misfit"] == "proportional_hazards")
    cox = PHReg(table["y"], table[["x"]].rank(), table["event"]).fit()
    seen = table["event"].to_numpy()
    correlation = np.corrcoef(cox.schoenfeld_residuals[seen, 0], table["y"][seen].rank())[0, 1]
    assert check["size"] == pytest.approx(abs(correlation), rel=0.15)
    assert check["remedy"] == {"formula": ["Surv(y, event) ~ x", "alpha ~ x"]}


@pytest.mark.slow
def test_the_rows_of_a_level_share_one_prediction_in_the_residuals_figure():
    fit = ps.fit(TABLE.assign(x=TABLE["x"] > 0, z=TABLE["z"] > 0), formula="y ~ x + z", **SHORT)
    (found,) = residuals(CheckedRows(model_of(fit)))
    assert len(np.unique(found.predicted.round(5))) == 4
    assert found.values.std() == pytest.approx(1, abs=0.05)


def test_the_verdict_has_three_lines_and_a_table_of_the_slowest_first():
    figures = {"problems": [], "cautions": ["a"], "chains": 4, "converged": False}
    figures |= {"rhat_worst_tenth": 1.0, "ess_worst_tenth": 900, "loo_coverage": 0.9}
    figures |= {
        "max_rhat": {"a": 1.02, "b": 1.0, "c": 1.2},
        "min_ess": {"a": 500, "b": 500, "c": 9},
    }
    figures["checks"] = [{"title": "curve in 'x'", "misfit": "curve"}]
    assert verdict_lines(figures)[1:] == ["The chains have not converged.", "Misfit: curve in 'x'."]
    assert [line.split() for line in convergence_table(figures)[1:3]] == [
        ["c", "1.200", "9"],
        ["a", "1.020", "500"],
    ]
