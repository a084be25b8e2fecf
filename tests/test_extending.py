"""A family, a prior, a kernel and a term each take one file and one line, as the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import pp_stonet as ps

MANUAL = Path(__file__).parents[1] / "docs" / "architecture.md"
PARTS = """
import pandas as pd, pp_stonet as ps
from pp_stonet.cli import main
flags = "--family logistic --prior normal --sampler plain --hidden --chains 2 --draws 400 --quiet"
assert main(["fit", "table.csv", "--target", "y", "--out", "fit.nc", *flags.split()]) == 0
fit = ps.load("fit.nc")
fit.report("fit.html")
draws = fit.predict_draws(pd.DataFrame({"x": [0.0, 1.0]}), of="mean").diff("row")
pd.Series(draws.values.ravel()).to_csv("slopes.csv", index=False)
print(fit.priors)
main(["fit", "--help"])
"""
TERM = """
import pp_stonet as ps
ps.fit("table.csv", formula="y ~ x + wave(angle)", chains=2, progress=False).save("fit.nc")
fit = ps.load("fit.nc")
print(fit.model, fit.summary(), sep="\\n")
fit.contrast("angle", 0.0, 2.0).to_csv("contrast.csv")
fit.coefficients().to_csv("coefficients.csv")
"""


def printed_with_the_additions(script, table, folder):
    """Run a script beside `table.csv`, on a copy of the package with the manual's four files."""
    package = folder / "pp_stonet"
    shutil.copytree(Path(ps.__file__).parent, package)
    pattern = r"```python\n# pp_stonet/((?:\w+/)?(\w+)/(\w+)\.py)\n(.*?)```"
    files = re.findall(pattern, MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    assert [kind for _, kind, _, _ in files] == ["families", "priors", "kernels", "terms"]
    for path, kind, name, source in files:
        (package / path).write_text(source, encoding="utf-8")
        with (package / "registry.py").open("a") as registry:
            registry.write(f"{kind.upper()} += ({name!r},)\n")

    table.to_csv(folder / "table.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder), "COLUMNS": "200"},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_new_term_is_printed_saved_summarised_and_contrasted(tmp_path):
    rng = np.random.default_rng(0)
    x, angle = rng.normal(size=200), rng.uniform(0, 7, 200)
    y = rng.normal(50 + 10 * x + 20 * np.sin(angle) - 5 * np.cos(angle), 8)
    table = pd.DataFrame({"x": x, "angle": angle, "y": y})
    text = printed_with_the_additions(TERM, table, tmp_path)
    assert "wave(angle) ~ Normal(loc=0" in text

    exact = smf.ols("y ~ x + np.sin(angle) + np.cos(angle)", table).fit()
    summarised = float(re.search(r"wave\(angle\)\[sin\] +(\S+)", text)[1])
    assert summarised == pytest.approx(exact.params.iloc[2], abs=0.2 * exact.bse.iloc[2])
    change = exact.t_test([0, 0, np.sin(2), np.cos(2) - 1])
    found = pd.read_csv(tmp_path / "contrast.csv").iloc[0]
    assert found["mean"] == pytest.approx(change.effect.item(), abs=0.2 * change.sd.item())
    assert found["upper"] - found["lower"] == pytest.approx(3.29 * change.sd.item(), rel=0.1)
    found = pd.read_csv(tmp_path / "coefficients.csv")[:4]
    np.testing.assert_array_less(np.abs(found["mean"] - exact.params.values), 0.2 * exact.bse)


@pytest.mark.slow
def test_a_new_family_prior_and_kernel_fit_save_load_and_report(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = 5 + 2 * x + rng.logistic(size=400)
    printed = printed_with_the_additions(PARTS, pd.DataFrame({"x": x, "y": y}), tmp_path)
    for text in (
        "family logistic",
        "normal prior",
        "by plain HMC",
        "hurdle_lognormal, logistic",
        ", plain",
    ):
        assert text in printed
    assert re.search(r"f_w1 +Normal", printed)

    # The slope's posterior on a grid, with the intercept and the scale at their best values.
    grid = np.linspace(1.5, 2.5, 201)
    location, scale = stats.logistic.fit(y - 2 * x)
    density = stats.logistic.logpdf(y - grid[:, None] * x, location, scale).sum(axis=1)
    exact = stats.rv_discrete(values=(grid, np.exp(density - np.logaddexp.reduce(density))))
    slopes = pd.read_csv(tmp_path / "slopes.csv").to_numpy()
    assert slopes.mean() == pytest.approx(exact.mean(), abs=0.3 * exact.std())
    assert slopes.std() == pytest.approx(exact.std(), rel=0.2)
