import numpy as np

from pp_stonet.runtime.loops import Loops, run_chunks


def running_sum(static, shared, state, inputs):
    return state + static * shared * inputs, state


def test_threads_and_vmap_run_the_same_loops():
    arguments = running_sum, 2, np.float32(3), [np.float32(0), np.float32(100)]
    for batched in (False, True):
        last, seen = run_chunks(
            Loops(*arguments, lambda loop, i: np.float32(loop + i)),
            3,
            None,
            skip=1,
            batched=batched,
        )
        assert last.tolist() == [18, 136]
        assert seen.tolist() == [[0, 6], [106, 118]]
