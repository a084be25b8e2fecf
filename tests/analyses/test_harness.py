import numpy as np
import pandas as pd
import pytest

from analyses import harness
from analyses.simulated import simulate


def test_a_study_resumes_where_it_stopped(tmp_path):
    calls = []

    def run(name, rate):
        calls.append(rate)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return {"value": 2 * rate}

    cases = [{"name": "a", "rate": rate} for rate in (1 / 3, 1e-9, 2e-9)]
    with pytest.raises(KeyboardInterrupt):
        harness.run_cases(tmp_path / "study.csv", cases, run)
    table = harness.run_cases(tmp_path / "study.csv", cases, run)
    assert calls == [1 / 3, 1e-9, 1e-9, 2e-9]
    assert table["value"].tolist() == pytest.approx([2 / 3, 2e-9, 4e-9], rel=1e-5)


def test_the_scores_of_intervals():
    intervals = pd.DataFrame({"lower": [0.0, 0, 0], "upper": [2.0, 2, 2]}, index=[7, 3, 5])
    assert harness.coverage(intervals, [1, 3, -0.5]) == pytest.approx(1 / 3)
    assert harness.interval_score(intervals, [1, 3, -0.5], 0.9) == pytest.approx(2 + 20 * 1.5 / 3)


def test_simulated_inputs_have_correlation_one_half():
    table, truth = simulate(9, 0, rows=20_000, inputs=5)
    np.testing.assert_allclose(table.drop(columns="y").cov(), (1 + np.eye(5)) / 2, atol=0.04)
    assert np.std(table["y"] - truth) == pytest.approx(1, abs=0.02)
