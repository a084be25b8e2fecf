import numpy as np
import pandas as pd
import pytest

from pp_stonet.encoding.preparation import prepare
from pp_stonet.formats.format_2 import inputs_of
from pp_stonet.saved import from_json, to_json


@pytest.mark.parametrize("level", ["NA", "None"])
def test_only_a_releases_fit_takes_a_missing_cell_for_the_level_that_pandas_loses(level):
    levels = {"name": "alley", "levels": ["Grvl", level, "Pave"], "shares": [0.25, 0.5, 0.25]}
    old = inputs_of({"inputs": [levels | {"kind": "levels", "missing": 0.0}], "layout": ["alley"]})
    for cells in ([np.nan], ["Pave", None], pd.Categorical(["Pave", None])):
        found = from_json(to_json(old)).transform(pd.DataFrame({"alley": cells}))
        assert found[-1].tolist() == [-0.25, 0.5, -0.25]

    new = prepare(pd.DataFrame({"alley": levels["levels"] * 4}), np.arange(12.0)).inputs
    with pytest.warns(UserWarning, match=f"its level '{level}', pass the file's path"):
        assert not new.transform(pd.DataFrame({"alley": [np.nan]})).any()
