import numpy as np
import pytest


def test_in_a_linear_model_they_are_the_coefficients(linear):
    fit, table, _ = linear
    D = np.column_stack([table[["a", "b", "c"]], table["colour"] == "red", np.ones(len(table))])
    coefficients = np.linalg.lstsq(D, table["price"])[0]
    found = fit.importance().loc[["a", "b", "c", "colour"]]
    np.testing.assert_allclose(found["gradient"][:2], coefficients[:2], rtol=0.02)
    assert found["gradient"]["colour"] == pytest.approx(coefficients[3], rel=0.05)
    # The prior shrinks the irrelevant input, by up to its standard error of 0.9.
    np.testing.assert_allclose(found["importance"], abs(coefficients * D.std(0))[:4], atol=0.9)
    assert (found["lower"] < found["importance"]).all()
    assert (found["importance"] < found["upper"]).all()
    at_median = fit.importance(threshold=found["importance"]["b"])["prob_relevant"]
    assert at_median[["a", "b", "c"]].tolist() == pytest.approx([1, 0.5, 0], abs=0.01)


def test_an_input_with_an_insignificant_weight_is_not_selected(linear):
    fit = linear[0]
    assert "c" in set(fit.edges()["source"])
    assert fit.selected == ["a", "b", "colour"]


def test_an_outlier_in_the_target_does_not_raise_the_bar(linear, refit_linear):
    table = linear[1].copy()
    table.iloc[0, -1] = -99_999
    fit = refit_linear(table, family="student", na_values=[])
    assert fit.diagnostics["relevance_threshold"] == pytest.approx(
        0.05 * table["price"][1:].std(ddof=0), rel=1e-3
    )
    assert fit.selected == ["a", "b", "colour"]


def test_one_of_two_copies_is_selected(linear, refit_linear):
    table = linear[1]
    fit = refit_linear(table.assign(c=table["a"]), draws=0)
    assert fit.selected in (["a", "b", "colour"], ["b", "c", "colour"])
