"""What bounds a route's time on an accelerator: its sequential steps, and the size of each."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.extend.core import jaxprs_in_params

import pp_stonet as ps
from analyses.simulated import simulate
from pp_stonet.posterior import chains
from pp_stonet.spec.defaults import specify
from pp_stonet.spec.request import Request
from pp_stonet.train.options import Options

_LOOPS = ("scan", "while")


def count(sizes: Mapping[str, tuple[int, int]]) -> pd.DataFrame:
    """For one chain of each default fit. Operations are JAX's, before XLA fuses them."""
    found = []
    for name, size in sizes.items():
        request = Request(data=simulate(9, 0, *size)[0], target="y", copies="keep", noise=0.0)
        description, training = specify(request)
        rows, options = training.rows, Options(chains=1, progress=False)
        static, warmup, rounds = chains._plan(description.program(rows), size[0], options)
        data = chains._data(static, rows)
        state = chains._state_shapes(static, data, size[0])
        traced = jax.make_jaxpr(chains._chunk, static_argnums=0)(static, data, state, None)
        flops, number = max(_bodies(traced.jaxpr))
        trainer = ps.trainers.HMC()
        if static.kernel.starts_afresh(static.program):
            trainer = trainer.brief(size[0])
        found.append(
            {
                "size": name,
                "sampler": static.kernel.name,
                "trainer_steps": trainer._plan(rows, ()).steps,
                "chain_steps": (warmup + sum(rounds)) * static.steps,
                "rows_a_step": static.batch or size[0],
                "operations_a_step": number,
                "mflop_a_step": round(flops / 1e6, 1),
            }
        )
    return pd.DataFrame(found)


def _bodies(jaxpr: Any) -> Iterator[tuple[int, int]]:
    """The size of the body of each loop."""
    for equation in jaxpr.eqns:
        for inner in jaxprs_in_params(equation.params):
            if equation.primitive.name in _LOOPS:
                yield _size(inner)
            yield from _bodies(inner)


def _size(jaxpr: Any) -> tuple[int, int]:
    """The flops of the matrix products, and the operations, outside any further loop or branch."""
    total = np.zeros(2, int)
    for equation in jaxpr.eqns:
        inner, name = list(jaxprs_in_params(equation.params)), equation.primitive.name
        if inner and name not in (*_LOOPS, "cond"):
            total += np.sum([_size(own) for own in inner], axis=0)
            continue
        total[1] += 1
        if name == "dot_general":
            summed, shape = (
                equation.params["dimension_numbers"][0][0],
                equation.invars[0].aval.shape,
            )
            total[0] += 2 * math.prod(shape[k] for k in summed) * equation.outvars[0].aval.size
    return int(total[0]), int(total[1])
