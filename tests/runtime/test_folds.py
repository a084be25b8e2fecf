import numpy as np
import pytest

from pp_stonet.runtime.folds import make_folds


@pytest.mark.parametrize("deal", [False, True])
@pytest.mark.parametrize("groups", [3, 7, 40])
def test_folds_share_out_every_row_and_split_no_group(groups, deal):
    rng = np.random.default_rng(groups)
    units = rng.permutation(np.arange(groups).repeat(rng.integers(1, 9, groups)))
    folds = make_folds(units, 5, rng, deal)
    assert len(folds) == min(groups, 5)
    assert sorted(np.concatenate(folds)) == list(range(len(units)))
    assert sum(len(set(units[fold])) for fold in folds) == groups


def test_each_class_is_shared_out_evenly():
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.repeat([0, 1, 2], [53, 11, 6]))
    folds = make_folds(np.arange(70), 5, rng, True, classes)
    counts = np.array([np.bincount(classes[fold], minlength=3) for fold in folds])
    assert np.ptp(counts, axis=0).tolist() == [1, 1, 1]
