"""Reading a trained network's arrays. Nothing here fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax

import pp_stonet as ps
from pp_stonet.cli import main
from pp_stonet.encoding.outputs import both_classes
from pp_stonet.post.validation_set import read_validation
from pp_stonet.report.accuracy import reliability_figure

RNG = np.random.default_rng(0)
FEATURES, LOGITS = RNG.normal(size=(3000, 5)), RNG.normal(0, 2, (3000, 3))
Y = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(axis=1)


def read(features=FEATURES, y=Y, base=LOGITS, classes=None):
    return read_validation(features, y, base, classes, None)


@pytest.mark.parametrize("factor", [0.1, 3, 100])
def test_the_scale_of_the_logits_is_undone(factor):
    scaled = read(base=factor * LOGITS)
    assert scaled.description.temperature == pytest.approx(factor, rel=0.08)
    np.testing.assert_allclose(scaled.rows["X"], read().rows["X"], atol=0.01)


def test_a_few_right_answers_do_not_make_the_network_certain():
    sure = np.argsort(-softmax(LOGITS, axis=1).max(axis=1))[:30]
    assert read(None, LOGITS[sure].argmax(axis=1), LOGITS[sure]).description.temperature > 0.8


def test_every_form_of_the_same_scores_gives_the_same_rows():
    odds = LOGITS[:, 1] - LOGITS[:, 0]
    two, y = LOGITS[:, :2], odds + np.random.default_rng(1).logistic(size=len(odds)) > 0
    expected = read(y=y, base=two).rows
    for base in (odds, odds[:, None], expit(odds), softmax(two, 1), log_softmax(two, 1)):
        for name, value in read(y=y, base=base).rows.items():
            np.testing.assert_allclose(value, expected[name], atol=1e-4)
    np.testing.assert_allclose(np.diff(expected["logits"])[:, 0], odds, atol=1e-5)


def test_labels_meet_their_columns():
    names = np.array(["dog", "cat", "ant"])
    frame = pd.DataFrame(LOGITS, columns=names)
    for found in (read(y=names[Y], classes=names), read(y=names[Y], base=frame), read(y=Y + 1)):
        np.testing.assert_array_equal(found.rows["y"], Y)
        assert not found.description.notes
    assert "better than chance" in read(y=names[(Y + 1) % 3], classes=names).description.notes[0]
    description = read(y=names[Y], base=frame).description
    np.testing.assert_array_equal(
        description.logits(frame.iloc[:, ::-1]), description.logits(LOGITS)
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": None, "base": None}, "features, or its outputs"),
        ({"y": Y[1:]}, "numbers of rows differ"),
        ({"y": np.eye(3)[Y]}, "one-hot"),
        ({"y": 0 * Y}, "one class only"),
        ({"y": np.array(["a", "b", "b"])[Y]}, "classes="),
        ({"y": np.where(Y == 0, np.nan, Y)}, "y is missing"),
        ({"y": Y % 2, "base": None, "classes": [0, 1, 2]}, "cannot be learnt"),
        ({"base": LOGITS * [1, 1, np.inf]}, "base is missing, infinite"),
        ({"y": LOGITS[:, 0], "base": LOGITS[:, 0]}, "not trained on"),
        ({"features": pd.DataFrame(FEATURES), "y": pd.Series(Y)[::-1]}, "another order"),
        ({"form": "paper"}, "features alone"),
    ],
)
def test_bad_validation_rows(changes, message):
    with pytest.raises(ValueError, match=message):
        ps.post_stonet(**{"features": FEATURES, "y": Y, "base": LOGITS, **changes})


@pytest.mark.parametrize(
    ("features", "base", "message"),
    [
        (FEATURES[:, :4], LOGITS, "had 5 features"),
        (FEATURES, None, "needs base"),
        (None, LOGITS, "needs features"),
        (FEATURES, LOGITS[:, :2], "has 3 classes"),
        (FEATURES, LOGITS[:9], "numbers of rows differ"),
        (FEATURES, softmax(LOGITS, axis=1), "looks like probabilities"),
    ],
)
def test_bad_new_rows(features, base, message):
    with pytest.raises(ValueError, match=message):
        read().description.encode(features, False, None, base=base)


@pytest.mark.parametrize("name", ["labels.npy", "arrays.npz"])
def test_the_command_never_unpickles(name, tmp_path, capsys):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.save(tmp_path / "labels.npy", np.array([Marker()]))
    np.savez(tmp_path / "arrays.npz", labels=np.array([Marker()]), logits=LOGITS)
    assert main(["calibrate", str(tmp_path / name)]) == 2
    assert "pickled" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_the_reliability_diagram_shows_each_bins_accuracy():
    second, codes = np.array([0.7] * 4 + [0.1] * 2), np.array([1, 1, 1, 0, 0, 1])
    line = reliability_figure({"network": both_classes(second)}, codes).axes[0].lines[-1]
    np.testing.assert_allclose(line.get_xydata(), [[0.7, 0.75], [0.9, 0.5]])
