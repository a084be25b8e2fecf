import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from pp_stonet.encoding.outputs import both_classes
from pp_stonet.intervals.scores import class_scores


def test_two_classes_are_scored_by_the_probability_of_the_second():
    """It is 0.1 too high everywhere, which cancels in the likeliest class's."""
    p = np.repeat([0.3, 0.7], 100)
    codes = np.concatenate([np.arange(100) < 20, np.arange(100) < 60]).astype(int)
    found = class_scores(both_classes(p), codes, top_label=False)
    assert found["brier"] == pytest.approx(brier_score_loss(codes, p))
    assert found["ece"] == pytest.approx(0.1)
    assert class_scores(both_classes(p), codes)["ece"] == pytest.approx(0)


def test_leaving_out_a_row_of_a_cell_raises_no_alarm():
    codes = (np.arange(30) < 10).astype(int)
    left_out = both_classes((10 - codes) / 29)
    assert class_scores(left_out, codes, False)["ece"] > 0.4
    assert class_scores(left_out, codes, False, np.zeros(30, int))["ece"] == pytest.approx(0)
