"""Fit, save, load, predict and report, in the folder that is given."""

import sys
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd

import pp_stonet as ps

folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["dose", "age"])
table["site"] = rng.choice(["north", "south", "east"], len(table))
table["y"] = 2 * table["dose"] + np.sin(table["age"]) + rng.normal(0, 0.3, len(table))

settings = {"hidden": (3,), "penalty": 0.01, "chains": 2, "draws": 100, "progress": False}
fit = ps.fit(table, formula="y ~ dose + net(age) + (1 | site)", family="gaussian", **settings)
np.testing.assert_allclose(fit.coefficients().loc["dose", "mean"], 2, atol=0.2)

fit.save(folder / "fit.nc")
loaded = ps.load(folder / "fit.nc")
pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table))
assert np.isfinite(arviz_stats.loo(loaded.to_arviz()).elpd)
loaded.report(folder / "report.html")
assert "dose" in (folder / "report.html").read_text(encoding="utf-8")
