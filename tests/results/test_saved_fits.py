"""Fits saved in format 1, which every later release must open. Never regenerate them."""

from pathlib import Path

import numpy as np
import pandas as pd

import pp_stonet as ps

SAVED = Path(__file__).parent / "saved"


def test_a_table_fit_of_format_1_gives_the_numbers_that_it_gave_when_saved():
    fit, rows = ps.load(SAVED / "table_1.nc"), pd.read_csv(SAVED / "table_1.csv")
    columns = ["mean", "median", "lower", "upper"]
    np.testing.assert_allclose(fit.predict(rows), rows[columns], rtol=1e-3)
    found = fit.predict(rows, method="conformal")["upper"]
    np.testing.assert_allclose(found, rows["conformal_upper"], rtol=1e-3)
    assert fit.selected == ["size", "kind"]
    assert {"posterior", "prior", "log_likelihood", "conformal"} <= set(fit.to_arviz().children)
    assert "price, on 60 rows" in fit.summary()


def test_a_post_stonet_of_format_1_gives_the_numbers_that_it_gave_when_saved():
    fit, rows = ps.load(SAVED / "post_1.nc"), pd.read_csv(SAVED / "post_1.csv")
    features, logits = (rows.filter(like=name).to_numpy() for name in ("feature", "logit"))
    found = fit.predict(features, base=logits).filter(like="mean")
    np.testing.assert_allclose(found, rows.filter(like="mean"), atol=1e-4)
