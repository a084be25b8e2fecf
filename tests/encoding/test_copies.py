import numpy as np
import pandas as pd
import pytest

from pp_stonet.encoding.copies import without_copies
from pp_stonet.encoding.preparation import prepare


def fine(rows, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, 4)).round(3)
    return pd.DataFrame(values, columns=["a", "b", "c", "y"])


def cleaned(table, rule="auto", **roles):
    return without_copies(prepare(table, "y", **roles), rule)


def test_pasted_rows_count_once_and_the_note_names_the_override():
    table = fine(200)
    found = cleaned(pd.concat([table, table[:30], table[:5]], ignore_index=True))
    assert found.index.tolist() == list(range(200))
    assert (found.copies, len(found.X), len(found.y), len(found.response)) == (
        35,
        *[200] * 3,
    )
    assert "35 rows" in found.notes[0]
    assert "index 200" in found.notes[0]
    assert 'copies="keep"' in found.notes[0]


@pytest.mark.parametrize("seed", range(20))
def test_rows_that_are_equal_by_chance_stay(seed):
    """Coarse columns with a common cause, which makes equal rows far likelier."""
    rng = np.random.default_rng(seed)
    rows, columns, levels = rng.integers(100, 2000), rng.integers(2, 25), rng.uniform(0.3, 3)
    values = levels * (
        rng.normal(size=(rows, 1)) + rng.uniform(0.2, 1) * rng.normal(size=(rows, columns))
    )
    table = (
        pd.DataFrame(np.maximum(values.round(), 0)).rename(columns=str).rename(columns={"0": "y"})
    )
    assert cleaned(table).copies == 0


@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_repeated_measures_of_a_coarse_target_stay_but_pasted_ones_go(rate):
    rng, sites = np.random.default_rng(0), fine(200)
    panel = pd.concat([sites] * 4, ignore_index=True).assign(y=rng.poisson(rate, 800))
    assert cleaned(panel).copies == 0
    rated = sites.assign(y=rng.integers(4, 8, 200))
    assert cleaned(pd.concat([rated, rated[:40]], ignore_index=True)).copies == 40


@pytest.mark.parametrize("columns", [5, 7, 10, 14])
def test_which_copies_go_does_not_depend_on_their_target(columns):
    """Most targets are 0, so that a copy of such a row is the likelier by chance."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(4, size=(1000, columns))).rename(columns=str)
    table["y"] = (rng.random(1000) < 0.2) * rng.gamma(2, 500, 1000).round(2)
    found = cleaned(pd.concat([table, table], ignore_index=True))
    assert found.response.mean() == pytest.approx(table["y"].mean(), rel=0.01)
    assert (found.copies > 900) == (columns >= 10)


@pytest.mark.parametrize("slope", [3, 30, 300])
def test_replicates_of_a_rounded_reading_stay(slope):
    runs = pd.concat([fine(200)] * 3, ignore_index=True)
    noise = np.random.default_rng(1).normal(0, 0.7, 600)
    assert cleaned(runs.assign(y=(slope * runs["a"] + noise).round())).copies == 0


def test_a_few_true_replicates_of_a_fine_reading_do_not_save_pasted_rows():
    table = fine(500)
    again = table[:10].assign(y=table["y"][:10] + 0.3)
    assert cleaned(pd.concat([table, again, table[100:120]], ignore_index=True)).copies == 20


def test_one_common_row_among_fine_ones_stays():
    table = fine(200)
    table[:60] = 0.0
    assert cleaned(table).copies == 0
    assert cleaned(table, "drop").copies == 59


def test_weights_groups_and_the_override_keep_rows():
    twice = pd.concat([fine(50)] * 2, ignore_index=True)
    assert cleaned(twice).copies == 50
    assert cleaned(twice, "keep").copies == 0
    assert cleaned(twice, weights=np.ones(100)).copies == 0
    assert cleaned(twice, groups=np.arange(100) // 10).copies == 0
    assert cleaned(twice, groups=np.arange(100) % 5).groups.tolist() == [0, 1, 2, 3, 4] * 10


def test_bad_rules_name_the_remedy():
    twice = pd.concat([fine(50)] * 2, ignore_index=True)
    with pytest.raises(ValueError, match="Use one of: auto, keep, drop"):
        cleaned(twice, "once")
    with pytest.raises(ValueError, match="With weights"):
        cleaned(twice, "drop", weights=np.ones(100))
    with pytest.raises(ValueError, match='copies="keep"'):
        cleaned(pd.concat([fine(4)] * 20, ignore_index=True), "drop")
