"""A family, a prior and a kernel each take one new file and one line, as the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pp_stonet as ps

MANUAL = Path(__file__).parents[1] / "docs" / "architecture.md"
SCRIPT = """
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


@pytest.mark.slow
def test_the_manuals_three_additions_fit_save_load_and_report(tmp_path):
    package = tmp_path / "pp_stonet"
    shutil.copytree(Path(ps.__file__).parent, package)
    pattern = r"```python\n# pp_stonet/(\w+/(\w+)/(\w+)\.py)\n(.*?)```"
    files = re.findall(pattern, MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    assert [folder for _, folder, _, _ in files] == ["families", "priors", "kernels"]
    for path, folder, name, source in files:
        (package / path).write_text(source, encoding="utf-8")
        with (package / "registry.py").open("a") as registry:
            registry.write(f"{folder.upper()} += ({name!r},)\n")

    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = 5 + 2 * x + rng.logistic(size=400)
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "table.csv", index=False)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "COLUMNS": "200"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    for text in (
        "family logistic",
        "normal prior",
        "by plain HMC",
        "hurdle_lognormal, logistic",
        ", plain",
    ):
        assert text in done.stdout
    assert re.search(r"f_w1 +Normal", done.stdout)

    # The slope's posterior on a grid, with the intercept and the scale at their best values.
    grid = np.linspace(1.5, 2.5, 201)
    location, scale = stats.logistic.fit(y - 2 * x)
    density = stats.logistic.logpdf(y - grid[:, None] * x, location, scale).sum(axis=1)
    exact = stats.rv_discrete(values=(grid, np.exp(density - np.logaddexp.reduce(density))))
    slopes = pd.read_csv(tmp_path / "slopes.csv").to_numpy()
    assert slopes.mean() == pytest.approx(exact.mean(), abs=0.3 * exact.std())
    assert slopes.std() == pytest.approx(exact.std(), rel=0.2)
