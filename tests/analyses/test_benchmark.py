import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from analyses.benchmarks import comparison, contestants, regression, scoring
from analyses.benchmarks.classes import split_groups


class Oracle:
    """A peer that knows y = 1000 + 30 x + Normal(0, 10), and learns only the standardisation."""

    def __init__(self, X, y, level, seed):
        self.line = np.polyfit(X[:, 0], y, 1)
        self.sd, self.level = np.std(y - np.polyval(self.line, X[:, 0])), level

    def normals(self, X):
        return np.tile(np.polyval(self.line, X[:, 0]), (3, 1)), np.full((3, len(X)), self.sd)

    def intervals(self, X):
        mean = np.polyval(self.line, X[:, 0])
        return mean, *norm.interval(self.level, mean, self.sd)


def test_a_right_model_gets_the_normal_distributions_scores_and_is_run_once(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=10_000)
    table = pd.DataFrame({"x": x, "text": "NA", "y": 1000 + 30 * x + rng.normal(0, 10, len(x))})
    table.to_csv(tmp_path / "line.csv.gz", index=False)
    flags = ["--data", str(tmp_path), "--out", str(tmp_path), "--tables", "line", "--splits", "0"]
    for peer in (Oracle, None):
        monkeypatch.setattr(regression.peers, "load", lambda method, peer=peer: peer)
        regression.main([*flags, "--methods", "ngboost"])
    (found,) = pd.read_csv(tmp_path / "benchmark" / "scores_ngboost.csv").to_dict("records")
    # Each tolerance is about three standard errors of 2,000 test rows.
    assert found["rmse"] == pytest.approx(10, rel=0.05)
    assert found["log_score"] == pytest.approx(norm(0, 10).entropy(), abs=0.05)
    assert found["crps"] == pytest.approx(10 / np.sqrt(np.pi), rel=0.05)
    assert found["coverage"] == pytest.approx(0.9, abs=0.02)
    assert found["interval_score"] == pytest.approx(10 * 40 * norm.pdf(norm.ppf(0.95)), rel=0.05)
    assert np.isnan(found["worst_by_width"])


def test_the_crps_is_its_definition_over_distinct_pairs():
    draws, y = np.random.default_rng(0).normal(size=(7, 3)), np.array([0.0, 1, -5])
    pairs = np.abs(draws[:, None] - draws[None]).sum(axis=(0, 1)) / (7 * 6)
    np.testing.assert_allclose(scoring.crps(draws, y), np.abs(draws - y).mean(axis=0) - pairs / 2)


def test_the_worst_fifth_is_found_in_any_order():
    by = np.random.default_rng(0).permutation(100)
    assert scoring.worst_fifth((by < 40) | (by >= 55), by) == 0.25


def test_a_row_that_two_splits_test_counts_once():
    values = pd.Series(np.random.default_rng(0).normal(size=50)).rename_axis("row")
    found = comparison.paired(pd.concat({0: values, 1: values + 2}, names=["split"]))
    assert found == pytest.approx(
        {"difference": values.mean() + 1, "se_rows": values.sem(), "se_splits": 1}
    )


def test_the_ratio_is_to_the_best_peer_on_the_splits_that_both_ran():
    columns = ["table", "method", "split", "interval_score"]
    ours = pd.DataFrame(
        [("a", contestants.US, 0, 1.0), ("a", contestants.US, 1, 3.0)], None, columns
    )
    theirs = [("a", "good", 0, 2.0), ("a", "good", 1, 3.0), ("a", "good", 2, 90.0)]
    theirs += [("a", "poor", 0, 2.0), ("b", "good", 0, 1.0)]
    ratios = comparison.published_ratios(ours, pd.DataFrame(theirs, columns=columns))
    assert ratios[["method", "ratio"]].values.tolist() == [["good", 0.8]]


def test_no_group_is_on_both_sides_of_a_split():
    groups = np.arange(300) // 15
    train, test = split_groups(pd.DataFrame({"group": groups, "y": groups % 2}), groups, 0)
    assert len(test) == 60
    assert set(train["group"]).isdisjoint(test["group"])
