import numpy as np
import pytest
from scipy.stats import false_discovery_control

from pp_stonet.selection.hierarchy import containing, finest_of, q_values

TESTS = [*"abcdef", "ab", "cd", "abcd"]


def test_without_blocks_it_is_benjamini_and_hochbergs_rule():
    p = np.random.default_rng(0).random(20) ** 3
    np.testing.assert_allclose(q_values(p, [[]] * 20), false_discovery_control(p))


@pytest.mark.parametrize("seed", range(20))
def test_the_discoveries_are_those_of_focused_bh_by_its_definition(seed):
    p, above = np.random.default_rng(seed).random(len(TESTS)) ** 4, containing(TESTS)

    def finest(threshold):
        rejected = [set(test) for test, own in zip(TESTS, p, strict=True) if own <= threshold]
        return [test for test in rejected if not any(other < test for other in rejected)]

    threshold = max([0, *(t for t in p if len(p) * t <= 0.1 * len(finest(t)))])
    found = np.flatnonzero(finest_of(q_values(p, above) <= 0.1, above))
    assert [set(TESTS[k]) for k in found] == finest(threshold)
