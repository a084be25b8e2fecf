"""Fits saved by release 2 give what they gave then, which `NAME_2.json` holds.

Never regenerate either file.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pp_stonet as ps

SAVED = Path(__file__).parent / "saved"
FURTHER = {
    "formula": lambda fit: fit.coefficients()[["mean", "lower", "upper"]],
    "treatment": lambda fit: fit.contrast("arm").select_dtypes("number"),
    "uncertain": lambda fit: fit.imputed()[["mean", "lower", "upper"]],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FURTHER)
def test_it_gives_the_numbers_that_it_gave_when_saved(name):
    then = json.loads((SAVED / f"{name}_2.json").read_text())
    with warnings.catch_warnings(action="ignore"):  # the chains are too short to be trusted
        fit = ps.load(SAVED / f"{name}_2.nc")
        found = {"predict": fit.predict(pd.DataFrame(then["new"])), "further": FURTHER[name](fit)}
    for call, table in found.items():
        np.testing.assert_allclose(table.to_numpy(float), then[call], rtol=1e-3, atol=1e-3)
