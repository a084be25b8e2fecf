"""The post-StoNet, on made-up networks whose faults are known.

The fits of classes have one shape, so that they share compiled code.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

import pp_stonet as ps
from pp_stonet.cli import main
from pp_stonet.post.before_after import before_after
from pp_stonet.post.logits import are_probabilities

ROWS, CLASSES = 4000, 4
SMALL = {"hidden": (), "penalty": 1e-4, "chains": 2, "draws": 50, "progress": False}


def classifier(rows, seed):
    """Logits that are three times too large, and blind to what feature 0 says of their choice."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2.5, (rows, CLASSES))
    choice = np.eye(CLASSES)[logits.argmax(axis=1)]
    features = np.hstack([rng.normal(size=(rows, 3)), choice])
    true = logits + choice * features[:, :1]
    y = (true + rng.gumbel(size=true.shape)).argmax(axis=1)
    return 50 + 10 * features, y, 3 * logits, softmax(true, axis=1)


def means(predictions):
    return predictions.filter(like="mean[").to_numpy()


@pytest.fixture(scope="module")
def calibrated():
    features, y, logits, _ = classifier(ROWS, 0)
    return ps.post_stonet(features, y, logits, **SMALL)


def test_recovers_the_true_probabilities(calibrated):
    features, y, logits, truth = classifier(1000, 1)
    found = calibrated.predict(features, base=logits)
    error = np.abs(means(found) - truth).mean()
    assert error < 0.3 * np.abs(softmax(logits / 3, axis=1) - truth).mean()
    lower, upper = (found.filter(like=end).to_numpy() for end in ("lower[", "upper["))
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.7
    scores = before_after(calibrated, features, y, logits).scores["log_loss"]
    for name, p in (("before", softmax(logits, axis=1)), ("after", means(found))):
        assert scores[name] == pytest.approx(-np.log(p[np.arange(len(y)), y]).mean(), rel=1e-4)


def test_a_class_that_was_left_out_keeps_its_probability():
    features, y, logits, _ = classifier(2 * ROWS, 2)
    kept = np.flatnonzero(y != 3)[:ROWS]
    with pytest.warns(UserWarning, match="no row of the classes 3"):
        fit = ps.post_stonet(features[kept], y[kept], logits[kept], **SMALL)
    features, _, logits, truth = classifier(1000, 3)
    chosen = logits.argmax(axis=1) == 3
    found = means(fit.predict(features, base=logits))[chosen, 3]
    # The plain likelihood would learn from the features that this choice is always wrong.
    assert found.mean() == pytest.approx(truth[chosen, 3].mean(), abs=0.1)
    assert not fit.to_arviz()["posterior"]["class_bias"].sel({"class": "3"}).any()


def test_rounded_probabilities_are_not_taken_for_logits():
    logits = np.random.default_rng(0).normal(0, 2, (2000, 30))
    assert are_probabilities(softmax(logits, axis=1).round(2))
    assert not are_probabilities(expit(logits))


@pytest.mark.slow
def test_a_network_trained_on_balanced_classes_learns_the_real_shares():
    rng, shares = np.random.default_rng(0), np.array([0.7, 0.2, 0.08, 0.02])
    y = rng.choice(CLASSES, ROWS, p=shares)
    # These are the exact logits under equal shares, so Bayes's rule adds the log shares.
    logits = 1.5 * rng.normal(1.5 * np.eye(CLASSES)[y])
    fit = ps.post_stonet(None, np.array(list("pqrs"))[y], logits, **SMALL)
    bias = fit.to_arviz()["posterior"]["class_bias"].sel({"class": list("pqrs")})
    expected = np.log(shares) - np.log(shares).mean()
    np.testing.assert_allclose(bias.mean(["chain", "draw"]), expected, atol=0.2)
    error = means(fit.predict(logits)) - softmax(logits + expected, axis=1)
    assert np.abs(error).mean() < 0.01


@pytest.mark.slow
def test_logits_alone_keep_their_label_where_the_first_two_are_both_doubtful():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, (ROWS, CLASSES))
    first, second = np.sort(logits, axis=1)[:, [-1, -2]].T
    y = np.where(first - second < 1, rng.integers(CLASSES, size=ROWS), logits.argmax(axis=1))
    found = means(ps.post_stonet(None, y, logits, **SMALL).predict(logits))
    assert (found.argmax(axis=1) == logits.argmax(axis=1))[first - second > 0.5].mean() > 0.98


def test_a_wrapped_network_predicts_from_raw_inputs(calibrated):
    features, _, logits, _ = classifier(20, 4)
    raw = pd.DataFrame(np.hstack([features, logits]), index=list("abcdefghijklmnopqrst"))
    network = ps.pretrained.from_function(
        lambda batch: (batch.to_numpy()[:, :7], batch.to_numpy()[:, 7:]), batch_size=7
    )
    expected = calibrated.predict(features, 0.5, base=logits).set_axis(raw.index)
    pd.testing.assert_frame_equal(network.wrap(calibrated).predict(raw, 0.5), expected)


def test_the_command_fits_saves_and_applies(calibrated, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, y, logits, _ = classifier(ROWS, 0)
    new, labels, outputs, _ = classifier(300, 5)
    np.savez("val.npz", features=features, labels=y, logits=logits)
    np.savez("test.npz", test_features=new, test_logits=outputs)
    np.save("truth.npy", labels)
    line = "calibrate val.npz test.npz test_labels=truth.npy --out fit.nc --plot plot.png"
    assert main(f"{line} --hidden --penalty 1e-4 --chains 2 --draws 50 --quiet".split()) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("before", "after", "brier", "ece_floor"))
    assert (tmp_path / "plot.png").stat().st_size
    assert main(["calibrate", "test.npz", "--load", "fit.nc", "--predictions", "new.csv"]) == 0
    expected = calibrated.predict(new, base=outputs)
    np.testing.assert_allclose(pd.read_csv("new.csv"), expected, atol=1e-6)
    assert main(["calibrate", "val.npz", "--load", "fit.nc"]) == 2
    assert "are training rows" in capsys.readouterr().err


@pytest.mark.slow
def test_regression_corrects_the_base_and_finds_its_noise():
    def network(rows, seed):
        rng = np.random.default_rng(seed)
        features, base = rng.normal(size=(rows, 30)), rng.normal(1e4, 300, rows)
        mean, noise = base + 3 + 2 * features[:, 0], np.exp(0.5 * features[:, 1])
        return features, rng.normal(mean, noise), base, mean, noise

    features, y, base, *_ = network(600, 0)
    fit = ps.post_stonet(features, y, base, **{**SMALL, "penalty": "auto"}, sampler="langevin")
    features, y, base, mean, noise = network(1000, 1)
    found = fit.predict(features, base=base)
    assert np.sqrt(np.mean((found["mean"] - mean) ** 2)) < 0.25
    covered = norm.cdf(found["upper"], mean, noise) - norm.cdf(found["lower"], mean, noise)
    for part in (noise < 0.7, noise > 1.4):
        assert covered[part].mean() == pytest.approx(0.9, abs=0.04)
    # Least squares on k regressors and n rows has an optimism near (n + k) / (n - k).
    assert 1 < fit.diagnostics["optimism"] < (480 + 32) / (480 - 32)


def test_the_papers_form_covers_by_eves_law():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 3))
    mean = 100 + 10 * np.tanh(features[:, 0] - features[:, 1])
    y = rng.normal(mean, 4)
    fit = ps.post_stonet(features[:1000], y[:1000], form="paper", penalty=0.005, progress=False)
    found = fit.predict(features[1000:], method="eve")
    covered = norm.cdf(found["upper"], mean[1000:], 4) - norm.cdf(found["lower"], mean[1000:], 4)
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    assert (found["upper"] - found["lower"]).mean() < 1.15 * 2 * 1.645 * 4
