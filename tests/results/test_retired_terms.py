import jax
import numpy as np
from numpyro import handlers

from pp_stonet.formats.retired_terms import ValueEffects
from pp_stonet.model.summand import Slot


def test_equal_values_share_an_effect_and_neighbours_do_not():
    values = np.linspace(-2, 2, 300, dtype=np.float32)
    X = np.column_stack([np.random.default_rng(0).normal(size=600), np.tile(values, 2)])

    def effects():
        with handlers.seed(rng_seed=0), handlers.substitute(data={"value_scale": np.array([3.0])}):
            term = ValueEffects(repeated=((1, tuple(values.tolist())),))
            return term.sample(Slot("", (), None, numbers=term.numbers))(
                {"X": jax.numpy.asarray(X)}
            )

    first, again = np.asarray(jax.jit(effects)()).reshape(2, -1)
    np.testing.assert_array_equal(first, again)
    assert abs(first.std() - 3) < 0.4
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.2
