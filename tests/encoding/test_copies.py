import numpy as np
import pandas as pd
import pytest

from pp_stonet.encoding.copies import under_rule
from pp_stonet.encoding.preparation import prepare


def fine(rows):
    values = np.random.default_rng(0).normal(size=(rows, 4)).round(3)
    return pd.DataFrame(values, columns=["a", "b", "c", "y"])


def under(rule, table, target="y", **roles):
    return under_rule(prepare(table, target, **roles), rule)


PASTED = pd.concat([fine(200), fine(30), fine(5)], ignore_index=True)
TWICE = pd.concat([fine(50)] * 2, ignore_index=True)


def test_every_row_counts_by_default_and_a_note_names_the_copies():
    found = under("auto", PASTED)
    assert (found.copies, len(found.y)) == (0, 235)
    assert all(text in found.notes[-1] for text in ("35 rows", "index 200", 'copies="drop"'))
    assert under("keep", PASTED).notes == ()


def test_a_table_of_mostly_copies_gets_the_note():
    assert "200 rows" in under("auto", pd.concat([fine(50)] * 5, ignore_index=True)).notes[-1]


def test_coarse_columns_get_no_note():
    assert under("auto", fine(500).gt(0).astype(int)).notes == ()


def test_drop_leaves_the_first_of_each():
    found = under("drop", PASTED)
    assert found.index.tolist() == list(range(200))
    assert (found.copies, len(found.X), len(found.y), len(found.response)) == (35, *[200] * 3)
    assert "Dropped 35 rows" in found.notes[0]


def test_a_copy_repeats_the_whole_row_as_it_was_given():
    assert under("drop", TWICE).copies == 50
    assert under("drop", TWICE.assign(seed_id=np.arange(100))).copies == 0
    assert under("drop", TWICE.assign(tags=[[k] for k in range(100)]), drop=["tags"]).copies == 0
    assert under("drop", TWICE.drop(columns="y"), np.arange(100) / 7).copies == 0
    assert under("drop", TWICE, groups=np.arange(100) // 10).copies == 0
    assert under("drop", TWICE, groups=np.arange(100) % 5).groups.tolist() == [0, 1, 2, 3, 4] * 10


def test_bad_rules_name_the_remedy():
    with pytest.raises(ValueError, match="Use one of: auto, keep, drop"):
        under("once", TWICE)
    with pytest.raises(ValueError, match="With weights"):
        under("drop", TWICE, weights=np.ones(100))
    with pytest.raises(ValueError, match='leave copies="drop" out'):
        under("drop", pd.concat([fine(4)] * 20, ignore_index=True))


def test_groups_of_nothing_but_copies_count_once():
    whole = prepare(TWICE.assign(g=np.arange(100) % 50, h=np.arange(100) % 25), "y")
    assert len(under_rule(whole, "auto", [["h"]]).y) == 100
    assert len(under_rule(whole, "keep", [["g"]]).y) == 100
    assert len(under_rule(whole, "auto", [["h"], ["g"]]).y) == 50
