"""poly and bs, against a QR factorisation and patsy's splines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from patsy import build_design_matrices, dmatrix

import pp_stonet as ps
from tests.encoding.test_formulas import TABLE, groupings, raw_design, read, regressors

NEW = TABLE.assign(x=np.linspace(2, 7, 90))


def test_poly_is_the_orthonormal_basis_of_the_training_rows_powers():
    table = TABLE.assign(x=TABLE["x"] + 2000)
    found = read("y ~ poly(x, 4)", table)
    root = np.linalg.qr(np.vander(TABLE["x"], 5, increasing=True), mode="r")
    root *= np.sign(np.diag(root))[:, None]
    expected = np.vander(NEW["x"], 5, increasing=True) @ np.linalg.inv(root)
    ours = raw_design(found, NEW.assign(x=NEW["x"] + 2000))
    np.testing.assert_allclose(ours[:, 1:], expected[:, 1:], atol=1e-9)
    assert regressors(found)[2].name == "poly(x, 4)[2]"
    raw = raw_design(read("y ~ poly(x, degree=3, raw=TRUE)"), NEW)
    np.testing.assert_allclose(raw, np.vander(NEW["x"], 4, increasing=True))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("bs(x)", "bs(x, df=3)"),
        ("bs(np.log(x), 6)", "bs(np.log(x), 6)"),
        ("bs(x, knots=c(5, 3), degree=2)", "bs(x, knots=[3, 5], degree=2)"),
        ("bs(x, knots=4, degree=1)", "bs(x, knots=[4], degree=1)"),
        ("0 + bs(x, df=6, intercept=TRUE)", "0 + bs(x, df=6, include_intercept=True)"),
        ("bs(x, 5, Boundary.knots=c(-1, 20))", "bs(x, 5, lower_bound=-1, upper_bound=20)"),
        ("b * bs(x, df=4)", "b * bs(x, df=4)"),
    ],
)
def test_bs_is_patsys_on_new_rows(ours, theirs):
    (expected,) = build_design_matrices([dmatrix(theirs, TABLE).design_info], NEW)
    np.testing.assert_allclose(raw_design(read(f"y ~ {ours}"), NEW), expected, atol=1e-12)


def test_a_weight_of_two_is_two_rows():
    formula = "y ~ poly(`two words`, 3) + bs(x, df=7)"
    repeated = read(formula, TABLE.loc[TABLE.index.repeat(TABLE["k"])], family="gaussian")
    weighted = read(formula, weights="k", family="gaussian")
    np.testing.assert_allclose(raw_design(weighted), raw_design(repeated), atol=1e-12)


def test_a_basis_may_vary_by_group_and_rows_without_x_are_dropped():
    table = TABLE.assign(x=TABLE["x"].mask(TABLE.index < 2))
    found = read("y ~ poly(x, 2) + (poly(x, 2) | g)", table)
    assert groupings(found)[0].names == ["1|g", "poly(x, 2)[1]|g", "poly(x, 2)[2]|g"]
    assert "Dropped 2 rows without a value of 'x'." in found.notes


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("poly(k, 3)", "needs 4 distinct values, and the table has 3"),
        ("poly(x, k, degree=2)", "cannot read"),
        ("poly(x, 0)", "cannot read"),
        ("poly(x, 2.5)", "cannot read"),
        ("poly()", "cannot read"),
        ("poly(a, 2)", "'a' has 'p'"),
        ("bs(x, df=2)", "at least 3"),
        ("bs(x, df=9, knots=c(3, 4))", "which is 5"),
        ("bs(x, df=100000)", "df up to 500"),
        ("bs(x, knots=c(3, 99))", "strictly between"),
        ("bs(x, smooth=TRUE)", "cannot read"),
        ("bs(x, Boundary.knots=3)", "cannot read"),
        ("net(poly(x, 2))", "terms of their own"),
    ],
)
def test_a_bad_basis_names_its_fault(right, message):
    with pytest.raises(ValueError, match=message):
        read(f"y ~ {right}")


def test_a_saved_fit_predicts_and_compares_as_least_squares_does(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 6, (200, 2)), columns=["x", "z"])
    table["y"] = np.sin(table["x"]) + 0.1 * table["z"] ** 2 + 0.2 * rng.normal(size=200)
    fit = ps.fit(table, formula="y ~ bs(x, df=6) + poly(z, 2)", chains=2, draws=300, progress=False)
    fit.save(tmp_path / "fit.nc")
    fit, truth = ps.load(tmp_path / "fit.nc"), smf.ols("y ~ bs(x, 6) + z + I(z**2)", table).fit()

    new = pd.DataFrame({"x": [1.0, 4.0], "z": 2.0})
    means = truth.predict(new).to_numpy()
    np.testing.assert_allclose(fit.predict(new, of="mean")["mean"], means, atol=0.01)
    assert fit.contrast("x", 1, 4)["mean"].item() == pytest.approx(means[1] - means[0], abs=0.01)
    slope = truth.params["z"] + 2 * truth.params["I(z ** 2)"] * table["z"].mean()
    assert fit.slope("z")["mean"].item() == pytest.approx(slope, abs=0.003)
    with pytest.warns(UserWarning, match="x is 7 in some row, outside its spline's boundary"):
        fit.contrast("x", 1, 7)
    with pytest.warns(UserWarning, match="x is -1 in some row"):
        fit.predict(new.assign(x=-1))
