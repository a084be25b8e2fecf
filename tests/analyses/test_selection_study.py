"""How the study of selection scores a list of discoveries."""

import pytest

from analyses.studies.selection import score


def test_a_group_is_false_only_if_all_its_inputs_are():
    found = score([["a", "twin"], ["b"], ["x", "z"]], ["a", "b", "c", "d"])
    assert found == pytest.approx({"fdr": 1 / 3, "fdr_by_input": 3 / 5, "power": 0.5, "exact": 0})


def test_finding_nothing_when_nothing_matters_is_exact():
    found = score([], [])
    assert (found["fdr"], found["exact"]) == (0, 1)
